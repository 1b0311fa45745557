//! The handle to a conversation, and what can be read through it.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};

use tokio::{
    sync::{Notify, futures::OwnedNotified},
    task::JoinHandle,
};

use super::{follower::Follower, kept::leave_results_to, reception::Reception, stored::Stored};
use crate::{
    client::Usage,
    error::Error,
    journal::{
        DecisionRecord, Facts, Journal, PendingCall, SharedJournal, SideEffect, Writer, import,
    },
    message::Message,
    store::Store,
    sync::lock,
};

/// Everything that has been said and done in a chat with an agent, in memory or in a [`Store`].
///
/// This is a handle: clones share one conversation. What it reports of a stored conversation is as
/// of [`open`](Self::open), or of the latest run or decision made through it.
///
/// Whatever you send to it, such as a message, a decision or a signal, is durable when the fn returns.
/// That holds from any process, and whether or not a run holds the conversation.
///
/// ```
/// # use fellow::{Agent, Conversation, FileStore, testing::ScriptedClient};
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let agent = Agent::builder(ScriptedClient::new().text("Hi.").text("Ada.")).build()?;
/// # let folder = tempfile::tempdir().unwrap();
/// let chat = Conversation::open(FileStore::new(&folder), "ada").await?;
/// agent.run("I am Ada.").conversation(&chat).await?;
/// agent.run("Who am I?").conversation(&chat).await?;
/// assert_eq!(chat.messages().len(), 4);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Conversation(pub(super) Arc<Shared>);

pub(super) struct Shared {
    journal: Arc<SharedJournal>,
    pub(super) stored: Option<Stored>,
    /// Only the copy in which a turn is rehearsed has an id and no store.
    id: Option<String>,
    /// Whether a session is open through this handle.
    pub(super) held: AtomicBool,
    /// Whether that session has the lease, and has caught up.
    pub(super) is_writing: AtomicBool,
    /// Where letters reach the run, in a conversation without a store.
    pub(super) reception: Mutex<Option<Arc<Reception>>>,
    /// The release of the lease of a session that was dropped.
    pub(super) releasing: Mutex<Option<JoinHandle<()>>>,
    follower: Mutex<Weak<Follower>>,
}

impl Conversation {
    /// An empty conversation in memory.
    pub fn new() -> Self {
        Self::in_memory(Journal::new())
    }

    /// A conversation in memory that goes on from messages that the host kept.
    ///
    /// It is made valid for providers: ids are made unique, a result without a call is left out,
    /// and a call without a result is marked as interrupted, and never runs.
    pub fn from_messages(messages: impl IntoIterator<Item = Message>) -> Self {
        Self::in_memory(import(messages))
    }

    /// The conversation with this id, which is empty if the store has none. It takes no lease.
    pub async fn open(store: impl Store, id: impl Into<String>) -> Result<Self, Error> {
        let stored = Stored::new(Arc::new(store), id.into());
        let lines = stored.store.read(&stored.id, 0).await?;
        let mut journal = Journal::load(&stored.id, lines)?;
        leave_results_to(&stored, &mut journal);
        Ok(Self::in_a_store(journal, stored))
    }

    /// A handle that has no entries until it catches up.
    pub(super) fn unread(store: Arc<dyn Store>, id: &str) -> Self {
        Self::in_a_store(Journal::default(), Stored::new(store, id.to_owned()))
    }

    fn in_a_store(journal: Journal, stored: Stored) -> Self {
        let id = stored.id.clone();
        Self::with(SharedJournal::in_a_store(journal), Some(stored), Some(id))
    }

    pub(super) fn in_memory(journal: Journal) -> Self {
        Self::with(SharedJournal::in_memory(journal), None, None)
    }

    /// A conversation in memory that goes by this one's id, so that the host's code knows it.
    pub(crate) fn for_a_rehearsal(&self, journal: Journal) -> Self {
        Self::with(SharedJournal::in_memory(journal), None, self.0.id.clone())
    }

    fn with(journal: Arc<SharedJournal>, stored: Option<Stored>, id: Option<String>) -> Self {
        Self(Arc::new(Shared {
            journal,
            stored,
            id,
            held: AtomicBool::new(false),
            is_writing: AtomicBool::new(false),
            reception: Mutex::default(),
            releasing: Mutex::default(),
            follower: Mutex::default(),
        }))
    }

    /// The id under which it is stored.
    pub fn id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    /// Whether nothing has been said yet.
    pub fn is_empty(&self) -> bool {
        self.read(|facts| facts.root.is_empty())
    }

