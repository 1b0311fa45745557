//! The one activity, in which the worker takes a conversation up.

use std::{convert::Infallible, sync::Arc, time::Duration};

use fellow::{ErrorKind, Worker};
use temporalio_macros::activities;
use temporalio_sdk::{
    ApplicationFailure,
    activities::{ActivityContext, ActivityError},
};
use tokio::sync::watch;

/// How soon a dead worker is noticed.
pub(crate) const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Turns {
    pub(crate) worker: Worker,
    pub(crate) is_draining: watch::Receiver<bool>,
}

#[activities]
impl Turns {
    /// Gives how long it is until the conversation is next due. It is safe to repeat.
    #[activity(name = "FellowTurn")]
    pub async fn take_turn(
        self: Arc<Self>,
        ctx: ActivityContext,
        id: String,
    ) -> Result<Option<Duration>, ActivityError> {
        let mut is_draining = self.is_draining.clone();
        let drained = async move { drop(is_draining.wait_for(|is_draining| *is_draining).await) };
        let turn = tokio::select! {
            turn = self.worker.take_up(&id, drained) => turn,
            // A run that is dropped leaves its conversation as a crash would.
            () = ctx.cancelled() => return Err(ActivityError::cancelled()),
            Err(error) = keep_beating(&ctx) => return Err(error),
        };
        match turn {
            Ok(due) => Ok(due.map(|time| {
                time.elapsed()
                    .map_or_else(|ahead| ahead.duration(), |_| Duration::ZERO)
            })),
            // The worker deals with a run's own errors. These are the store's, or a lease that is taken.
            Err(error) => {
                let is_final = error.kind() == ErrorKind::Unreadable;
                Err(ApplicationFailure::builder(error)
                    .non_retryable(is_final)
                    .build()
                    .into())
            }
        }
    }
}

async fn keep_beating(ctx: &ActivityContext) -> Result<Infallible, ActivityError> {
    loop {
        ctx.record_heartbeat(()).await?;
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
    }
}
