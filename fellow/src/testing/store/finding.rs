//! Checks [`Store::find`], with real conversations, so that its default passes too.

use std::time::Duration;

use crate::{
    agent::Agent,
    command::{Command, Registry},
    conversation::Conversation,
    error::Error,
    store::{ConversationInfo, ConversationQuery, ConversationStatus, Store},
    testing::ScriptedClient,
};

/// Longer than a tick of the clocks by which file systems and databases keep times.
const TICK: Duration = Duration::from_millis(25);

/// The store, and the start of the ids that are the check's own.
pub(super) struct Shelf<'a, S> {
    pub(super) store: &'a S,
    pub(super) own: &'a str,
}

pub(super) async fn check(shelf: &Shelf<'_, impl Store + Clone>) -> Result<(), Error> {
    tells_each_status(shelf).await?;
    gives_pages_newest_first(shelf).await?;
    filters_by_metadata(shelf).await?;
    labels_what_came_without_a_label(shelf).await
}

impl<S: Store + Clone> Shelf<'_, S> {
    pub(super) fn id(&self, name: &str) -> String {
        format!("{}{name}", self.own)
    }

    pub(super) async fn open(&self, name: &str) -> Result<Conversation, Error> {
        tokio::time::sleep(TICK).await;
        Conversation::open(self.store.clone(), self.id(name)).await
    }

    /// The names of the check's own conversations among the newest that the query finds.
    pub(super) async fn names(&self, query: ConversationQuery) -> Result<Vec<String>, Error> {
        let page = self.store.find(&query.limit(1000)).await?;
        let ids = page.conversations().iter().map(|found| found.id());
        let names = ids.filter_map(|id| id.strip_prefix(self.own));
        Ok(names.map(String::from).collect())
    }

    pub(super) async fn having(&self, status: ConversationStatus) -> Result<Vec<String>, Error> {
        self.names(ConversationQuery::new().status(status)).await
    }

    pub(super) async fn clear(&self) -> Result<(), Error> {
        for name in self.names(ConversationQuery::new()).await? {
            self.store.delete(&self.id(&name)).await?;
        }
        let left = self.names(ConversationQuery::new()).await?;
        assert!(
            left.is_empty(),
            "deleted conversations are not found: {left:?}"
        );
        Ok(())
    }
}

async fn tells_each_status(shelf: &Shelf<'_, impl Store + Clone>) -> Result<(), Error> {
    use ConversationStatus::{Halted, Idle, Interrupted, Running, Waiting};

    let client = ScriptedClient::new()
        .text("Hi.")
        .call("ask", "{}")
        .text("Thanks.");
    let ask = Command::answered_by_host::<serde_json::Value>("ask", "Asks the host.");
    let agent = Agent::builder(client)
        .commands(Registry::from_iter([ask]))
        .build()?;
    agent
        .run("Hi.")
        .conversation(&shelf.open("idle").await?)
        .await?;
    let asking = shelf.open("asking").await?;
    agent.run("Ask.").conversation(&asking).await?;
    let limited = agent.run("Hi.").max_steps(0);
    limited.conversation(&shelf.open("limited").await?).await?;
    shelf.open("left").await?.push("Hi.").await?;
    shelf.open("held").await?.push("Hi.").await?;

    let mut leases = Vec::new();
    for name in ["held", "idle", "empty"] {
        leases.push(shelf.store.acquire(&shelf.id(name)).await?);
    }
    assert_eq!(
        shelf.having(Idle).await?,
        ["idle"],
        "a finished one is idle, leased or not"
    );
    assert_eq!(
        shelf.having(Waiting).await?,
        ["asking"],
        "one with a pending call waits"
    );
    assert_eq!(
        shelf.having(Running).await?,
        ["held"],
        "an unfinished one runs while leased"
    );
    assert_eq!(
        shelf.having(Interrupted).await?,
        ["left"],
        "and is interrupted otherwise"
    );
    assert_eq!(
        shelf.having(Halted).await?,
        ["limited"],
        "one whose run has reached a limit is halted"
    );
    for lease in leases {
        lease.release().await;
    }
    assert_eq!(
        shelf.having(Interrupted).await?,
        ["held", "left"],
        "a lease's end shows"
    );

    tokio::time::sleep(TICK).await;
    for call in asking.pending() {
        asking.answer(call.id(), "Here.").await?;
    }
    agent.resume(&asking).await?;
    assert_eq!(
        shelf.having(Idle).await?,
        ["asking", "idle"],
        "the latest label counts"
    );
    assert!(
        shelf.having(Waiting).await?.is_empty(),
        "an earlier label does not"
    );
    shelf.clear().await
}

