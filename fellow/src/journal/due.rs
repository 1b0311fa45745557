//! What can go on, and when.

use super::{
    call_state::CallState,
    entry::{DueWork, Entry},
    facts::{Facts, Halt},
    pending::{PendingCall, WaitingFor},
    record::Time,
    stage::Stage,
};
use crate::error::{Error, ErrorKind};

impl Facts {
    /// When a worker should take the conversation up, if ever.
    pub(crate) fn due_at(&self) -> Option<Time> {
        if self.moved.is_some() || self.halt == Some(Halt::Frozen) {
            return None;
        }
        let first_deadline = || {
            let mut deadlines = self.calls.deadlines_after(self.deadlines_tried);
            deadlines.find(|(_, call)| !self.has_signal_for(call))
        };
        let time = self.due_since.or_else(|| Some(first_deadline()?.0))?;
        Some(time.max(self.attempts.not_before))
    }

    /// Whether there is work that waits for nothing but a run.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.due_since.is_some()
    }

    /// The entry with which the run that is under way fails, and leaves this work due. `words` are
    /// those of the error, as they may be stored.
    pub(crate) fn entry_for_failure(
        &self,
        error: &Error,
        words: String,
        due: Option<DueWork>,
    ) -> Entry {
        let may_pass = Some(error.is_retryable());
        let mut retry_after = None;
        if passes(error.kind(), may_pass) {
            retry_after = Some(self.attempts.wait_after_a_failure()).max(error.retry_after());
        }
        Entry::RunFailed {
            kind: error.kind(),
            error: words,
            may_pass,
            retry_after,
            due,
        }
    }

    /// Whether a run should take up this call in the background.
    pub(crate) fn can_go_on(&self, call: &CallState, now: Time) -> bool {
        let is_at_rest = call.pending().is_some() || call.is_parked;
        !is_at_rest || self.has_deadline_passed_within(call, now)
    }

    pub(crate) fn has_background_work(&self, now: Time) -> bool {
        let mut background = self.calls.background();
        background.any(|call| self.can_go_on(call, now))
    }

    /// Whether a worker must leave the conversation halted, and take only its calls in the background.
    pub(crate) fn is_halted_but_for_the_background(&self, now: Time) -> bool {
        let mut in_the_turn = self.unfinished(&self.root);
        self.halt.is_some() && !in_the_turn.any(|call| self.has_deadline_passed_within(call, now))
    }

    /// The first call whose time to be approved has run out.
    pub(crate) fn first_expired(&self, now: Time) -> Option<&PendingCall> {
        let deadlines = self.calls.deadlines_after(Time::default());
        let mut passed = deadlines.take_while(|(deadline, _)| *deadline <= now);
        let (_, expired) = passed.find(|(_, call)| call.waiting_for() == WaitingFor::Approval)?;
        Some(expired)
    }

    /// Whether the signal that this call waits for has come in time.
    pub(crate) fn has_signal_for(&self, call: &PendingCall) -> bool {
        let wait = call.signal().zip(call.deadline());
        wait.is_some_and(|(name, deadline)| self.signals.has_one(name, deadline))
    }

    /// Whether another wait, which has yet to end, was over before this one.
    pub(crate) fn is_beaten_by_another_wait(&self, wait: &PendingCall) -> bool {
        let over_at = |call: &PendingCall| {
            let signalled = call.signal().and_then(|name| self.signals.next_sent(name));
            signalled.into_iter().chain(call.deadline()).min()
        };
        let own = over_at(wait);
        let mut others = self.calls.deadlines_after(Time::default());
        others.any(|(_, other)| over_at(other) < own)
    }

    /// The calls that wait for a signal of this name.
    pub(crate) fn waits_for<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a CallState> {
        let waiting = self.calls.waiting.iter();
        let waiting = waiting.filter_map(|&index| self.calls.open(index));
        waiting.filter(move |call| call.pending().and_then(PendingCall::signal) == Some(name))
    }

    /// Whether a call within this one waits, and the host has given none of them what it needs.
    pub(super) fn only_waits(&self, call: &CallState) -> bool {
        let is_answered = |call: &CallState| match &call.stage {
            Stage::Asked(pending) => self.has_signal_for(pending),
            Stage::Approved(_) | Stage::Denied(_) | Stage::Supplied(_) => true,
            _ => false,
        };
        self.calls.has_pending_within(call) && !self.calls.any_within(call, is_answered)
    }

    fn has_deadline_passed_within(&self, call: &CallState, now: Time) -> bool {
        let has_passed = |call: &CallState| {
            call.pending()
                .is_some_and(|it| it.has_run_out(now) && !self.has_signal_for(it))
        };
        self.calls.has_deadline_between(Time::default(), now)
            && self.calls.any_within(call, has_passed)
    }
}

/// Whether another run may get past this error by itself.
pub(super) fn passes(kind: ErrorKind, may_pass: Option<bool>) -> bool {
    let by_kind = || Error::new(kind, "").is_retryable();
    may_pass.unwrap_or_else(by_kind) || matches!(kind, ErrorKind::Store | ErrorKind::Cancelled)
}
