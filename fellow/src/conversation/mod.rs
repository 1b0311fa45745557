//! A conversation is a journal: an append-only list of entries, from which all else follows.

mod entry;
mod facts;
mod file;
mod import;
mod journal;
mod label;
mod pending;
mod repeats;
mod session;
pub(crate) mod store;
mod turn;
mod view;

use std::{
    fmt,
    sync::{Arc, Mutex, atomic::AtomicBool},
};

use tokio::task::JoinHandle;

pub(crate) use entry::{Entry, NoticeCause};
pub(crate) use facts::{Facts, Phase};
pub use file::FileStore;
use journal::Journal;
pub use label::Label;
pub use pending::{PendingCall, WaitingFor};
pub(crate) use session::Session;
pub use store::{
    ConversationInfo, ConversationPage, ConversationQuery, ConversationStatus, Lease, PageCursor,
    Store,
};
pub(crate) use turn::{INTERRUPTED, Progress, Turn, Wait};
pub(crate) use view::{SUMMARY_HEADING, View};

use crate::{
    client::Usage,
    error::{Error, ErrorKind},
    message::Message,
    sync::lock,
};

/// Everything that has been said and done in a chat with an agent, in memory or in a [`Store`].
///
/// This is a handle: clones share one conversation. What it reports of a stored conversation is as
/// of [`open`](Self::open), or of the latest run or decision made through it.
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
pub struct Conversation(Arc<Shared>);

struct Shared {
    journal: Mutex<Journal>,
    stored_as: Option<(Box<dyn Store>, String)>,
    held: AtomicBool,
    releasing: Mutex<Option<JoinHandle<()>>>,
}

impl Conversation {
    /// An empty conversation in memory.
    pub fn new() -> Self {
        Self::with(Journal::new(), None)
    }

    /// A conversation in memory that goes on from messages that the host kept.
    ///
    /// It is made valid for providers: ids are made unique, a result without a call is left out,
    /// and a call without a result is marked as interrupted, and never runs.
    pub fn from_messages(messages: impl IntoIterator<Item = Message>) -> Self {
        Self::with(import::import(messages), None)
    }

    /// The conversation with this id, which is empty if the store has none. It takes no lease.
    pub async fn open(store: impl Store, id: impl Into<String>) -> Result<Self, Error> {
        let id = id.into();
        let journal = Journal::load(&id, store.read(&id, 0).await?)?;
        Ok(Self::with(journal, Some((Box::new(store), id))))
    }

    fn with(journal: Journal, stored_as: Option<(Box<dyn Store>, String)>) -> Self {
        let (held, releasing) = Default::default();
        Self(Arc::new(Shared {
            journal: Mutex::new(journal),
            stored_as,
            held,
            releasing,
        }))
    }

    /// The id under which it is stored.
    pub fn id(&self) -> Option<&str> {
        self.0.stored_as.as_ref().map(|(_, id)| id.as_str())
    }

    /// Whether nothing has been said yet.
    pub fn is_empty(&self) -> bool {
        self.read(|facts| matches!(facts.phase, Phase::Empty))
    }

    /// The messages as the model sees them: after a compaction, a summary stands for the oldest.
    ///
    /// The list is always valid for a provider. A call that is not finished has an `[ERROR]` result
    /// here that says so.
    pub fn messages(&self) -> Vec<Message> {
        self.read(Facts::messages)
    }

    /// Every message from the start, for showing to people. It has no summary, and a call that is
    /// not finished has no result.
    pub fn history(&self) -> Vec<Message> {
        self.read(Facts::history)
    }

    /// The calls that wait for a decision or a result.
    pub fn pending(&self) -> Vec<PendingCall> {
        self.read(Facts::pending)
    }

    /// The tokens used by all runs so far.
    pub fn usage(&self) -> Usage {
        self.read(|facts| facts.usage)
    }

    /// The plan that a command set last.
    pub fn plan(&self) -> Option<String> {
        self.read(|facts| facts.plan.clone())
    }

    /// Adds a prompt without running the agent. Calls that are pending are denied.
    pub async fn push(&self, prompt: impl Into<Message>) -> Result<(), Error> {
        self.push_keyed(prompt.into(), None).await
    }

