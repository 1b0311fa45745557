//! Checks a store's inboxes, and how a cancellation in one fences appends off.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::records::{WATCH_PATIENCE, records};
use crate::{
    error::{Error, ErrorKind},
    journal::Label,
    store::{InboxItem, Store},
};

/// Gives whether the store has inboxes. `own` starts all ids that the check uses.
pub(super) async fn check(store: &impl Store, own: &str) -> Result<bool, Error> {
    let id = |name: &str| format!("{own}{name}");
    match store.post(&id("probe"), &item("probe")).await {
        Err(error) if error.kind() == ErrorKind::Busy => {
            appends_without_an_inbox(store, &id("probe")).await?;
            return Ok(false);
        }
        posted => posted?,
    }
    store.delete(&id("probe")).await?;
    keeps_items_in_order(store, &id("items \0 é")).await?;
    loses_nothing_in_a_race(store, &id("race")).await?;
    tells_the_holder(store, &id("holder \0 é")).await?;
    refuses_while_cancelled(store, &id("fence")).await?;
    lets_nothing_land_after_a_cancellation(store, &id("late")).await?;
    Ok(true)
}

fn item_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub(super) fn item(text: &str) -> InboxItem {
    InboxItem::new(item_id(), records(&[text]).concat(), false)
}

fn cancellation() -> InboxItem {
    InboxItem::new(item_id(), "{}", true)
}

pub(super) fn ids(items: &[InboxItem]) -> Vec<String> {
    items.iter().map(|item| item.id().to_owned()).collect()
}

async fn appends_without_an_inbox(store: &impl Store, id: &str) -> Result<(), Error> {
    assert_eq!(store.inbox(id).await?, [], "a refused post leaves nothing");
    let lease = store.acquire(id).await?;
    let label = Label::default();
    let appended = lease.append_unless_cancelled(0, records(&["a"]), &label);
    assert!(appended.await?, "without an inbox nothing is cancelled");
    lease.release().await;
    store.delete(id).await
}

async fn keeps_items_in_order(store: &impl Store, id: &str) -> Result<(), Error> {
    assert_eq!(store.inbox(id).await?, [], "an unknown id has no items");
    let items = [
        item("nul \0, '); -- \u{2028}🦀"),
        cancellation(),
        item(&"ä".repeat(1 << 19)),
        item("last"),
    ];
    store.post(id, &items[0]).await?;
    store.acquire(id).await?.release().await;
    let lease = store.acquire(id).await?;
    for item in &items[1..] {
        store.post(id, item).await?;
    }
    assert!(
        store.inbox(id).await? == items,
        "`inbox` gives what was posted, with or without a lease or records, whole and in order"
    );
    assert!(
        !store.list().await?.iter().any(|listed| listed == id),
        "an id with only an inbox is not listed"
    );
    let other = format!("{id}-other");
    assert_eq!(store.inbox(&other).await?, [], "each id has its own inbox");

    for _ in 0..2 {
        lease.remove_from_inbox(&ids(&items[1..3])).await?;
    }
    let later = item("later");
    store.post(id, &later).await?;
    assert_eq!(
        ids(&store.inbox(id).await?),
        [items[0].id(), items[3].id(), later.id()],
        "`remove_from_inbox` removes the items that it is given, and no others"
    );
    lease.release().await;
    store.delete(id).await?;
    assert_eq!(store.inbox(id).await?, [], "`delete` removes the inbox");
    Ok(())
}

async fn loses_nothing_in_a_race(store: &impl Store, id: &str) -> Result<(), Error> {
    let lease = store.acquire(id).await?;
    let batches = [(); 4].map(|()| [(); 8].map(|()| item("racing")));
    let posting = futures_util::future::try_join_all(batches.iter().map(|batch| async move {
        for item in batch {
            store.post(id, item).await?;
        }
        Ok::<(), Error>(())
    }));
    let mut taken = Vec::new();
    let taking = async {
        for _ in 0..16 {
            let first: Vec<_> = store.inbox(id).await?.into_iter().take(2).collect();
            lease.remove_from_inbox(&ids(&first)).await?;
            taken.extend(first);
        }
        Ok(())
    };
    tokio::try_join!(posting, taking)?;
    taken.extend(store.inbox(id).await?);
    for batch in &batches {
        let of_batch = taken.iter().filter(|item| batch.contains(item));
        assert!(
            of_batch.eq(batch),
            "while some post and the holder removes, each item is found once, and in order"
        );
    }
    lease.release().await;
    store.delete(id).await
}

