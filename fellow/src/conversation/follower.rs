//! A copy of a stored journal that keeps up with its store, for all the watchers of one handle.
//!
//! The handle's own journal belongs to whoever runs it.

use std::sync::{
    Arc, Mutex, MutexGuard,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, WeakShared},
};

use super::{kept::leave_results_to, stored::Stored};
use crate::{
    error::{Error, ErrorKind},
    journal::Journal,
    store::Store,
    sync::lock,
};

type Read = BoxFuture<'static, Result<(), Arc<Error>>>;

pub(crate) struct Follower {
    stored: Stored,
    journal: Mutex<Journal>,
    /// The read that is under way. Any watcher that waits for it drives it.
    read: Mutex<Option<WeakShared<Read>>>,
    has_failed: AtomicBool,
}

impl Follower {
    pub(super) fn new(store: Arc<dyn Store>, id: &str) -> Self {
        Self {
            stored: Stored::new(store, id.to_owned()),
            journal: Mutex::default(),
            read: Mutex::default(),
            has_failed: AtomicBool::new(false),
        }
    }

    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }

    /// A new watcher must not get the journal of a conversation that has been deleted.
    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// Completes when the journal has the entry at this position.
    pub(crate) async fn reach(self: &Arc<Self>, position: usize) -> Result<(), Error> {
        loop {
            let read = {
                let mut under_way = lock(&self.read);
                if position < self.journal().stored {
                    return Ok(());
                }
                let joined = under_way.as_ref().and_then(WeakShared::upgrade);
                let joined = joined.filter(|read| read.peek().is_none());
                let read = joined.unwrap_or_else(|| self.clone().read_more().boxed().shared());
                *under_way = read.downgrade();
                read
            };
            read.await.map_err(|error| {
                self.has_failed.store(true, Relaxed);
                error.duplicate()
            })?;
        }
    }

    async fn read_more(self: Arc<Self>) -> Result<(), Arc<Error>> {
        let Stored { store, id, .. } = &self.stored;
        let from = self.journal().overlap() as u64;
        let known = self.journal().stored as u64;
        let lines = store.read_when_changed(id, from, known).await?;
        if self.journal().catch_up(id, lines)? {
            leave_results_to(&self.stored, &mut self.journal());
            return Ok(());
        }
        let message = format!("the conversation {id:?} has been deleted");
        Err(Error::new(ErrorKind::Store, message).into())
    }
}