    /// Like [`push`](Self::push), but does nothing if a prompt with this key was added before, so
    /// that it is safe to retry.
    pub async fn push_once(
        &self,
        key: impl Into<String>,
        prompt: impl Into<Message>,
    ) -> Result<(), Error> {
        self.push_keyed(prompt.into(), Some(key.into())).await
    }

    async fn push_keyed(&self, prompt: Message, key: Option<String>) -> Result<(), Error> {
        let session = Session::open(self).await?;
        let known = key
            .as_ref()
            .is_some_and(|key| self.read(|f| f.prompt_keys.contains(key)));
        let pushed = if known {
            Ok(())
        } else {
            session.prompt(prompt, key).await
        };
        session.close(pushed).await
    }

    /// Lets a pending call run, with exactly its [arguments](PendingCall::arguments), on resume.
    ///
    /// Like `deny` and `answer`, it fails with [`NotPending`](ErrorKind::NotPending) if the call
    /// does not wait for that, as when somebody else has decided first.
    pub async fn approve(&self, call_id: &str) -> Result<(), Error> {
        let entry = Entry::ApprovalGiven {
            id: call_id.to_owned(),
        };
        self.decide(call_id, Some(WaitingFor::Approval), entry)
            .await
    }

    /// Refuses a pending call. On resume the model is told the reason.
    pub async fn deny(&self, call_id: &str, reason: impl Into<String>) -> Result<(), Error> {
        let entry = Entry::ApprovalDenied {
            id: call_id.to_owned(),
            reason: reason.into(),
        };
        self.decide(call_id, None, entry).await
    }

    /// Supplies the result, as text or as a message with images, of a call to a command that is
    /// [answered by the host](crate::Command::answered_by_host).
    pub async fn answer(&self, call_id: &str, result: impl Into<Message>) -> Result<(), Error> {
        let result = result.into();
        let text = Message::result(call_id, result.text());
        let message = result.images().cloned().fold(text, Message::with_image);
        self.decide(
            call_id,
            Some(WaitingFor::Result),
            Entry::ResultSupplied { message },
        )
        .await
    }

    async fn decide(&self, id: &str, what: Option<WaitingFor>, entry: Entry) -> Result<(), Error> {
        let session = Session::open(self).await?;
        let not_pending = |message| Err(Error::new(ErrorKind::NotPending, message));
        let decided = match self.pending().iter().find(|call| call.id() == id) {
            None => not_pending(format!("no call {id:?} is pending")),
            Some(call) if what.is_some_and(|what| what != call.waiting_for()) => {
                let fix = if what == Some(WaitingFor::Result) {
                    "approve"
                } else {
                    "answer"
                };
                not_pending(format!("call {id:?} waits for `{fix}` or `deny`"))
            }
            Some(_) => session.commit([entry]).await,
        };
        session.close(decided).await
    }

    /// Copies the whole conversation, pending calls included, to `id` in `store`, and opens the
    /// copy. The id must be unused, or hold the start of this conversation from a failed attempt.
    ///
    /// From then on run only one of the two, or a pending call runs in both.
    pub async fn copy_to(&self, store: impl Store, id: impl Into<String>) -> Result<Self, Error> {
        let id = id.into();
        let session = Session::open(self).await?;
        let copied = self.write_copy(&store, &id).await;
        session.close(copied).await?;
        Self::open(store, id).await
    }

    async fn write_copy(&self, store: &impl Store, id: &str) -> Result<(), Error> {
        let records: Vec<_> = lock(&self.0.journal)
            .entries
            .iter()
            .map(Entry::to_record)
            .collect::<Result<_, _>>()?;
        let lease = store.acquire(id).await?;
        let written = async {
            let there = store.read(id, 0).await?;
            let Some(missing) = records.strip_prefix(&there[..]) else {
                return Err(Error::setup(format!(
                    "another conversation is stored as {id:?}"
                )));
            };
            lease.append(there.len() as u64, missing.to_vec()).await?;
            lease.sync().await
        };
        let written = written.await;
        lease.release().await;
        written
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        read(&lock(&self.0.journal).facts)
    }

    /// Adds an entry in memory. The session's next write stores it.
    pub(crate) fn add(&self, entry: Entry) {
        lock(&self.0.journal).add(entry);
    }
}

impl Default for Conversation {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conversation")
            .field("id", &self.id())
            .field("messages", &self.read(|facts| facts.view.history().len()))
            .finish_non_exhaustive()
    }
}
