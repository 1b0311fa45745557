//! Checks how a store keeps records, leases them, and tells of new ones.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::{
    error::{Error, ErrorKind},
    store::Store,
};

/// How long a store may take to notice that a lease was dropped.
const RELEASE_PATIENCE: Duration = Duration::from_secs(10);

/// How long a store may take to tell a watcher of a change.
pub(super) const WATCH_PATIENCE: Duration = Duration::from_secs(30);

/// `own` starts all ids that the check uses.
pub(super) async fn check(store: &impl Store, own: &str) -> Result<(), Error> {
    let id = |name: &str| format!("{own}{name}");
    appends_in_order(store, &id("order")).await?;
    refuses_another_position(store, &id("position")).await?;
    has_one_lease_at_a_time(store, &id("lease")).await?;
    keeps_any_text(store, &id("text")).await?;
    keeps_ids_apart(store, own).await?;
    tells_watchers_of_changes(store, &id("watch")).await
}

pub(super) fn records(texts: &[&str]) -> Vec<String> {
    texts
        .iter()
        .map(|text| serde_json::json!({ "text": text }).to_string())
        .collect()
}

async fn write(
    store: &impl Store,
    id: &str,
    position: u64,
    records: Vec<String>,
) -> Result<(), Error> {
    let lease = store.acquire(id).await?;
    lease.append(position, records).await?;
    lease.sync().await?;
    lease.release().await;
    Ok(())
}

async fn appends_in_order(store: &impl Store, id: &str) -> Result<(), Error> {
    assert_eq!(
        store.read(id, 0).await?,
        records(&[]),
        "an unknown id has no records"
    );
    write(store, id, 0, records(&["a", "b"])).await?;
    write(store, id, 2, records(&[])).await?;
    write(store, id, 2, records(&["c"])).await?;
    assert_eq!(
        store.read(id, 2).await?,
        records(&["c"]),
        "reading starts at the position"
    );
    assert_eq!(
        store.read(id, 0).await?,
        records(&["a", "b", "c"]),
        "records keep their order"
    );
    assert_eq!(
        store.read(id, 3).await?,
        records(&[]),
        "there is nothing at the end"
    );
    assert_eq!(
        store.read(id, 9).await?,
        records(&[]),
        "there is nothing past the end"
    );

    store.delete(id).await?;
    store.delete(id).await?;
    assert_eq!(
        store.read(id, 0).await?,
        records(&[]),
        "a deleted id has no records"
    );
    write(store, id, 0, records(&["anew"])).await?;
    assert_eq!(
        store.read(id, 0).await?,
        records(&["anew"]),
        "a deleted id starts at 0"
    );
    store.delete(id).await
}

async fn refuses_another_position(store: &impl Store, id: &str) -> Result<(), Error> {
    write(store, id, 0, records(&["a"])).await?;
    for position in [0, 2] {
        let lease = store.acquire(id).await?;
        let appended = lease.append(position, records(&["stray"])).await;
        assert!(
            appended.is_err(),
            "an append at {position} must fail when there is 1 record"
        );
        lease.release().await;
    }
    assert_eq!(
        store.read(id, 0).await?,
        records(&["a"]),
        "a refused append changes nothing"
    );
    store.delete(id).await
}

async fn has_one_lease_at_a_time(store: &impl Store, id: &str) -> Result<(), Error> {
    let kind = |error: Error| error.kind();
    let attempts = futures_util::future::join_all((0..8).map(|_| store.acquire(id))).await;
    let mut leases = Vec::new();
    let mut refusals = Vec::new();
    for attempt in attempts {
        match attempt {
            Ok(lease) => leases.push(lease),
            Err(error) => refusals.push(error.kind()),
        }
    }
    assert_eq!(
        refusals,
        [ErrorKind::Busy; 7],
        "of 8 who ask at once, all but one find it busy"
    );
    assert!(
        !store.list().await?.iter().any(|listed| listed == id),
        "an id without records is not listed"
    );

    leases[0].append(0, records(&["a"])).await?;
    assert_eq!(
        store.read(id, 0).await?,
        records(&["a"]),
        "reading needs no lease"
    );
    assert_eq!(
        store.delete(id).await.map_err(kind),
        Err(ErrorKind::Busy),
        "a leased id cannot be deleted"
    );
    store.acquire(&format!("{id}-other")).await?.release().await;
    store.delete(&format!("{id}-other")).await?;

    drop(leases);
    let deadline = Instant::now() + RELEASE_PATIENCE;
    while let Err(error) = write(store, id, 1, records(&["b"])).await {
        assert_eq!(error.kind(), ErrorKind::Busy, "{error:?}");
        assert!(Instant::now() < deadline, "a dropped lease must end");
        sleep(Duration::from_millis(20)).await;
    }
    store.delete(id).await
}

