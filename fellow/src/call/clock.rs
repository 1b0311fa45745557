//! A clock that stands still while a person is being asked.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use crate::sync::lock;

/// How often a deadline is looked at, at most, while the clock stands.
const PAUSED_POLL: Duration = Duration::from_millis(50);

pub(crate) struct Clock(Mutex<Reading>);

struct Reading {
    elapsed: Duration,
    at: Instant,
    pauses: usize,
}

impl Clock {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Reading {
            elapsed: Duration::ZERO,
            at: Instant::now(),
            pauses: 0,
        }))
    }

    fn read(&self, more_pauses: isize) -> (Duration, bool) {
        let mut reading = lock(&self.0);
        let now = Instant::now();
        let since = now - std::mem::replace(&mut reading.at, now);
        if reading.pauses == 0 {
            reading.elapsed += since;
        }
        reading.pauses = reading.pauses.saturating_add_signed(more_pauses);
        (reading.elapsed, reading.pauses > 0)
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.read(0).0
    }

    pub(crate) async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.elapsed().saturating_add(duration))
            .await;
    }

    pub(crate) async fn sleep_until(&self, deadline: Duration) {
        loop {
            match self.read(0) {
                (elapsed, _) if elapsed >= deadline => return,
                (elapsed, true) => tokio::time::sleep(PAUSED_POLL.max(deadline - elapsed)).await,
                (elapsed, false) => tokio::time::sleep(deadline - elapsed).await,
            }
        }
    }

    pub(super) async fn paused<T>(&self, waiting: impl Future<Output = T>) -> T {
        struct Pause<'a>(&'a Clock);
        impl Drop for Pause<'_> {
            fn drop(&mut self) {
                self.0.read(-1);
            }
        }
        self.read(1);
        let _pause = Pause(self);
        waiting.await
    }
}
