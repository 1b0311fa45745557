//! A handler that is about to run.

use futures_util::future::BoxFuture;
use tokio::sync::OwnedSemaphorePermit;

use crate::output::{CommandError, CommandOutput};

#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub enum Work {
    Async(BoxFuture<'static, Result<CommandOutput, CommandError>>),
    Blocking(Box<dyn FnOnce() -> Result<CommandOutput, CommandError> + Send>),
}

impl Work {
    /// Keeps the slot for as long as the handler runs, which a sync one may do past its timeout.
    pub(crate) fn holding(self, slot: Option<OwnedSemaphorePermit>) -> Self {
        match (self, slot) {
            (work, None) => work,
            (Self::Async(work), Some(slot)) => Self::Async(Box::pin(async move {
                let _slot = slot;
                work.await
            })),
            (Self::Blocking(work), Some(slot)) => Self::Blocking(Box::new(move || {
                let _slot = slot;
                work()
            })),
        }
    }
}