async fn keeps_any_text(store: &impl Store, id: &str) -> Result<(), Error> {
    let large = "ä".repeat(1 << 20);
    let mut all = records(&[
        "nul \0 and\r\nlines",
        "\u{2028}\u{feff}🦀",
        "'); drop table --",
        "\\u0000",
        &large,
    ]);
    all.push(
        r#"{"z": 1.50,  "a": 18446744073709551615, "z": "order, spacing and doubles"}"#.to_owned(),
    );
    write(store, id, 0, all.clone()).await?;
    assert!(
        store.read(id, 0).await? == all,
        "records come back byte for byte"
    );
    store.delete(id).await
}

async fn keeps_ids_apart(store: &impl Store, own: &str) -> Result<(), Error> {
    let longest = "é".repeat((80 - own.len()) / 2);
    let names = [
        "a",
        "A",
        "a ",
        "a.",
        "%61",
        "/../../up",
        "\\..\\up",
        "a/b",
        "\0",
        "'; --",
        "é",
        "e\u{301}",
        &longest,
    ];
    let mut ids = names.map(|name| format!("{own}{name}"));
    for id in &ids {
        write(store, id, 0, records(&[id])).await?;
    }
    ids.sort();
    let listed = async || {
        Ok::<Vec<_>, Error>(
            store
                .list()
                .await?
                .into_iter()
                .filter(|id| id.starts_with(own))
                .collect(),
        )
    };
    assert_eq!(listed().await?, ids, "the list has each id once, sorted");
    for id in &ids {
        assert_eq!(
            store.read(id, 0).await?,
            records(&[id]),
            "each id has its own records"
        );
        store.delete(id).await?;
    }
    assert_eq!(
        listed().await?,
        Vec::<String>::new(),
        "deleted ids are not listed"
    );
    Ok(())
}

async fn tells_watchers_of_changes(store: &impl Store, id: &str) -> Result<(), Error> {
    let watch = async |from, known| {
        let read = timeout(WATCH_PATIENCE, store.read_when_changed(id, from, known)).await;
        read.unwrap_or_else(|_| {
            panic!("a watcher who knows {known} records was not told of a change")
        })
    };
    let pause = || sleep(Duration::from_millis(120));

    let begin = async {
        pause().await;
        write(store, id, 0, records(&["a"])).await
    };
    let (seen, ()) = tokio::try_join!(watch(0, 0), begin)?;
    assert_eq!(
        seen,
        records(&["a"]),
        "a watcher waits for a conversation to begin"
    );

    write(store, id, 1, records(&["b"])).await?;
    assert_eq!(
        watch(1, 1).await?,
        records(&["b"]),
        "a watcher who is behind does not wait"
    );

    let add = async {
        pause().await;
        write(store, id, 2, records(&["c"])).await
    };
    let (one, same, overlapping, ()) =
        tokio::try_join!(watch(2, 2), watch(2, 2), watch(1, 2), add)?;
    assert_eq!(
        [one, same],
        [records(&["c"]), records(&["c"])],
        "each watcher is told"
    );
    assert_eq!(
        overlapping,
        records(&["b", "c"]),
        "a watcher reads from where it asks"
    );

    let delete = async {
        pause().await;
        store.delete(id).await
    };
    let (seen, ()) = tokio::try_join!(watch(2, 3), delete)?;
    assert_eq!(seen, records(&[]), "a watcher is told of a deletion");
    Ok(())
}
