//! How long this process may count on a lease.

use std::{future::poll_fn, pin::pin, sync::Mutex, task::Poll, time::Duration};

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::sync::lock;

/// Counts from when a statement was sent, so it is over here before it is in the database, whatever
/// the two clocks show. Once it is over, it stays so.
pub(super) struct Term {
    pub(super) length: Duration,
    start: Mutex<Instant>,
    revoked: CancellationToken,
}

impl Term {
    pub(super) fn new(start: Instant, length: Duration) -> Self {
        Self {
            length,
            start: Mutex::new(start),
            revoked: CancellationToken::new(),
        }
    }

    fn end(&self) -> Instant {
        *lock(&self.start) + self.length
    }

    pub(super) fn renewal_due(&self) -> Instant {
        *lock(&self.start) + self.length / 3
    }

    /// Notes that the database extended the lease, by a statement sent at this time.
    pub(super) fn extend(&self, sent: Instant) {
        let mut start = lock(&self.start);
        if start.elapsed() < self.length {
            *start = sent.max(*start);
        }
    }

    /// Notes that the database no longer knows the lease.
    pub(super) fn revoke(&self) {
        self.revoked.cancel();
    }

    pub(super) fn is_over(&self) -> bool {
        self.revoked.is_cancelled() || self.end() <= Instant::now()
    }

    pub(super) async fn over(&self) {
        let mut timer = pin!(sleep_until(self.end()));
        // Each poll reads the clock: a process that was frozen may get an old answer from the
        // database before its timers fire.
        let expired = poll_fn(|context| {
            if self.is_over() {
                return Poll::Ready(());
            }
            timer.as_mut().reset(self.end());
            timer.as_mut().poll(context)
        });
        self.revoked.run_until_cancelled(expired).await;
    }
}