    /// The messages as the model sees them: after a compaction, a summary stands for the oldest.
    ///
    /// The list is always valid for a provider. A call that is not finished has an `[ERROR]` result
    /// here that says so.
    pub fn messages(&self) -> Vec<Message> {
        self.read(|facts| facts.messages(None))
    }

    /// Every message from the start, for showing to people. It has no summary, and a call that is
    /// not finished has no result. [`Message::is_from_fellow`] tells plans and notices from what
    /// the user wrote.
    pub fn history(&self) -> Vec<Message> {
        self.read(Facts::history)
    }

    /// The calls that wait, at any depth: for a decision, a result, a signal or a time.
    pub fn pending(&self) -> Vec<PendingCall> {
        self.read(Facts::pending)
    }

    /// When a run next has something to do, if it ever does by itself: a time in the past if work is
    /// due, or else the end of a back-off or the first deadline. A [`Worker`](crate::Worker) goes by this.
    pub fn due_at(&self) -> Option<SystemTime> {
        self.read(Facts::due_at).map(SystemTime::from)
    }

    /// Every approval and denial so far, oldest first.
    pub fn decisions(&self) -> Vec<DecisionRecord> {
        self.read(|facts| facts.decisions.clone())
    }

    /// The calls that had started and were then cut short, as by a crash or a timeout, so that nobody
    /// knows whether they took effect. [`settle`](Self::settle) takes one off this list.
    ///
    /// A call that another process is still running looks the same from here.
    pub fn unknown_outcomes(&self) -> Vec<SideEffect> {
        let is_running = self.0.held.load(Ordering::Acquire);
        self.read(|facts| facts.unknown_outcomes(!is_running))
    }

    /// For a [fork](Self::fork), the calls with side effects that had run in the part that it
    /// leaves out.
    pub fn effects_after_fork(&self) -> Vec<SideEffect> {
        self.read(|facts| facts.effects_after_fork.clone())
    }

    /// The tokens used by all runs so far. For a [fork](Self::fork), those since it was made.
    pub fn usage(&self) -> Usage {
        self.read(|facts| facts.own_spending().total)
    }

    /// The tokens used by all runs so far, by the model's name. Format 1 names no model, so its
    /// usage is not in here.
    pub fn usage_by_model(&self) -> BTreeMap<String, Usage> {
        self.read(|facts| facts.own_spending().by_model.clone())
    }

    /// What the requests in [`usage_by_model`](Self::usage_by_model) have cost, in dollars. It is
    /// `None` if one of them had neither a reported cost nor a [price](crate::AgentBuilder::price).
    pub fn cost(&self) -> Option<f64> {
        self.read(|facts| facts.own_spending().cost())
    }

    /// The plan that a command set last.
    pub fn plan(&self) -> Option<String> {
        self.read(|facts| facts.root.plan.clone())
    }

    /// What the host has set with [`set_metadata`](Self::set_metadata).
    pub fn metadata(&self) -> BTreeMap<String, String> {
        self.read(|facts| (*facts.metadata).clone())
    }

    /// Whether the two are clones of one handle.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn stored_as(&self) -> Option<(&Arc<dyn Store>, &str)> {
        let Stored { store, id, .. } = self.0.stored.as_ref()?;
        Some((store, id))
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        read(&self.journal().facts)
    }

    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        self.0.journal.lock()
    }

    pub(super) fn leave_results_to_the_store(&self) {
        if let Some(stored) = &self.0.stored {
            leave_results_to(stored, &mut self.journal());
        }
    }

    /// What the watchers of a stored conversation share.
    pub(crate) fn follower(&self) -> Option<Arc<Follower>> {
        let (store, id) = self.stored_as()?;
        let mut shared = lock(&self.0.follower);
        let follower = shared.upgrade().filter(|follower| !follower.has_failed());
        let follower = follower.unwrap_or_else(|| Arc::new(Follower::new(store.clone(), id)));
        *shared = Arc::downgrade(&follower);
        Some(follower)
    }

    /// A writer for one session.
    pub(crate) fn writer(&self) -> Arc<Writer> {
        Writer::new(self.0.journal.clone())
    }

    /// Notified whenever more entries have been stored through this handle.
    pub(crate) fn changed(&self) -> &Notify {
        &self.0.journal.changed
    }

    /// Completes when [`Self::changed`] is next notified.
    pub(crate) fn next_change(&self) -> OwnedNotified {
        self.0.journal.changed.clone().notified_owned()
    }
}

impl Default for Conversation {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages = self.read(|facts| facts.root.view.history().len());
        f.debug_struct("Conversation")
            .field("id", &self.id())
            .field("messages", &messages)
            .finish_non_exhaustive()
    }
}
