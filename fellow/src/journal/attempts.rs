//! How often workers have taken a conversation up since it last made progress.

use std::time::Duration;

use super::record::Time;

const LONGEST_BACK_OFF: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Attempts {
    pub(crate) count: u32,
    /// Those of them that recorded no end, as after a panic or the death of their process.
    pub(crate) crashes: u32,
    /// Whether the last one has yet to record its end.
    pub(crate) is_open: bool,
    /// The end of the back-off.
    pub(super) not_before: Time,
}

impl Attempts {
    /// How long to wait if the next attempt crashes. The first crash is seldom the run's own fault.
    pub(crate) fn wait_after_a_crash(&self) -> Duration {
        self.count.checked_sub(1).map_or(Duration::ZERO, back_off)
    }

    /// How long to wait if the run that is under way fails.
    pub(crate) fn wait_after_a_failure(&self) -> Duration {
        back_off(self.count.saturating_sub(1))
    }

    /// It counts as a crash until its end is recorded.
    pub(super) fn begin(&mut self, not_before: Time) {
        self.not_before = not_before;
        self.count = self.count.saturating_add(1);
        self.crashes = self.crashes.saturating_add(1);
        self.is_open = true;
    }

    /// Takes in an error that may pass.
    pub(super) fn fail(&mut self, not_before: Time) {
        if std::mem::take(&mut self.is_open) {
            self.crashes = self.crashes.saturating_sub(1);
        }
        self.not_before = not_before;
    }

    pub(super) fn note_progress(&mut self) {
        *self = Self {
            is_open: self.is_open,
            ..Self::default()
        };
    }
}

/// Runs that failed together must not all come back together.
fn back_off(doublings: u32) -> Duration {
    let wait = Duration::from_secs(2u64.saturating_pow(doublings)).min(LONGEST_BACK_OFF);
    wait.mul_f64(1.0 + fastrand::f64() / 4.0)
}
