//! Checks [`Store::due`], with real conversations, so that its default passes too.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use tokio::time::timeout;

use super::{
    finding::Shelf,
    inbox::{ids, item},
    records::WATCH_PATIENCE,
};
use crate::{
    agent::Agent,
    call::Context,
    command::{Command, Registry},
    conversation::Conversation,
    error::Error,
    journal::Time,
    store::{ConversationQuery, ConversationStatus, DueQuery, Store},
    testing::ScriptedClient,
};

/// The key of the metadata that marks the check's own conversations.
const OWNER: &str = "check";

pub(super) async fn check(
    shelf: &Shelf<'_, impl Store + Clone>,
    has_inboxes: bool,
) -> Result<(), Error> {
    gives_what_has_work_and_no_holder(shelf).await?;
    counts_a_deadline_by_the_querys_clock(shelf).await?;
    takes_turns(shelf).await?;
    if has_inboxes {
        counts_the_inbox(shelf).await?;
    }
    Ok(())
}

fn query<S>(shelf: &Shelf<'_, S>) -> DueQuery {
    DueQuery {
        now: SystemTime::from(Time::now()),
        metadata: BTreeMap::from([(OWNER.to_owned(), shelf.own.to_owned())]),
        turn_key: "tenant".to_owned(),
        limit: 100,
    }
}

async fn due(shelf: &Shelf<'_, impl Store>, query: DueQuery) -> Result<Vec<String>, Error> {
    let found = shelf.store.due(&query).await?;
    let names = found.iter().map(|info| info.id().replace(shelf.own, ""));
    Ok(names.collect())
}

async fn due_now(shelf: &Shelf<'_, impl Store>) -> Result<Vec<String>, Error> {
    due(shelf, query(shelf)).await
}

async fn open(shelf: &Shelf<'_, impl Store + Clone>, name: &str) -> Result<Conversation, Error> {
    let chat = shelf.open(name).await?;
    chat.set_metadata(OWNER, shelf.own).await?;
    Ok(chat)
}

async fn gives_what_has_work_and_no_holder(
    shelf: &Shelf<'_, impl Store + Clone>,
) -> Result<(), Error> {
    let agent = Agent::builder(ScriptedClient::new().text("Hi.")).build()?;
    let first = open(shelf, "first").await?;
    first.push("Hi.").await?;
    open(shelf, "idle").await?;
    let limited = agent.run("Hi.").max_steps(0);
    limited.conversation(&open(shelf, "halted").await?).await?;
    shelf.open("foreign").await?.push("Hi.").await?;
    assert_eq!(
        due_now(shelf).await?,
        ["first"],
        "what has work and the query's metadata is due, and what is idle or halted is not"
    );

    let second = open(shelf, "second").await?;
    let waiting = timeout(WATCH_PATIENCE, shelf.store.wait_for_due());
    let (woken, pushed) = tokio::join!(biased; waiting, second.push("Hi."));
    pushed?;
    assert!(woken.is_ok(), "`wait_for_due` completes when work has come");
    let lease = shelf.store.acquire(&shelf.id("first")).await?;
    assert_eq!(
        due_now(shelf).await?,
        ["second"],
        "what is leased is not due"
    );
    lease.release().await;
    assert_eq!(
        due_now(shelf).await?,
        ["first", "second"],
        "it is due again after the lease, and the oldest comes first"
    );

    let records = shelf.store.read(&shelf.id("second"), 0).await?;
    let lease = shelf.store.acquire(&shelf.id("unlabelled")).await?;
    lease.append(0, records).await?;
    lease.release().await;
    shelf.store.delete(&shelf.id("second")).await?;
    agent.resume(&first).await?;
    assert_eq!(
        due_now(shelf).await?,
        ["unlabelled"],
        "records without a label count, and what is finished or deleted is not due"
    );
    shelf.clear().await
}

