//! What a chat server does for its pages, short of HTTP and sign-in.

use std::{fmt, sync::Arc, time::Duration};

use serde::Serialize;

use super::{
    attendant::Attendant,
    body::Body,
    message::{Ending, UiMessage},
    page_copy::PageCopy,
    request::Request,
    sending::Sending,
    source::Source,
    transcript::Transcript,
    view::View,
};
use crate::{
    Conversation, ConversationQuery, ConversationStatus, Error, ErrorKind, Run, RunControl, Store,
};

/// Less than the time after which proxies close a silent request.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

/// The back end of a chat page: a store, a [`View`] and a [`Worker`](crate::Worker).
///
/// A run goes on whether or not a page is open, and its failure is logged through `tracing`. Any
/// number of processes can serve one chat. A page gets a reply in pieces from the process that runs
/// it, and whole from any other. Clones share their runs.
///
/// ```
/// use fellow::{Agent, FileStore, serde_json, testing::ScriptedClient, ui};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let agent = Agent::builder(ScriptedClient::new().text("Hello.")).build()?;
/// # let folder = tempfile::tempdir()?;
/// let store = FileStore::new(&folder);
/// let chats = ui::Chats::new(store, ui::View::new(), move |chat| agent.resume(chat));
///
/// let request: ui::Request = serde_json::from_str(r#"{"id": "1", "messages": [
///     {"id": "a", "role": "user", "parts": [{"type": "text", "text": "Hi."}]}
/// ]}"#)?;
/// let mut body = chats.send("ada/1", request, [("user", "ada")]).await?;
/// while let Some(Ok(frames)) = body.next().await {
///     print!("{frames}");
/// }
/// assert_eq!(chats.read("ada/1", None).await?.messages().len(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Chats(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    view: View,
    attendant: Arc<Attendant>,
}

/// A conversation as a page shows it. It serializes as
/// `{"messages": [..], "position": 7, "answering": false}`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Snapshot {
    messages: Vec<UiMessage>,
    position: u64,
    answering: bool,
}

impl Snapshot {
    /// The messages, for the SDK's `messages` or `setMessages`.
    pub fn messages(&self) -> &[UiMessage] {
        &self.messages
    }

    /// What to give to [`Chats::read`] in order to wait for the next change.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether the agent is at work or about to be, so that a page should [follow](Chats::follow) it.
    pub fn is_answering(&self) -> bool {
        self.answering
    }
}

impl Chats {
    /// `resume` makes each run, with [`Agent::resume`](crate::Agent::resume). It is also called
    /// when no user is there, so it takes the run's state from the conversation's metadata.
    pub fn new(
        store: impl Store,
        view: View,
        resume: impl Fn(&Conversation) -> Run + Send + Sync + 'static,
    ) -> Self {
        let store: Arc<dyn Store> = Arc::new(store);
        Self(Arc::new(Shared {
            attendant: Arc::new(Attendant::new(store.clone(), Arc::new(resume))),
            store,
            view,
        }))
    }

    /// The store, as to [`find`](Store::find) a user's chats.
    pub fn store(&self) -> Arc<dyn Store> {
        self.0.store.clone()
    }

