//! What a chat server does for its pages, short of HTTP and sign-in.

use std::{fmt, sync::Arc, time::Duration};

use serde::Serialize;

use super::{
    body::Body,
    message::{Ending, Metadata, Part, Speaker, UiMessage},
    request::Request,
    runs::Runs,
    view::View,
};
use crate::{
    Conversation, ConversationQuery, ConversationStatus, Error, ErrorKind, Run, RunControl, Store,
    journal::Halt,
};

/// Less than the time after which proxies close a silent request.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

/// The back end of a chat page. It starts, steers and rejoins the runs in a store's conversations.
///
/// A run goes on whether or not a page is open, and its failure is logged through `tracing`. Runs
/// are steered and rejoined in the process that has them. Any process can [`read`](Self::read).
/// Clones share their runs.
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
    resume: Box<dyn Fn(&Conversation) -> Run + Send + Sync>,
    runs: Runs,
}

/// A conversation as a page shows it. It serializes as `{"messages": [..], "position": 7}`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Snapshot {
    messages: Vec<UiMessage>,
    position: u64,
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
}

impl Chats {
    /// `resume` makes each run, with [`Agent::resume`](crate::Agent::resume). It is also called
    /// when no user is there, so it takes the run's state from the conversation's metadata.
    pub fn new(
        store: impl Store,
        view: View,
        resume: impl Fn(&Conversation) -> Run + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Shared {
            store: Arc::new(store),
            view,
            resume: Box::new(resume),
            runs: Runs::default(),
        }))
    }

    /// The store, as to [`find`](Store::find) a user's chats.
    pub fn store(&self) -> Arc<dyn Store> {
        self.0.store.clone()
    }

    /// Answers a page's request in the conversation `id`, which gets `metadata` if it is new.
    ///
    /// A prompt steers the run that is under way, or else starts one. A request without a prompt
    /// resumes the conversation, and so does "regenerate" after a failure that was not fatal. Any other "regenerate"
    /// or "edit" is a [`Setup`](ErrorKind::Setup) error, unless `id` names the
    /// [branch](Request::fork_at) for it. No [response to a call](Request::responses) is recorded.
    pub async fn send(
        &self,
        id: &str,
        request: Request,
        metadata: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Body, Error> {
        let metadata = metadata
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        let sending = self
            .clone()
            .answer(id.to_owned(), request, metadata.collect());
        // In a task of its own, a prompt gets its run even if the page leaves at once.
        tokio::spawn(sending).await.map_err(|error| {
            Error::new(ErrorKind::Cancelled, "a request was cut short").with_source(error)
        })?
    }

    async fn answer(
        self,
        id: String,
        request: Request,
        metadata: Vec<(String, String)>,
    ) -> Result<Body, Error> {
        let view = &self.0.view;
        let slot = self.0.runs.slot(&id);
        let _turn = slot.turn.lock().await;
        if let (Some(run), Some(prompt), None) =
            (slot.running(), request.prompt(), request.fork_at())
            && run.steer(prompt).is_none()
        {
            return Ok(view.replay(run.events()));
        }
        slot.until_free().await;

        let chat = self.open_now(&id).await?;
        if let Some(prompt) = request.prompt()
            && is_new_prompt(&request, || view.messages(&chat))?
        {
            if chat.is_empty() {
                for (key, value) in metadata {
                    chat.set_metadata(key, value).await?;
                }
            }
            chat.push(prompt).await?;
        }
        if chat.read(|facts| facts.halt == Some(Halt::Frozen)) {
            return Err(Error::setup(
                "a fatal error has halted this conversation, and a page cannot resume it. Send a new \
                 message, or let the host call `resume`",
            ));
        }
        let run = slot.spawn((self.0.resume)(&chat));
        Ok(view.respond(&request, run.events()))
    }

    /// The reply that is on its way, from its start, for a page that was reloaded or a second tab.
    /// If there is none, the SDK expects the status 204.
    pub fn rejoin(&self, id: &str) -> Option<Body> {
        Some(self.0.view.replay(self.running(id)?.events()))
    }

    /// The run that this process has under way in a conversation, as to stop it.
    pub fn running(&self, id: &str) -> Option<RunControl> {
        self.0.runs.slot(id).running()
    }

    /// The conversation as it is recorded. Given the position of an earlier snapshot, it first waits
    /// up to 25 s for something to happen after that.
    pub async fn read(&self, id: &str, after: Option<u64>) -> Result<Snapshot, Error> {
        let mut chat = self.open_now(id).await?;
        if after == Some(chat.position()) {
            let mut later = chat.watch(chat.position());
            // If the watch fails, opening again either fails too or shows what has happened.
            let _ = tokio::time::timeout(LONGEST_WAIT, later.next()).await;
            chat = self.open_now(id).await?;
        }
        Ok(Snapshot {
            messages: self.0.view.messages(&chat),
            position: chat.position(),
        })
    }

    /// Opens a conversation in order to decide a call, once this process's run in it has ended.
    pub async fn open(&self, id: &str) -> Result<Conversation, Error> {
        self.0.runs.slot(id).until_free().await;
        self.open_now(id).await
    }

    async fn open_now(&self, id: &str) -> Result<Conversation, Error> {
        Conversation::open(self.0.store.clone(), id).await
    }

    /// Lets the agent go on in a conversation, as after a decision.
    pub async fn resume(&self, id: &str) -> Result<RunControl, Error> {
        let slot = self.0.runs.slot(id);
        let _turn = slot.turn.lock().await;
        slot.until_free().await;
        let chat = self.open_now(id).await?;
        Ok(slot.spawn((self.0.resume)(&chat)))
    }

    /// Resumes every [interrupted](ConversationStatus::Interrupted) conversation, as a server should
    /// when it starts. Gives how many it has resumed.
    ///
    /// One that cannot be opened, such as a damaged one, is left with a `tracing` warning, so that
    /// it holds up no other.
    pub async fn resume_interrupted(&self) -> Result<usize, Error> {
        let mut query = ConversationQuery::new().status(ConversationStatus::Interrupted);
        let mut count = 0;
        loop {
            let page = self.0.store.find(&query).await?;
            for found in page.conversations() {
                match self.resume(found.id()).await {
                    Ok(_) => count += 1,
                    Err(error) => {
                        tracing::warn!(id = found.id(), %error, "a conversation was not resumed");
                    }
                }
            }
            let Some(cursor) = page.next() else {
                return Ok(count);
            };
            query = query.after(cursor);
        }
    }
}

/// False if the request only asks again for an answer that has failed.
fn is_new_prompt(
    request: &Request,
    messages: impl FnOnce() -> Vec<UiMessage>,
) -> Result<bool, Error> {
    let (Some(kept), Some(prompt)) = (request.fork_at(), request.prompt()) else {
        return Ok(true);
    };
    let messages = messages();
    let prompts = messages
        .iter()
        .filter(|message| message.role == Speaker::User);
    let is_answered = matches!(
        messages.last().and_then(|last| last.metadata),
        Some(Metadata {
            stop: Ending::Stopped(_)
        })
    );
    match prompts.skip(kept).collect::<Vec<_>>()[..] {
        [] => Ok(true),
        [last] if !is_answered && last.parts == Part::all_of(&prompt) => Ok(false),
        _ => Err(Error::setup(
            "a conversation is never rewritten: to edit or regenerate, `fork` it at the request's \
             `fork_at`, `move_to` a new id, and send the request there",
        )),
    }
}

impl fmt::Debug for Chats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chats")
            .field("view", &self.0.view)
            .finish_non_exhaustive()
    }
}
