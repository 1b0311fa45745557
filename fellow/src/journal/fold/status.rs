//! Whether a conversation has work that is due, or that only the host takes up.

use super::subject::{Detail, Subject};
use crate::{
    error::{Error, ErrorKind},
    journal::{
        entry::{Ending, Entry},
        facts::{Facts, Halt},
        record::Record,
        stop::Stop,
    },
    message::Role,
};

impl Facts {
    /// Takes in an entry that the other facts already follow from.
    pub(super) fn update_status(&mut self, record: &Record, subject: &Subject) {
        if record.agent.is_some() {
            return;
        }
        let is_format_1 = self.version == 1;
        match &record.entry {
            Entry::Prompt { message, run, .. } if run.is_some() || message.role() == Role::User => {
                self.take_up();
            }
            // A person has answered in the model's place.
            Entry::Prompt { message, .. }
                if message.role() == Role::Assistant && self.root.turn().is_none() =>
            {
                self.rest(None);
            }
            Entry::RunResumed { .. } => self.take_up(),
            Entry::RunEnded(ending) => self.end_with(ending),
            Entry::RunFailed { kind, may_pass } => self.fail_with(*kind, *may_pass),
            Entry::CallFinished {
                remarks: Some(remarks),
                ..
            } if remarks.fatal => {
                self.rest(Some(Halt::Frozen));
            }

            // Format 1 does not record the end of a run.
            Entry::Reply(_) if is_format_1 && self.root.turn().is_none() => self.rest(None),
            Entry::GaveUp if is_format_1 => self.rest(Some(Halt::Paused)),
            _ if is_format_1 && matches!(subject.detail.as_deref(), Some(Detail::Pending(_))) => {
                self.rest(None);
            }
            // Before format 3, a resume after an error left no entry of its own.
            Entry::Reply(_) | Entry::CallMade { .. } | Entry::CallStarted { .. }
                if self.version < 3 =>
            {
                self.take_up();
            }

            Entry::Steering { .. } | Entry::Reply(_) | Entry::Notice { .. } => self.make_due(),
            _ if subject.call.is_some() => self.make_due(),
            _ => {}
        }
    }

    fn take_up(&mut self) {
        self.is_unfinished = true;
        self.halt = None;
    }

    pub(super) fn make_due(&mut self) {
        self.is_unfinished = self.halt != Some(Halt::Frozen);
    }

    fn rest(&mut self, halt: Option<Halt>) {
        self.is_unfinished = false;
        if self.halt != Some(Halt::Frozen) {
            self.halt = halt;
        }
    }

    fn end_with(&mut self, ending: &Ending) {
        let has_decided_call = self.calls.background().any(|call| call.pending().is_none());
        let first_open = self.unfinished(&self.root).next();
        let only_waits = first_open
            .is_some_and(|call| self.calls.any_within(call, |call| call.pending().is_some()));
        let was_cut_short = !ending.by_hook
            && matches!(
                ending.stop,
                Stop::Stopped | Stop::Cancelled | Stop::TimeLimit
            );

        let is_at_its_end = only_waits || matches!(ending.stop, Stop::Finished | Stop::Waiting);
        // A run takes the decided calls in the background first. One that is left by a run which was
        // not cut short is therefore one that the agent cannot serve.
        if is_at_its_end && !has_decided_call {
            self.rest(None);
        } else {
            self.rest(Some(Halt::Paused));
        }
        if ending.stop == Stop::Stepped || was_cut_short && has_decided_call {
            self.make_due();
        }
    }

    fn fail_with(&mut self, kind: ErrorKind, may_pass: Option<bool>) {
        let by_kind = || Error::new(kind, "").is_retryable();
        if may_pass.unwrap_or_else(by_kind)
            || matches!(kind, ErrorKind::Store | ErrorKind::Cancelled)
        {
            self.make_due();
        } else if kind == ErrorKind::Command && self.version < 3 {
            self.rest(Some(Halt::Frozen));
        } else {
            self.rest(Some(Halt::Paused));
        }
    }
}
