//! Sets up a worker.

use std::{collections::BTreeMap, fmt, sync::Arc, time::SystemTime};

use futures_util::future::BoxFuture;

use super::{
    spawned::SpawnedWorker,
    turn::{Drain, take_turn_in},
};
use crate::{
    agent::{Run, RunControl},
    conversation::{Conversation, Session},
    error::{BoxError, Error},
    event::Outcome,
    store::Store,
};

type MakeRun = dyn Fn(Conversation) -> BoxFuture<'static, Result<Run, BoxError>> + Send + Sync;
type OnStart = dyn Fn(RunControl) + Send + Sync;
type OnEnd = dyn Fn(Conversation, Result<Outcome, Error>) -> BoxFuture<'static, ()> + Send + Sync;

/// Resumes each conversation of a store when it is due: after a message, a decision, a signal, a
/// deadline, a crash or an error that may pass.
///
/// Any number of workers, in any number of processes, can share a store. They coordinate through its
/// leases alone.
///
/// ```
/// use std::time::Duration;
/// use fellow::{Agent, Conversation, FileStore, Worker, testing::ScriptedClient};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let folder = tempfile::tempdir().unwrap();
/// let store = FileStore::new(&folder);
/// let agent = Agent::builder(ScriptedClient::new().text("Hello, Ada.")).build()?;
/// let (tell, mut ended) = tokio::sync::mpsc::unbounded_channel();
/// let worker = Worker::new(store.clone(), move |chat| agent.resume(chat))
///     .on_end(move |_, outcome| {
///         let _ = tell.send(outcome);
///         async {}
///     })
///     .spawn();
///
/// Conversation::open(store, "ada").await?.push("I am Ada.").await?;
/// assert_eq!(ended.recv().await.unwrap()?.text(), "Hello, Ada.");
/// worker.drain(Duration::from_secs(25)).await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a worker does nothing until it is spawned"]
pub struct Worker {
    pub(super) store: Arc<dyn Store>,
    pub(super) make_run: Arc<MakeRun>,
    pub(super) concurrency: usize,
    pub(super) metadata: BTreeMap<String, String>,
    pub(super) turn_key: String,
    pub(super) max_attempts: u32,
    pub(super) on_start: Option<Arc<OnStart>>,
    pub(super) on_end: Option<Arc<OnEnd>>,
}

impl Worker {
    /// A worker that makes each run with this fn, which must give a
    /// [`resume`](crate::Agent::resume) of the conversation that it is given.
    pub fn new<T: 'static>(
        store: impl Store,
        make_run: impl Fn(&Conversation) -> Run<T> + Send + Sync + 'static,
    ) -> Self {
        Self::try_new(store, move |chat| {
            std::future::ready(Ok::<_, Error>(make_run(&chat)))
        })
    }

    /// Like [`new`](Self::new), for a run that takes async work to make, such as a look-up of its tenant.
    ///
    /// An error counts as an [attempt](Self::max_attempts), and the worker tries again later.
    ///
    /// ```
    /// # async fn load_tenant(_: &str) -> std::io::Result<String> { Ok(String::new()) }
    /// # fn start(store: fellow::FileStore, agent: fellow::Agent) {
    /// let worker = fellow::Worker::try_new(store, move |chat| {
    ///     let agent = agent.clone();
    ///     async move {
    ///         let tenant = load_tenant(&chat.metadata()["tenant"]).await?;
    ///         Ok::<_, std::io::Error>(agent.resume(&chat).state(tenant))
    ///     }
    /// });
    /// # }
    /// ```
    pub fn try_new<T, E, Fut>(
        store: impl Store,
        make_run: impl Fn(Conversation) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Run<T>, E>> + Send + 'static,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        Self {
            store: Arc::new(store),
            make_run: Arc::new(move |chat| {
                let making = make_run(chat);
                Box::pin(async move { making.await.map(Run::untyped).map_err(Into::into) })
            }),
            concurrency: 16,
            metadata: BTreeMap::new(),
            turn_key: "tenant".to_owned(),
            max_attempts: 20,
            on_start: None,
            on_end: None,
        }
    }

    /// How many runs it has under way at most: 16 by default, and 1 at least.
    pub fn concurrency(mut self, runs: usize) -> Self {
        self.concurrency = runs.max(1);
        self
    }

    /// Takes up only the conversations whose [metadata](Conversation::set_metadata) has this value
    /// under this key. With several keys, all must match.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The key of the metadata that says whose a conversation is: `tenant` by default.
    ///
    /// When more is due than can run, its values take turns, so that one's backlog does not hold up the
    /// rest. The conversations without the key share one turn.
    pub fn take_turns_by(mut self, key: impl Into<String>) -> Self {
        self.turn_key = key.into();
        self
    }

    /// How many runs in a row may fail without progress before the conversation is
    /// [halted](crate::ConversationStatus::Halted): 20 by default, and 1 at least. At most 5 of them
    /// may end in a panic or with the death of their process.
    ///
    /// The wait between two attempts doubles from a second to ten minutes, so the default gives up after
    /// about two hours. Progress is a new prompt, or a call that gets a known outcome. An error that
    /// will not pass halts the conversation at once.
    ///
    /// Each attempt is recorded before it begins, so it counts even if it kills the process.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts.max(1);
        self
    }

    /// Gives you each run as it starts, so that you can show its [events](RunControl::events) live.
    pub fn on_start(mut self, listener: impl Fn(RunControl) + Send + Sync + 'static) -> Self {
        self.on_start = Some(Arc::new(listener));
        self
    }

    /// Tells you how each run has ended, once its conversation is free. A conversation that has used up
    /// its attempts ends with an error of the kind [`Unfinished`](crate::ErrorKind::Unfinished).
    ///
    /// If the process dies just then, you do not hear of that ending. So do in a command whatever must
    /// not be missed.
    pub fn on_end<Fut>(
        mut self,
        listener: impl Fn(Conversation, Result<Outcome, Error>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.on_end = Some(Arc::new(move |chat, ended| Box::pin(listener(chat, ended))));
        self
    }

    /// Starts the worker on a task of its own.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, as `tokio::spawn` does.
    pub fn spawn(self) -> SpawnedWorker {
        SpawnedWorker::start(self)
    }

    /// Runs this one conversation if it is due, and gives when it is [next due](Conversation::due_at).
    /// With this, a scheduler of your own, such as a workflow engine, stands in for [`spawn`](Self::spawn).
    ///
    /// How the run ends goes to [`on_end`](Self::on_end). This fails only if the store does, or with
    /// [`Busy`](crate::ErrorKind::Busy) if another holds the conversation. When `stop` completes, the
    /// run is [drained](SpawnedWorker::drain): it ends after the calls under way, and stays due.
    pub async fn take_up(
        &self,
        id: &str,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<SystemTime>, Error> {
        let session = Session::open_by_id(self.store.clone(), id).await?;
        self.take_up_held(session, stop).await
    }

    /// Like [`Self::take_up`], under a lease that the caller has taken.
    pub(crate) async fn take_up_held(
        &self,
        session: Session,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<SystemTime>, Error> {
        let drain = Drain::default();
        let mut turn = std::pin::pin!(take_turn_in(self, session, false, &drain));
        tokio::select! {
            biased;
            () = stop => drain.begun.cancel(),
            turn = &mut turn => return Ok(turn?.next_due),
        }
        Ok(turn.await?.next_due)
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("concurrency", &self.concurrency)
            .field("metadata", &self.metadata)
            .finish_non_exhaustive()
    }
}
