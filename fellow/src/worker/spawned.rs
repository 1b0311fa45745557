//! A worker that is at work.

use std::{fmt, sync::Arc, time::Duration};

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::instrument::WithSubscriber;

use super::{definition::Worker, schedule::Schedule, turn::Drain};

/// A [`Worker`] on a task of its own. A clone is cheap, and dropping it leaves the worker going.
#[derive(Clone)]
pub struct SpawnedWorker {
    drain: Arc<Drain>,
    has_ended: CancellationToken,
}

impl SpawnedWorker {
    pub(super) fn start(worker: Worker) -> Self {
        let drain = Arc::new(Drain::default());
        let has_ended = CancellationToken::new();
        let tell_the_end = has_ended.clone().drop_guard();
        let schedule = Schedule::new(worker, drain.clone());
        let working = async move {
            schedule.run().await;
            drop(tell_the_end);
        };
        tokio::spawn(working.with_current_subscriber());
        Self { drain, has_ended }
    }

    /// Ends the worker, as for SIGTERM. It takes up nothing more, and each run ends after its request or
    /// its calls under way. What is unfinished stays due, for any worker.
    ///
    /// The calls that are still running after this time are cancelled, so their outcomes may be unknown.
    /// It returns at most two seconds later.
    pub async fn drain(&self, time: Duration) {
        self.drain.begun.cancel();
        if timeout(time, self.has_ended.cancelled()).await.is_err() {
            self.drain.is_over.cancel();
            self.has_ended.cancelled().await;
        }
    }
}

impl fmt::Debug for SpawnedWorker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpawnedWorker").finish_non_exhaustive()
    }
}
