//! The runs that this process has under way, by the ids of their conversations. Only they have a
//! reply in pieces.

use std::{
    collections::HashMap,
    future::pending,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{ErrorKind, RunControl, sync::lock};

/// How long the runs that a drain has cancelled have to record their ends.
const LAST_WRITES: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Runs {
    /// One for each conversation that a request or a run is using.
    slots: Mutex<HashMap<String, Weak<Slot>>>,
    /// Each run has a receiver until it ends.
    under_way: watch::Sender<()>,
    pub(super) draining: CancellationToken,
    out_of_time: CancellationToken,
}

#[derive(Default)]
pub(super) struct Slot {
    /// The last run that has begun, or has failed to.
    pub(super) latest: watch::Sender<Option<RunControl>>,
    /// Changes when a new task attends to the conversation, so that the one before it can end.
    pub(super) relieved: watch::Sender<()>,
}

impl Runs {
    pub(super) fn slot(&self, id: &str) -> Arc<Slot> {
        let mut slots = lock(&self.slots);
        if let Some(slot) = slots.get(id).and_then(Weak::upgrade) {
            return slot;
        }
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
            // The room makes the next sweep wait for as many new slots as this one kept.
            let kept = slots.len();
            slots.reserve(kept);
        }
        let slot = Arc::default();
        slots.insert(id.to_owned(), Arc::downgrade(&slot));
        slot
    }

    /// Keeps a run in its conversation's slot for as long as it goes on.
    pub(super) fn note(self: &Arc<Self>, run: RunControl) {
        let slot = self.slot(run.conversation().id().unwrap_or_default());
        let under_way = self.under_way.subscribe();
        let runs = self.clone();
        tokio::spawn(async move {
            let draining = async {
                let reception = run.reception();
                runs.draining.cancelled().await;
                reception.drain(&reception.stop);
                runs.out_of_time.cancelled().await;
                reception.drain(&reception.cancel);
                pending().await
            };
            tokio::select! {
                () = slot.hold(&run) => {}
                () = draining => {}
            }
            drop(under_way);
        });
    }

    pub(super) async fn drain(&self, time: Duration) {
        self.draining.cancel();
        if timeout(time, self.under_way.closed()).await.is_err() {
            self.out_of_time.cancel();
            let _ = timeout(LAST_WRITES, self.under_way.closed()).await;
        }
    }
}

impl Slot {
    pub(super) fn running(&self) -> Option<RunControl> {
        self.latest.borrow().clone().filter(|run| !run.has_ended())
    }

    async fn hold(&self, run: &RunControl) {
        let has_begun = run.events().beginning().await.is_some();
        if has_begun {
            self.latest.send_replace(Some(run.clone()));
        }
        // A run that finds the lease taken has lost nothing, since its holder does the work.
        let error = run.ended().await.err();
        let has_failed = error.is_some_and(|error| error.kind() != ErrorKind::Busy);
        if has_failed && !has_begun && self.running().is_none() {
            self.latest.send_replace(Some(run.clone()));
        }
    }
}
