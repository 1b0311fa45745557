//! The one way in which a run's entries reach its journal, from any task and in one order.
//!
//! Adding an entry takes the journal's lock, and never waits for anything else. The run's session
//! stores what has been added, so no caller that is dropped or stalled can leave a write half done.

use std::sync::{
    Arc, Mutex, MutexGuard, OnceLock,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use tokio::sync::Notify;

use super::{
    entry::Entry, facts::Facts, log::Journal, node::CallNode, readings::Readings,
    shared::SharedJournal,
};
use crate::{
    error::{Error, ErrorKind},
    message::Message,
    sync::{lock, until},
};

pub(crate) struct Writer {
    journal: Arc<SharedJournal>,
    is_closed: AtomicBool,
    failure: OnceLock<Error>,
    /// How many entries somebody needs to outlive a power cut, and how many do.
    to_sync: AtomicUsize,
    synced: AtomicUsize,
    /// Whether a side effect has ended since the last sync was asked for.
    owes_sync: AtomicBool,
    has_work: Notify,
    /// The steering messages that could not be stored.
    unstored_steering: Mutex<Vec<Message>>,
}

/// The journal under its lock, so that nothing comes between a look at the facts and an entry.
pub(crate) struct Writing<'a> {
    writer: &'a Writer,
    journal: MutexGuard<'a, Journal>,
}

/// What the session has to do next.
#[derive(PartialEq, Eq)]
pub(crate) enum Chore {
    Write,
    WriteAndSync,
    Stop,
}

impl Writer {
    pub(crate) fn new(journal: Arc<SharedJournal>) -> Arc<Self> {
        Arc::new(Self {
            journal,
            is_closed: AtomicBool::new(false),
            failure: OnceLock::new(),
            to_sync: AtomicUsize::new(0),
            synced: AtomicUsize::new(0),
            owes_sync: AtomicBool::new(false),
            has_work: Notify::new(),
            unstored_steering: Mutex::default(),
        })
    }