async fn counts_a_deadline_by_the_querys_clock(
    shelf: &Shelf<'_, impl Store + Clone>,
) -> Result<(), Error> {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let nap = |_: serde_json::Value, context: Context| async move { context.sleep(DAY).await };
    let agent = Agent::builder(ScriptedClient::new().call("nap", "{}"))
        .commands(Registry::from_iter([
            Command::new("nap", "Sleeps.", nap).resumable()
        ]))
        .build()?;
    let chat = open(shelf, "asleep").await?;
    agent.run("Sleep.").conversation(&chat).await?;
    let deadline = chat.due_at().unwrap_or(SystemTime::UNIX_EPOCH);
    let at = |now| DueQuery {
        now,
        ..query(shelf)
    };
    for early in [DAY, Duration::from_micros(1)] {
        let found = due(shelf, at(deadline - early)).await?;
        assert!(found.is_empty(), "a wait is not due before its deadline");
    }
    for late in [Duration::ZERO, DAY] {
        assert_eq!(
            due(shelf, at(deadline + late)).await?,
            ["asleep"],
            "a wait is due from its label's `due_at` on, by the query's `now`"
        );
    }
    shelf.clear().await
}

async fn takes_turns(shelf: &Shelf<'_, impl Store + Clone>) -> Result<(), Error> {
    // The first tenant has more than a store would look at if it took only the oldest.
    let backlog = (0..100).map(|number| (format!("a{number:02}"), Some("a")));
    let others = [("b0", Some("b \0")), ("b1", Some("b \0")), ("c0", None)];
    for (name, tenant) in backlog.chain(others.map(|(name, tenant)| (name.to_owned(), tenant))) {
        let chat = Conversation::new();
        chat.set_metadata(OWNER, shelf.own).await?;
        if let Some(tenant) = tenant {
            chat.set_metadata("tenant", tenant).await?;
        }
        chat.push("Hi.").await?;
        chat.copy_to(shelf.store.clone(), shelf.id(&name)).await?;
    }
    let first = |limit| DueQuery {
        limit,
        ..query(shelf)
    };
    assert_eq!(
        due(shelf, first(6)).await?,
        ["a00", "b0", "c0", "a01", "b1", "a02"],
        "the values of the turn key take turns, up to the limit"
    );
    for name in ["a00", "b0", "c0"] {
        shelf.store.delete(&shelf.id(name)).await?;
    }
    assert_eq!(
        due(shelf, first(3)).await?,
        ["a01", "b1", "a02"],
        "a backlog moves up"
    );
    shelf.clear().await
}

async fn counts_the_inbox(shelf: &Shelf<'_, impl Store + Clone>) -> Result<(), Error> {
    use ConversationStatus::{Idle, Interrupted, Running};

    open(shelf, "posted").await?;
    let id = shelf.id("posted");
    let items = [item("Hi.")];
    let lease = shelf.store.acquire(&id).await?;
    shelf.store.post(&id, &items[0]).await?;
    assert_eq!(shelf.having(Running).await?, ["posted"], "an item is work");
    assert!(due_now(shelf).await?.is_empty(), "its holder takes it");
    lease.release().await;
    assert_eq!(
        due_now(shelf).await?,
        ["posted"],
        "an item that the holder has left makes the conversation due"
    );
    assert_eq!(
        [shelf.having(Interrupted).await?, shelf.having(Idle).await?],
        [vec!["posted"], vec![]],
        "`find` calls that interrupted"
    );

    let later = shelf.open("later").await?;
    later.push("Hi.").await?;
    let interrupted = ConversationQuery::new().status(Interrupted);
    let newest = shelf.store.find(&interrupted.clone().limit(1)).await?;
    let rest = match newest.next() {
        Some(cursor) => shelf.names(interrupted.after(cursor)).await?,
        None => Vec::new(),
    };
    assert_eq!(rest, ["posted"], "it has its place among the other pages");

    let lease = shelf.store.acquire(&id).await?;
    lease.remove_from_inbox(&ids(&items)).await?;
    lease.release().await;
    assert!(
        due_now(shelf).await?.is_empty(),
        "an empty inbox is no work"
    );
    assert_eq!(shelf.having(Idle).await?, ["posted"], "so it is idle again");
    shelf.clear().await
}
