//! The timeouts to the first token and between tokens, on one timer.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::atomic::{AtomicBool, Ordering},
    task::Poll,
    time::Duration,
};

use tokio::time::{Instant, Sleep};

use crate::error::{Error, ErrorKind};

/// Stands in for longer waits, which could overflow an `Instant`.
const FOREVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// How long a request may take, and how large its reply may be.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    /// The time to make a connection.
    pub(crate) connect: Duration,
    /// The time to the first token, or to the end of a reply that is not streamed.
    pub(crate) first_token: Duration,
    /// The time from one token to the next.
    pub(crate) between_tokens: Duration,
    /// The size of the response body.
    pub(crate) reply_bytes: usize,
}

pub(super) struct Watchdog<'a> {
    limits: &'a Limits,
    progress: &'a AtomicBool,
    timer: Pin<Box<Sleep>>,
    /// When the next token is due, once one has come. The timer catches up only when it fires.
    next_due: Option<Instant>,
}

impl<'a> Watchdog<'a> {
    pub(super) fn start(limits: &'a Limits, progress: &'a AtomicBool) -> Self {
        let timer = Box::pin(tokio::time::sleep(limits.first_token.min(FOREVER)));
        Self {
            limits,
            progress,
            timer,
            next_due: None,
        }
    }

    /// Runs `work` for as long as it raises the progress flag in time.
    pub(super) async fn guard<T, E: From<Error>>(
        &mut self,
        mut work: Pin<&mut impl Future<Output = Result<T, E>>>,
    ) -> Result<T, E> {
        poll_fn(|cx| {
            if let Poll::Ready(result) = work.as_mut().poll(cx) {
                return Poll::Ready(result);
            }
            if self.progress.swap(false, Ordering::Relaxed) {
                let due = Instant::now() + self.limits.between_tokens.min(FOREVER);
                if self.next_due.replace(due).is_none() {
                    self.timer.as_mut().reset(due);
                }
            }
            while self.timer.as_mut().poll(cx).is_ready() {
                match self.next_due {
                    Some(due) if due > self.timer.deadline() => self.timer.as_mut().reset(due),
                    _ => return Poll::Ready(Err(self.timeout().into())),
                }
            }
            Poll::Pending
        })
        .await
    }

    fn timeout(&self) -> Error {
        let message = match self.next_due {
            None => format!("no first token within {:?}", self.limits.first_token),
            Some(_) => format!("no further token within {:?}", self.limits.between_tokens),
        };
        Error::new(ErrorKind::Timeout, message)
    }
}
