//! Whether a conversation has work that is due, or that only the host takes up.

use super::subject::{Detail, Subject};
use crate::{
    error::ErrorKind,
    journal::{
        attempts::Attempts,
        due::passes,
        entry::{DueWork, Ending, Entry, HaltCause, NoticeCause},
        facts::{Facts, Halt},
        node::CallNode,
        record::{Record, Time},
        stop::Stop,
    },
    message::Role,
    output::Failure,
};

impl Facts {
    /// Takes in an entry that the other facts already follow from.
    pub(super) fn update_status(&mut self, record: &Record, subject: &Subject) {
        if record.agent.is_some() {
            return;
        }
        // A policy or a hook makes its calls anew in each attempt, so they are no progress.
        if !subject.call.as_ref().is_some_and(|call| call.is_aside) {
            self.count_attempts(&record.entry);
        }
        if let Some(Detail::Pending(call)) = subject.detail.as_deref()
            && let Some(deadline) = call.deadline()
        {
            // The machine that wrote the last rest may have a clock that is ahead of this one's.
            self.last_rest = self.last_rest.min(deadline.just_before());
            self.deadlines_tried = self.deadlines_tried.min(deadline.just_before());
        }
        let is_format_1 = self.version == 1;
        match (&record.entry, &subject.call) {
            (Entry::Prompt { message, run, .. }, _)
                if run.is_some() || message.role() == Role::User =>
            {
                self.take_up();
            }
            // A person has answered in the model's place.
            (Entry::Prompt { message, .. }, _)
                if message.role() == Role::Assistant && self.root.turn().is_none() =>
            {
                self.rest_but_for_the_background(None);
            }
            (Entry::RunResumed { .. } | Entry::SteeringPrompted, _) => self.take_up(),
            (Entry::Rewound(_), _) => {
                // What was halted is left behind, but for the calls that the next prompt must end.
                if self.calls.background.is_empty() {
                    self.halt = None;
                }
                self.rest_but_for_the_background(self.halt);
            }
            (Entry::RunEnded(ending), _) => self.end_with(ending),
            (
                Entry::RunFailed {
                    kind,
                    may_pass,
                    due,
                    ..
                },
                _,
            ) => {
                self.fail_with(*kind, *may_pass);
                self.leave_due(*due);
            }
            (
                Entry::Halted {
                    cause: HaltCause::Stopped,
                },
                _,
            ) => {
                self.rest_but_for_the_background(Some(Halt::Paused));
            }
            (Entry::Halted { .. }, _) => self.rest(Some(Halt::Frozen)),
            (
                Entry::CallFinished {
                    remarks: Some(remarks),
                    ..
                },
                _,
            ) if remarks.fatal => {
                self.rest(Some(Halt::Frozen));
            }

            // Format 1 does not record the end of a run.
            (Entry::Reply(_), _) if is_format_1 && self.root.turn().is_none() => self.rest(None),
            (Entry::GaveUp, _) if is_format_1 => self.rest(Some(Halt::Paused)),
            _ if is_format_1 && matches!(subject.detail.as_deref(), Some(Detail::Pending(_))) => {
                self.rest(None);
            }
            // Before format 3, a resume after an error left no entry of its own.
            (Entry::Reply(_) | Entry::CallMade { .. } | Entry::CallStarted { .. }, _)
                if self.version < 3 =>
            {
                self.take_up();
            }

            (Entry::Signal { name, .. }, _) => self.wake_waits_for(name),
            (
                Entry::ApprovalGiven { .. }
                | Entry::ApprovalDenied { .. }
                | Entry::ResultSupplied { .. },
                Some(call),
            ) => self.wake(call),
            (
                Entry::Notice {
                    cause: NoticeCause::Reminder,
                    ..
                },
                _,
            ) => self.leave_due(Some(DueWork::All)),
            (
                Entry::Steering { .. }
                | Entry::Reply(_)
                | Entry::Notice { .. }
                | Entry::Attempt { .. },
                _,
            ) => {
                self.make_due();
            }
            (_, Some(call)) => {
                self.unpark(call);
                self.make_due();
            }
            _ => {}
        }
    }