    pub(crate) fn lock(&self) -> Writing<'_> {
        Writing {
            writer: self,
            journal: self.journal.lock(),
        }
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        read(&self.journal.lock().facts)
    }

    pub(crate) fn readings(&self) -> Arc<Mutex<Readings>> {
        self.journal.lock().readings.get_or_insert_default().clone()
    }

    /// Adds an entry to the thread of the sub-agent that serves this call, or to the root's.
    pub(crate) fn add(&self, agent: Option<&CallNode>, entry: Entry) -> Result<(), Error> {
        self.lock().add(agent, agent, entry)
    }

    /// Completes when all that has been added would outlive this process.
    pub(crate) async fn flush(&self) -> Result<(), Error> {
        if self.journal.is_in_memory {
            return self.check();
        }
        let length = self.journal.lock().entries.len();
        self.wait_for(|| self.journal.lock().stored >= length).await
    }

    /// Completes when all that has been added would outlive a power cut.
    pub(crate) async fn sync(&self) -> Result<(), Error> {
        if self.journal.is_in_memory {
            return self.check();
        }
        self.owes_sync.store(false, SeqCst);
        let length = self.journal.lock().entries.len();
        self.to_sync.fetch_max(length, SeqCst);
        self.has_work.notify_waiters();
        self.wait_for(|| self.synced.load(SeqCst) >= length).await
    }

    /// Notes that a side effect's result has been added, which must be synced before a request.
    pub(crate) fn owe_sync(&self) {
        self.owes_sync.store(true, SeqCst);
    }

    /// Makes durable all that a request to a model will build on.
    pub(crate) async fn before_request(&self) -> Result<(), Error> {
        if self.owes_sync.load(SeqCst) {
            self.sync().await
        } else {
            self.flush().await
        }
    }

    /// Completes when the facts pass the test. It looks again whenever more has been stored.
    pub(crate) async fn until(&self, test: impl Fn(&Facts) -> bool) {
        let passes = || if self.read(&test) { Some(()) } else { None };
        until(&self.journal.changed, passes).await;
    }

    async fn wait_for(&self, is_done: impl Fn() -> bool) -> Result<(), Error> {
        until(&self.journal.changed, || match self.check() {
            Ok(()) if is_done() => Some(Ok(())),
            Ok(()) if self.is_closed.load(SeqCst) => Some(Err(run_has_ended())),
            Ok(()) => None,
            failed => Some(failed),
        })
        .await
    }

    /// Fails if an entry could not be added or stored.
    pub(crate) fn check(&self) -> Result<(), Error> {
        match self.failure.get() {
            Some(failure) => Err(failure.duplicate()),
            None => Ok(()),
        }
    }

    /// Completes when the session has something to do.
    pub(crate) async fn next_chore(&self) -> Chore {
        until(&self.has_work, || {
            let journal = self.journal.lock();
            let is_only_a_header = journal.entries.len() <= 1;
            if self.is_closed.load(SeqCst) {
                Some(Chore::Stop)
            } else if self.to_sync.load(SeqCst) > self.synced.load(SeqCst) {
                Some(Chore::WriteAndSync)
            } else if journal.stored < journal.entries.len() && !is_only_a_header {
                Some(Chore::Write)
            } else {
                None
            }
        })
        .await
    }

    pub(crate) fn note_synced(&self, entries: usize) {
        self.synced.store(entries, SeqCst);
        self.journal.changed.notify_waiters();
    }

    pub(crate) fn note_failure(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.journal.changed.notify_waiters();
    }

    /// Takes the steering that the store has refused out of the journal. The host gets it back, and
    /// it must not be read twice when the host sends it again.
    pub(crate) fn give_up_steering(&self) {
        let taken = self.journal.lock().take_unstored_steering();
        lock(&self.unstored_steering).extend(taken);
    }

    pub(crate) fn take_unstored_steering(&self) -> Vec<Message> {
        std::mem::take(&mut lock(&self.unstored_steering))
    }

    /// Refuses all further entries.
    pub(crate) fn close(&self) {
        let journal = self.journal.lock();
        self.is_closed.store(true, SeqCst);
        drop(journal);
        self.has_work.notify_waiters();
        self.journal.changed.notify_waiters();
    }
}

impl Writing<'_> {
    pub(crate) fn facts(&self) -> &Facts {
        &self.journal.facts
    }

    /// Adds an entry on behalf of the call `within`, to the thread of `agent`.
    ///
    /// If that call has been ended from above, the entry is refused and the run goes on. An entry
    /// that does not fit ends the run.
    pub(crate) fn add(
        &mut self,
        within: Option<&CallNode>,
        agent: Option<&CallNode>,
        entry: Entry,
    ) -> Result<(), Error> {
        let Self { writer, journal } = self;
        if writer.is_closed.load(SeqCst) {
            return Err(run_has_ended());
        }
        if within.is_some_and(|call| journal.facts.calls.open(call.index).is_none()) {
            return Err(Error::new(ErrorKind::Cancelled, "the call has ended"));
        }
        let added = journal.add(agent, entry);
        self.announce(added)
    }

    /// See [`Journal::add_from_host`]. A refusal that is not recorded is the error, and ends no run.
    pub(crate) fn add_from_host(
        &mut self,
        entries: Result<Vec<Entry>, Error>,
        item: Option<&str>,
    ) -> Result<(), Error> {
        if self.writer.is_closed.load(SeqCst) {
            return Err(run_has_ended());
        }
        if entries.is_err() && item.is_none() {
            return entries.map(drop);
        }
        let added = self.journal.add_from_host(entries, item);
        self.announce(added)
    }

    fn announce(&mut self, added: Result<(), Error>) -> Result<(), Error> {
        let Self { writer, journal } = self;
        if let Err(error) = added {
            writer.note_failure(error.duplicate());
            return Err(error);
        }
        if writer.journal.is_in_memory {
            journal.stored = journal.entries.len();
            writer.journal.changed.notify_waiters();
        } else {
            writer.has_work.notify_waiters();
        }
        Ok(())
    }
}

fn run_has_ended() -> Error {
    Error::new(ErrorKind::Cancelled, "the run has ended")
}
