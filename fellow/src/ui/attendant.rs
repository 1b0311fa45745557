//! Has the worker take up a chat at once, in the process whose page waits for the reply.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use tokio::{sync::oneshot, time::sleep};

use super::runs::Runs;
use crate::{
    Conversation, Error, ErrorKind, Message, Run, RunControl, SpawnedWorker, Store, Worker,
    conversation::{Content, Session},
    journal::Time,
};

/// For the runs that no page's request starts.
const CONCURRENCY: usize = 64;
/// How often to try again for a conversation that another holds.
const PAUSE: Duration = Duration::from_millis(250);

type MakeRun = dyn Fn(&Conversation) -> Run + Send + Sync;

pub(super) struct Attendant {
    pub(super) runs: Arc<Runs>,
    store: Arc<dyn Store>,
    make_run: Arc<MakeRun>,
    worker: Worker,
    spawned: OnceLock<SpawnedWorker>,
}

impl Attendant {
    pub(super) fn new(store: Arc<dyn Store>, make_run: Arc<MakeRun>) -> Self {
        let runs = Arc::<Runs>::default();
        let for_the_worker = make_run.clone();
        let started = runs.clone();
        let worker = Worker::new(store.clone(), move |chat| for_the_worker(chat))
            .concurrency(CONCURRENCY)
            .on_start(move |run| started.note(run));
        Self {
            runs,
            store,
            make_run,
            worker,
            spawned: OnceLock::new(),
        }
    }

    pub(super) fn spawn_worker(&self) {
        self.spawned.get_or_init(|| self.worker.clone().spawn());
    }

    pub(super) async fn drain(&self, time: Duration) {
        let worker = async {
            if let Some(worker) = self.spawned.get() {
                worker.drain(time).await;
            }
        };
        tokio::join!(worker, self.runs.drain(time));
    }

    pub(super) async fn stop(&self, chat: &Conversation) -> Result<(), Error> {
        let sent = chat.stop().await;
        self.or_by_hand(sent, chat, Content::Stop).await
    }

    pub(super) async fn steer(
        &self,
        chat: &Conversation,
        message: Message,
        key: String,
    ) -> Result<(), Error> {
        let sent = chat.push_once(&key, message.clone()).await;
        let key = Some(key);
        self.or_by_hand(sent, chat, Content::Prompt { message, key })
            .await
    }

    /// If the store has no inbox for a letter, a run of this process can still take it.
    async fn or_by_hand(
        &self,
        sent: Result<(), Error>,
        chat: &Conversation,
        content: Content,
    ) -> Result<(), Error> {
        if sent
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Busy)
            && let Some(run) = self.runs.slot(chat.id().unwrap_or_default()).running()
        {
            match run.reception().deliver(content).await {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                // The run has taken it and ended, and stores it as it lets go.
                Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        sent
    }

    /// Returns once a run has begun, or has turned out not to be needed here.
    pub(super) async fn take_up(self: &Arc<Self>, id: &str, session: Option<Session>) {
        let slot = self.runs.slot(id);
        let mut runs = slot.latest.subscribe();
        let (tried, has_tried) = oneshot::channel();
        tokio::spawn(self.clone().attend(id.to_owned(), session, tried));
        tokio::select! {
            _ = runs.changed() => {}
            _ = has_tried => {}
        }
    }

    /// A worker leaves alone a conversation that is halted, or that rests after an error. This does not.
    pub(super) async fn resume(self: &Arc<Self>, id: &str, chat: &Conversation) -> RunControl {
        let slot = self.runs.slot(id);
        let mut runs = slot.latest.subscribe();
        let run = slot.running().unwrap_or_else(|| {
            let run = (self.make_run)(chat).spawn().control();
            self.runs.note(run.clone());
            tokio::spawn(log_failure(run.clone()));
            run
        });
        if slot.running().is_none() {
            tokio::select! {
                _ = runs.changed() => {}
                _ = run.ended() => {}
            }
        }
        self.take_up(id, None).await;
        slot.running().unwrap_or(run)
    }

    /// Until the worker is spawned, this stands in for it, for as long as the conversation has work.
    async fn attend(
        self: Arc<Self>,
        id: String,
        mut session: Option<Session>,
        tried: oneshot::Sender<()>,
    ) {
        let slot = self.runs.slot(&id);
        slot.relieved.send_replace(());
        let mut relieved = slot.relieved.subscribe();
        let mut tried = Some(tried);
        loop {
            let stop = self.runs.draining.cancelled();
            let taken = match (session.take(), slot.running()) {
                (Some(session), _) => self.worker.take_up_held(session, stop).await,
                (None, None) => self.worker.take_up(&id, stop).await,
                (None, Some(_)) if self.spawned.get().is_some() => return,
                (None, Some(run)) => {
                    tried.take();
                    let _ = run.ended().await;
                    let chat = Conversation::open(self.store.clone(), &id).await;
                    chat.map(|chat| chat.due_at())
                }
            };
            tried.take();
            let Some(pause) = pause_after(taken, &id).filter(|_| self.spawned.get().is_none())
            else {
                return;
            };
            tokio::select! {
                biased;
                _ = relieved.changed() => return,
                () = self.runs.draining.cancelled() => return,
                () = sleep(pause) => {}
            }
        }
    }
}

/// The worker does this for its own runs.
async fn log_failure(run: RunControl) {
    if let Err(error) = run.ended().await
        && error.kind() != ErrorKind::Busy
    {
        tracing::warn!(conversation = run.conversation().id(), %error, "a chat's run failed");
    }
}

/// `None` if nothing more is to be done.
fn pause_after(taken: Result<Option<SystemTime>, Error>, id: &str) -> Option<Duration> {
    match taken {
        Ok(due) => Some(due?.duration_since(Time::now().into()).unwrap_or_default()),
        Err(error) if error.kind() == ErrorKind::Busy => Some(PAUSE),
        Err(error) => {
            tracing::warn!(conversation = id, %error, "a chat could not be taken up");
            Some(PAUSE * 20).filter(|_| error.kind() == ErrorKind::Store)
        }
    }
}
