//! Runs blocking work off the runtime's threads, for as long as someone waits for it.

use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind};

/// Tells blocking work whether the future that started it is still there.
pub(super) struct Interest(CancellationToken);

impl Interest {
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.0.is_cancelled() {
            return Err(Error::new(
                ErrorKind::Cancelled,
                "the request was cancelled",
            ));
        }
        Ok(())
    }
}

/// Runs `work` on the blocking pool. Dropping the future fails the work's next `check`.
pub(super) async fn run<T: Send + 'static>(
    work: impl FnOnce(&Interest) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let token = CancellationToken::new();
    let interest = Interest(token.clone());
    let _cancel_on_drop = token.drop_guard();
    tokio::task::spawn_blocking(move || work(&interest))
        .await
        .map_err(model_failed)?
}

/// A failure inside the model. Decoding is deterministic, so it would only happen again.
pub(super) fn model_failed(error: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Server,
        format!("the embedded model failed: {error}"),
    )
    .with_retryable(false)
}
