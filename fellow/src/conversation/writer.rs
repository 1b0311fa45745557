//! The one way in which a run's entries reach its journal, from any task and in one order.
//!
//! Adding an entry never waits. The run's [`Session`](super::session::Session) stores what has been
//! added, so no caller that is dropped or stalled can leave a write half done.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

use super::handle::Conversation;
use crate::{
    error::{Error, ErrorKind},
    journal::Entry,
    sync::{lock, until},
};

#[derive(Clone)]
pub(crate) struct Writer(Arc<Shared>);

struct Shared {
    conversation: Conversation,
    state: Mutex<State>,
    has_work: Notify,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) is_closed: bool,
    pub(super) failure: Option<Error>,
    /// How many entries somebody needs to outlive a power cut, and how many do.
    pub(super) to_sync: usize,
    pub(super) synced: usize,
    /// Whether a side effect has ended since the last sync was asked for.
    owes_sync: bool,
}

impl Writer {
    pub(crate) fn new(conversation: &Conversation) -> Self {
        Self(Arc::new(Shared {
            conversation: conversation.clone(),
            state: Mutex::default(),
            has_work: Notify::new(),
        }))
    }

    pub(crate) fn conversation(&self) -> &Conversation {
        &self.0.conversation
    }

    /// Adds an entry to the thread of this sub-agent, or to the root's. One that does not fit is an
    /// error, and ends the run.
    pub(crate) fn add(&self, agent: Option<&str>, entry: Entry) -> Result<(), Error> {
        self.add_within(agent, agent, entry)
    }

    /// Like [`Self::add`], for an entry of this call. If the call has been ended from above, the
    /// entry is refused, and the run goes on.
    pub(crate) fn add_within(
        &self,
        call: Option<&str>,
        agent: Option<&str>,
        entry: Entry,
    ) -> Result<(), Error> {
        let mut state = self.state();
        if state.is_closed {
            return Err(run_has_ended());
        }
        let mut journal = self.conversation().journal();
        if call.is_some_and(|id| journal.facts.calls.open(id).is_none()) {
            return Err(Error::new(ErrorKind::Cancelled, "the call has ended"));
        }
        if let Err(error) = journal.add(agent, entry) {
            state.failure.get_or_insert_with(|| error.duplicate());
            return Err(error);
        }
        if self.is_in_memory() {
            journal.stored = journal.entries.len();
            drop((state, journal));
            self.conversation().changed().notify_waiters();
        } else {
            drop((state, journal));
            self.0.has_work.notify_waiters();
        }
        Ok(())
    }

    /// Completes when all that has been added would outlive this process.
    pub(crate) async fn flush(&self) -> Result<(), Error> {
        if self.is_in_memory() {
            return self.check();
        }
        let length = self.conversation().journal().entries.len();
        self.wait_for(|_| self.conversation().journal().stored >= length)
            .await
    }

    /// Completes when all that has been added would outlive a power cut.
    pub(crate) async fn sync(&self) -> Result<(), Error> {
        if self.is_in_memory() {
            return self.check();
        }
        let length = self.conversation().journal().entries.len();
        {
            let mut state = self.state();
            state.to_sync = state.to_sync.max(length);
            state.owes_sync = false;
        }
        self.0.has_work.notify_waiters();
        self.wait_for(|state| state.synced >= length).await
    }

    /// Notes that a side effect's result has been added, which must be synced before a request.
    pub(crate) fn owe_sync(&self) {
        self.state().owes_sync = true;
    }

    /// Makes durable all that a request to a model will build on.
    pub(crate) async fn before_request(&self) -> Result<(), Error> {
        let owes_sync = self.state().owes_sync;
        if owes_sync {
            self.sync().await
        } else {
            self.flush().await
        }
    }

    async fn wait_for(&self, is_done: impl Fn(&State) -> bool) -> Result<(), Error> {
        until(self.conversation().changed(), || {
            let state = self.state();
            match &state.failure {
                Some(failure) => Some(Err(failure.duplicate())),
                None if is_done(&state) => Some(Ok(())),
                None if state.is_closed => Some(Err(run_has_ended())),
                None => None,
            }
        })
        .await
    }

    /// Fails if an entry could not be added or stored.
    pub(crate) fn check(&self) -> Result<(), Error> {
        match &self.state().failure {
            Some(failure) => Err(failure.duplicate()),
            None => Ok(()),
        }
    }

    pub(super) fn close(&self) {
        self.state().is_closed = true;
        self.0.has_work.notify_waiters();
        self.conversation().changed().notify_waiters();
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    pub(super) fn has_work(&self) -> &Notify {
        &self.0.has_work
    }

    fn is_in_memory(&self) -> bool {
        self.conversation().id().is_none()
    }
}

fn run_has_ended() -> Error {
    Error::new(ErrorKind::Cancelled, "the run has ended")
}
