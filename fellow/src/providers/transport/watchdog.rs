//! The timeouts to the first token and between tokens, on one timer.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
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
    /// The time from the start for which pings stand in for tokens.
    pub(crate) thinking: Duration,
    /// The size of the response body.
    pub(crate) reply_bytes: usize,
    /// How many requests may be under way at once.
    pub(crate) concurrent_requests: usize,
}

/// The best sign of life since the watchdog last looked.
#[derive(Default)]
pub(crate) struct Progress(AtomicU8);

impl Progress {
    const PING: u8 = 1;
    const TOKEN: u8 = 2;

    pub(super) fn note_token(&self) {
        self.0.store(Self::TOKEN, Relaxed);
    }

    pub(super) fn note_ping(&self) {
        self.0.fetch_max(Self::PING, Relaxed);
    }
}

pub(super) struct Watchdog<'a> {
    limits: &'a Limits,
    progress: &'a Progress,
    timer: Pin<Box<Sleep>>,
    /// When the next token is due. The timer catches up with a later time only when it fires.
    due: Instant,
    end_of_thinking: Instant,
    has_token: bool,
    is_thinking: bool,
}

impl<'a> Watchdog<'a> {
    pub(super) fn start(limits: &'a Limits, progress: &'a Progress) -> Self {
        let now = Instant::now();
        let due = now + limits.first_token.min(FOREVER);
        Self {
            limits,
            progress,
            timer: Box::pin(tokio::time::sleep_until(due)),
            due,
            end_of_thinking: now + limits.thinking.min(FOREVER),
            has_token: false,
            is_thinking: false,
        }
    }

    /// Runs `work` for as long as it notes its progress in time.
    pub(super) async fn guard<T, E: From<Error>>(
        &mut self,
        mut work: Pin<&mut impl Future<Output = Result<T, E>>>,
    ) -> Result<T, E> {
        poll_fn(|cx| {
            if let Poll::Ready(result) = work.as_mut().poll(cx) {
                return Poll::Ready(result);
            }
            self.take_progress();
            while self.timer.as_mut().poll(cx).is_ready() {
                if self.due <= self.timer.deadline() {
                    return Poll::Ready(Err(self.timeout().into()));
                }
                self.timer.as_mut().reset(self.due);
            }
            Poll::Pending
        })
        .await
    }

    fn take_progress(&mut self) {
        let next = || Instant::now() + self.limits.between_tokens.min(FOREVER);
        match self.progress.0.swap(0, Relaxed) {
            Progress::PING => {
                self.due = next().min(self.end_of_thinking).max(self.due);
                self.is_thinking = true;
            }
            Progress::TOKEN => {
                self.due = next();
                self.has_token = true;
                if self.due < self.timer.deadline() {
                    self.timer.as_mut().reset(self.due);
                }
            }
            _ => {}
        }
    }

    fn timeout(&self) -> Error {
        let limits = self.limits;
        if self.is_thinking && self.due == self.end_of_thinking {
            // Another attempt would most likely take as long, and be paid for as well.
            let why = format!("the model was still thinking after {:?}", limits.thinking);
            return Error::new(ErrorKind::Timeout, why).with_retryable(false);
        }
        let why = if self.has_token {
            format!("no further token within {:?}", limits.between_tokens)
        } else {
            format!("no first token within {:?}", limits.first_token)
        };
        Error::new(ErrorKind::Timeout, why)
    }
}