    /// Answers a page's request in the conversation `id`, which gets `metadata` if it is new.
    ///
    /// A prompt steers the run that is under way, or else starts one. It is stored once, however
    /// often its id is sent. "Edit" and "regenerate" stop the run and [rewind](Conversation::rewind) the
    /// conversation, but after a failure "regenerate" goes on from there. If they would drop what the
    /// page has not seen, the body is only an error that says so.
    ///
    /// A request without a prompt resumes the conversation. No
    /// [response to a call](Request::responses) is recorded.
    pub async fn send(
        &self,
        id: &str,
        request: Request,
        metadata: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Body, Error> {
        let metadata = metadata
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        let metadata = metadata.collect();
        let chats = self.clone();
        let id = id.to_owned();
        let sending = async move {
            let sending = Sending {
                chat: chats.open(&id).await?,
                view: &chats.0.view,
                attendant: &chats.0.attendant,
            };
            sending.answer(&request, metadata).await
        };
        // In a task of its own, a prompt gets its run even if the page leaves at once.
        tokio::spawn(sending).await.map_err(|error| {
            Error::new(ErrorKind::Cancelled, "a request was cut short").with_source(error)
        })?
    }

    /// The reply that is on its way, from its start, for a page that was reloaded or a second tab.
    /// If there is none, the SDK expects the status 204.
    pub async fn follow(&self, id: &str) -> Result<Option<Body>, Error> {
        let slot = self.0.attendant.runs.slot(id);
        let runs = slot.latest.subscribe();
        let chat = self.open(id).await?;
        let transcript = self.0.view.transcript(&chat);
        if !is_answering(&chat, &transcript) && slot.running().is_none() {
            return Ok(None);
        }
        let source = Source::of_chat(chat, transcript, &PageCopy::default(), None, slot, runs);
        Ok(Some(Body::new(source)))
    }

    /// Like [`follow`](Self::follow), but only for a run that this process has under way. It does not
    /// read the store, so a page can ask replica after replica until it gets the reply in pieces.
    pub fn rejoin(&self, id: &str) -> Option<Body> {
        let slot = self.0.attendant.runs.slot(id);
        let runs = slot.latest.subscribe();
        let chat = slot.running()?.conversation().clone();
        let transcript = self.0.view.transcript(&chat);
        let source = Source::of_chat(chat, transcript, &PageCopy::default(), None, slot, runs);
        Some(Body::new(source))
    }

    /// [Stops](Conversation::stop) the conversation's run, in whichever process. What has streamed of
    /// its reply is kept.
    ///
    /// The model reads that text before the page's next message, unless a message was already
    /// waiting at the stop. A request without a prompt has the model write the reply again.
    pub async fn stop(&self, id: &str) -> Result<(), Error> {
        self.0.attendant.stop(&self.open(id).await?).await
    }

    /// The run that this process has under way in a conversation.
    pub fn running(&self, id: &str) -> Option<RunControl> {
        self.0.attendant.runs.slot(id).running()
    }

    /// The conversation as it is recorded. Given the position of an earlier snapshot, it first waits
    /// up to 25 s for something to happen after that.
    pub async fn read(&self, id: &str, after: Option<u64>) -> Result<Snapshot, Error> {
        let mut chat = self.open(id).await?;
        let position = chat.journal().stored as u64;
        if after == Some(position) {
            let from = position.saturating_sub(1);
            let changed = self.0.store.read_when_changed(id, from, position);
            // If that fails, opening again either fails too or shows what has happened.
            let _ = tokio::time::timeout(LONGEST_WAIT, changed).await;
            chat = self.open(id).await?;
        }
        let transcript = self.0.view.transcript(&chat);
        Ok(Snapshot {
            position: transcript.position as u64,
            answering: is_answering(&chat, &transcript),
            messages: transcript.into_messages(),
        })
    }

    /// Opens a conversation, as to decide a call. That needs no wait for the end of its run.
    pub async fn open(&self, id: &str) -> Result<Conversation, Error> {
        Conversation::open(self.0.store.clone(), id).await
    }

    /// Lets the agent go on in a conversation, also after a stop or a failure. If another process is
    /// running it, the run that you get ends as [`Busy`](ErrorKind::Busy), and the other does the work.
    pub async fn resume(&self, id: &str) -> Result<RunControl, Error> {
        Ok(self.0.attendant.resume(id, &self.open(id).await?).await)
    }

    /// Starts the worker for the whole store, as a server should when it starts. From then on, every
    /// conversation goes on when it is due: after a crash, a decision, a signal or a deadline. Until
    /// then, only those do that were sent to or resumed through this.
    ///
    /// Gives how many conversations were [interrupted](ConversationStatus::Interrupted). One that
    /// cannot be opened, such as a damaged one, is left with a `tracing` warning.
    pub async fn resume_interrupted(&self) -> Result<usize, Error> {
        let mut query = ConversationQuery::new().status(ConversationStatus::Interrupted);
        let mut count = 0;
        loop {
            let page = self.0.store.find(&query).await?;
            for found in page.conversations() {
                count += usize::from(self.open(found.id()).await.is_ok());
            }
            match page.next() {
                Some(cursor) => query = query.after(cursor),
                None => break,
            }
        }
        self.0.attendant.spawn_worker();
        Ok(count)
    }

    /// Ends this process's runs as [`SpawnedWorker::drain`](crate::SpawnedWorker::drain) does, as for
    /// SIGTERM. What is unfinished, and what is sent from now on, is left to another process.
    pub async fn drain(&self, time: Duration) {
        self.0.attendant.drain(time).await;
    }
}

/// A run that has failed may be tried again, but much later.
fn is_answering(chat: &Conversation, transcript: &Transcript) -> bool {
    chat.read(|facts| facts.is_unfinished()) && transcript.stop() != Some(Ending::Failed)
}

impl fmt::Debug for Chats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chats")
            .field("view", &self.0.view)
            .finish_non_exhaustive()
    }
}