async fn tells_the_holder(store: &impl Store, id: &str) -> Result<(), Error> {
    let items = [item("before"), item("during")];
    store.post(id, &items[0]).await?;
    let lease = store.acquire(id).await?;
    for _ in 0..2 {
        let woken = timeout(WATCH_PATIENCE, lease.wait_for_inbox()).await;
        assert!(
            woken.is_ok(),
            "`wait_for_inbox` completes for as long as an item is there"
        );
    }
    lease.remove_from_inbox(&ids(&items[..1])).await?;

    let listening = async {
        let mut wakes = 0;
        while store.inbox(id).await?.is_empty() {
            let woken = timeout(WATCH_PATIENCE, lease.wait_for_inbox()).await;
            assert!(woken.is_ok(), "a post completes `wait_for_inbox`");
            wakes += 1;
            assert!(wakes < 20, "`wait_for_inbox` waits while nothing is there");
        }
        Ok(())
    };
    let posting = async {
        sleep(Duration::from_millis(120)).await;
        store.post(id, &items[1]).await
    };
    tokio::try_join!(listening, posting)?;
    lease.release().await;
    store.delete(id).await
}

async fn refuses_while_cancelled(store: &impl Store, id: &str) -> Result<(), Error> {
    let lease = store.acquire(id).await?;
    let label = Label::default();
    let start = |position, text| lease.append_unless_cancelled(position, records(&[text]), &label);
    store.post(id, &item("a message")).await?;
    assert!(start(0, "a").await?, "only a cancellation is a fence");

    let cancellations = [cancellation(), cancellation()];
    for cancellation in &cancellations {
        store.post(id, cancellation).await?;
    }
    assert!(
        !start(1, "refused").await?,
        "`append_unless_cancelled` refuses while a cancellation is in the inbox"
    );
    lease.append_labelled(1, records(&["b"]), &label).await?;
    lease.remove_from_inbox(&ids(&cancellations[..1])).await?;
    assert!(!start(2, "refused").await?, "each cancellation counts");
    lease.remove_from_inbox(&ids(&cancellations)).await?;
    assert!(start(2, "c").await?, "one that was removed does not");
    assert!(
        start(9, "stray").await.is_err(),
        "the wrong position is an error, and no cancellation"
    );
    lease.release().await;
    assert_eq!(
        store.read(id, 0).await?,
        records(&["a", "b", "c"]),
        "a refused append adds nothing, and other appends go on"
    );
    store.delete(id).await
}

async fn lets_nothing_land_after_a_cancellation(store: &impl Store, id: &str) -> Result<(), Error> {
    /// Keeps a store whose post never gets its turn from being filled.
    const MAX_STARTS: u64 = 500;
    let label = Label::default();
    for round in 0..10 {
        let lease = store.acquire(id).await?;
        let starting = async {
            for position in 0..MAX_STARTS {
                let start = lease.append_unless_cancelled(position, records(&["start"]), &label);
                if !start.await? {
                    break;
                }
                tokio::task::yield_now().await;
            }
            Ok::<(), Error>(())
        };
        let cancelling = async {
            sleep(Duration::from_millis(round)).await;
            store.post(id, &cancellation()).await?;
            store.read(id, 0).await
        };
        let ((), when_cancelled) = tokio::try_join!(starting, cancelling)?;
        assert_eq!(
            store.read(id, 0).await?.len(),
            when_cancelled.len(),
            "no `append_unless_cancelled` lands after a cancellation's `post` has returned"
        );
        lease.release().await;
        store.delete(id).await?;
    }
    Ok(())
}