    fn count_attempts(&mut self, entry: &Entry) {
        let time = self.time();
        match entry {
            Entry::Attempt { retry_after } => self.attempts.begin(time.after(*retry_after)),
            Entry::RunFailed {
                kind,
                may_pass,
                retry_after,
                ..
            } if passes(*kind, *may_pass) => {
                self.attempts
                    .fail(time.after(retry_after.unwrap_or_default()));
            }
            Entry::RunEnded(_) | Entry::RunFailed { .. } => self.attempts = Attempts::default(),
            // A call that kills its process ends as unknown, and its model may then try it again.
            Entry::CallFinished {
                failure: Some(Failure::Unknown),
                ..
            } => {}
            Entry::CallFinished { .. }
            | Entry::Prompt { .. }
            | Entry::SteeringPrompted
            | Entry::Halted { .. } => self.attempts.note_progress(),
            _ => {}
        }
    }

    /// The time of the entry that is being taken in.
    fn time(&self) -> Time {
        self.updated_at.unwrap_or_default()
    }

    fn take_up(&mut self) {
        self.halt = None;
        self.make_due();
    }

    fn make_due(&mut self) {
        if self.halt != Some(Halt::Frozen) {
            self.due_since = Some(self.due_since.unwrap_or(self.time()));
        }
    }

    fn leave_due(&mut self, work: Option<DueWork>) {
        if work == Some(DueWork::All) && self.halt == Some(Halt::Paused) {
            self.halt = None;
        }
        if work.is_some() {
            self.make_due();
        }
    }

    /// Takes in that this call has got what it waited for.
    pub(super) fn wake(&mut self, call: &CallNode) {
        self.unpark(call);
        if self.calls.is_in_the_background(call) {
            self.leave_due(Some(DueWork::Background));
        } else {
            self.leave_due(Some(DueWork::All));
        }
    }

    fn wake_waits_for(&mut self, signal: &str) {
        let waits = self.waits_for(signal);
        let over = waits.filter(|call| call.pending().is_some_and(|it| self.has_signal_for(it)));
        for node in over.map(|call| call.node.clone()).collect::<Vec<_>>() {
            self.wake(&node);
        }
    }

    fn unpark(&mut self, call: &CallNode) {
        if let Some(outermost) = self.calls.get_mut(call.outermost().index) {
            outermost.is_parked = false;
        }
    }

    fn rest(&mut self, halt: Option<Halt>) {
        self.due_since = None;
        if self.halt != Some(Halt::Frozen) {
            self.halt = halt;
        }
    }

    fn rest_but_for_the_background(&mut self, halt: Option<Halt>) {
        self.rest(halt);
        if self.has_background_work(self.time()) {
            self.make_due();
        }
    }

    fn end_with(&mut self, ending: &Ending) {
        if !ending.was_cut_short() {
            self.park_what_waits();
        }
        let is_decided = |call| !self.calls.has_pending_within(call);
        let has_decided_call = self.calls.background().any(is_decided);
        let first_open = self.unfinished(&self.root).next();
        let waits = first_open.is_some_and(|call| self.only_waits(call));
        // A run takes the decided calls in the background first. One that is left by a run which was
        // not cut short is therefore one that the agent cannot serve.
        let is_at_its_end = waits || matches!(ending.stop, Stop::Finished | Stop::Waiting);
        let halt = Some(Halt::Paused).filter(|_| !is_at_its_end || has_decided_call);

        if ending.was_cut_short() {
            self.rest_but_for_the_background(halt);
        } else {
            self.rest(halt);
        }
        if ending.stop == Stop::Stepped {
            self.leave_due(Some(DueWork::All));
        }
        self.leave_due(ending.due);
    }

    /// Takes in that a run has gone as far as it could with every call.
    fn park_what_waits(&mut self) {
        self.note_deadlines_tried();
        let outermost = self.calls.background().chain(self.unfinished(&self.root));
        let parked = outermost.filter(|call| self.only_waits(call));
        for index in parked.map(|call| call.node.index).collect::<Vec<_>>() {
            if let Some(call) = self.calls.get_mut(index) {
                call.is_parked = true;
            }
        }
    }

    fn note_deadlines_tried(&mut self) {
        let time = self.time();
        self.deadlines_tried = std::mem::replace(&mut self.last_rest, time);
    }

    fn fail_with(&mut self, kind: ErrorKind, may_pass: Option<bool>) {
        if passes(kind, may_pass) {
            return self.make_due();
        }
        self.note_deadlines_tried();
        if kind == ErrorKind::Command && self.version < 3 {
            self.rest(Some(Halt::Frozen));
        } else {
            self.rest(Some(Halt::Paused));
        }
    }
}