async fn gives_pages_newest_first(shelf: &Shelf<'_, impl Store + Clone>) -> Result<(), Error> {
    for name in ["b", "e", "a", "d", "c", "e"] {
        shelf.open(name).await?.push("Hi.").await?;
    }
    let expected = ["e", "c", "d", "a", "b"];
    let mut query = ConversationQuery::new().limit(2);
    let mut names = Vec::new();
    while names.len() < expected.len() {
        let page = shelf.store.find(&query).await?;
        assert!(page.conversations().len() <= 2, "a page keeps to its limit");
        for found in page.conversations() {
            assert!(found.updated_at().is_some(), "a conversation has a time");
            names.extend(found.id().strip_prefix(shelf.own).map(String::from));
        }
        let Some(cursor) = page.next() else { break };
        query = query.after(cursor);
    }
    assert_eq!(
        names, expected,
        "pages give each once, the last to change first"
    );
    shelf.clear().await
}

async fn filters_by_metadata(shelf: &Shelf<'_, impl Store + Clone>) -> Result<(), Error> {
    const ODD: &str = "nul \0, '); -- 🦀";
    for (name, user, team) in [
        ("a", "ada", "x"),
        ("b", "ada", "y"),
        ("c", "Ada", "x"),
        ("d", ODD, "x"),
    ] {
        let chat = shelf.open(name).await?;
        chat.set_metadata("user", user).await?;
        chat.set_metadata("team", team).await?;
    }
    let of = |user| ConversationQuery::new().metadata("user", user);
    assert_eq!(
        shelf.names(of("ada")).await?,
        ["b", "a"],
        "a value matches exactly"
    );
    assert!(
        shelf.names(of("ad")).await?.is_empty(),
        "the start of a value does not match"
    );
    assert_eq!(
        shelf.names(of(ODD)).await?,
        ["d"],
        "a value may be any text"
    );
    assert_eq!(
        shelf.names(of("ada").metadata("team", "x")).await?,
        ["a"],
        "all keys must match"
    );

    shelf.open("a").await?.set_metadata("user", "grace").await?;
    assert_eq!(
        shelf.names(of("ada")).await?,
        ["b"],
        "an earlier value does not match"
    );
    let page = shelf.store.find(&of("grace")).await?;
    let found = page
        .conversations()
        .iter()
        .find(|found| found.id() == shelf.id("a"));
    let metadata = shelf.open("a").await?.metadata();
    assert_eq!(
        found.map(ConversationInfo::metadata),
        Some(&metadata),
        "the latest metadata comes back"
    );
    let times = found.and_then(|found| found.created_at().zip(found.updated_at()));
    assert!(
        times.is_some_and(|(created, updated)| created < updated),
        "it began before it changed: {times:?}"
    );
    shelf.clear().await
}

async fn labels_what_came_without_a_label(
    shelf: &Shelf<'_, impl Store + Clone>,
) -> Result<(), Error> {
    let store = shelf.store;
    let agent = Agent::builder(ScriptedClient::new().text("Hi.")).build()?;
    let original = shelf.open("original").await?;
    original.push("Hi.").await?;
    original.copy_to(store.clone(), shelf.id("copy")).await?;
    let copied = store.read(&shelf.id("copy"), 0).await?.len() as u64;
    let prompted = store.read(&shelf.id("original"), 0).await?.len() as u64;
    agent.resume(&original).await?;

    let rest = store.read(&shelf.id("original"), prompted).await?;
    let nonsense = vec![r#"{"no": "journal"}"#.to_owned()];
    for (name, position, records) in [("copy", copied, rest), ("nonsense", 0, nonsense)] {
        let lease = store.acquire(&shelf.id(name)).await?;
        lease.append(position, records).await?;
        lease.release().await;
    }
    let mut idle = shelf.having(ConversationStatus::Idle).await?;
    idle.sort();
    assert_eq!(
        idle,
        ["copy", "nonsense", "original"],
        "after an append without a label the records count, and what is no journal is idle"
    );
    shelf.clear().await
}
