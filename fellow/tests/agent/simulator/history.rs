//! The calls of a conversation, as its events tell them. The judge reasons from these.

use std::collections::BTreeMap;

use fellow::{CommandOutput, Event};
use serde_json::Value;

use super::{
    handlers::{REPLY_LOST, is_a_refusal},
    order::{SUB_AGENT, job_of},
    scenario::{JobId, Payer},
};

/// A call's id and its job. The id alone can come again after a fork or a power cut.
pub(super) type CallKey = (String, JobId);

#[derive(Default)]
pub(super) struct History {
    pub(super) calls: Vec<PastCall>,
    /// How many events there have been.
    pub(super) position: usize,
    /// The position of each reply, with the id of the sub-agent's call if it is a sub-agent's.
    replies: Vec<(usize, Option<String>)>,
    /// The calls that have started, with the payers as they then were.
    pub(super) starts: BTreeMap<CallKey, Vec<Payer>>,
    /// Whether the calls that the host has settled had happened, and at which position it said so.
    pub(super) settled: BTreeMap<CallKey, (bool, usize)>,
    /// The positions at which the conversation was copied.
    pub(super) copied_at: Vec<usize>,
    /// The position at which a day last passed.
    pub(super) day_passed_at: usize,
    /// The position of the last rewind.
    rewound_at: usize,
}

#[derive(Debug, Clone)]
pub(super) struct PastCall {
    pub(super) id: String,
    pub(super) job: JobId,
    pub(super) name: String,
    /// With an approver's changes.
    pub(super) arguments: Value,
    /// The calls above it, outermost first.
    pub(super) above: Vec<Above>,
    /// The position of the reply that made it, or that made the handler's call above it.
    pub(super) replied_at: usize,
    pub(super) result: Option<(usize, Fate)>,
    pub(super) was_in_background: bool,
    pub(super) was_asked_as_repeat: bool,
    pub(super) was_approved_as_repeat: bool,
    pub(super) was_asked: bool,
    /// Whether it was open in a run that the host dropped.
    pub(super) was_dropped: bool,
    /// Whether it is known only from the part that a fork has left out.
    pub(super) is_left_out: bool,
    had_started_before_the_fork: bool,
    /// Whether a rewind has come since, which may have left it behind, or the news of it.
    is_before_a_rewind: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Above {
    pub(super) id: String,
    pub(super) is_sub_agent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Succeeded,
    /// It failed with its handler's word that the handler itself did nothing.
    Refused,
    /// It failed with its handler's word that the outcome is unknown.
    SaidUnknown,
    Failed,
}

impl History {
    /// Takes in the next event, and gives the index of the call that it is about.
    pub(super) fn add(&mut self, mut event: &Event) -> Option<usize> {
        self.position += 1;
        let mut above = Vec::new();
        while let Event::Nested {
            id, event: inner, ..
        } = event
        {
            let call = self.find(id).map(|index| &self.calls[index]);
            let is_sub_agent = call.is_some_and(|call| call.name == SUB_AGENT);
            let id = id.clone();
            above.push(Above { id, is_sub_agent });
            event = inner;
        }
        match event {
            Event::Replied { .. } => {
                let agent = above.pop().map(|call| call.id);
                self.replies.push((self.position, agent));
                None
            }
            Event::Call {
                id,
                name,
                arguments,
                ..
            } => self.add_call(id, name, arguments, above),
            Event::Pending { call, .. } => self.find(call.call_id()),
            Event::Decided { decision, .. } => {
                let index = self.find(decision.call().call_id())?;
                let call = &mut self.calls[index];
                let is_repeat = decision.call().repeats_unknown_outcome();
                call.was_approved_as_repeat =
                    decision.is_approved() && (is_repeat || call.was_approved_as_repeat);
                call.was_in_background |= decision.call().is_in_background();

                if let Some(edited) = decision.edited_arguments() {
                    call.arguments = edited.clone();
                }
                Some(index)
            }
            Event::Result { id, output, .. } => {
                let index = self.find(id)?;
                self.calls[index].result = Some((self.position, Fate::of(output)));
                Some(index)
            }
            _ => None,
        }
    }

    fn add_call(
        &mut self,
        id: &str,
        name: &str,
        arguments: &Value,
        above: Vec<Above>,
    ) -> Option<usize> {
        let mut call = PastCall {
            id: id.to_owned(),
            job: job_of(arguments)?,
            name: name.to_owned(),
            arguments: arguments.clone(),
            above,
            replied_at: 0,
            result: None,
            was_in_background: false,
            was_asked_as_repeat: false,
            was_approved_as_repeat: false,
            was_asked: false,
            was_dropped: false,
            is_left_out: false,
            had_started_before_the_fork: false,
            is_before_a_rewind: self.position <= self.rewound_at,
        };
        let mut replies = self.replies.iter();
        let reply = replies.rfind(|(_, agent)| agent.as_deref() == call.agent());
        call.replied_at = reply.map_or(0, |(position, _)| *position);
        self.calls.push(call);
        Some(self.calls.len() - 1)
    }

    /// The call with this id.
    pub(super) fn find(&self, id: &str) -> Option<usize> {
        let mut calls = self.calls.iter();
        calls.rposition(|call| call.id == id && !call.is_left_out)
    }

    pub(super) fn has_started(&self, call: &PastCall) -> bool {
        call.had_started_before_the_fork || self.starts.contains_key(&call.key())
    }

    pub(super) fn beneath(&self, call: &PastCall) -> impl Iterator<Item = &PastCall> {
        self.calls.iter().filter(|other| other.is_beneath(&call.id))
    }

    /// Whether a later call with the same arguments has started, and so has ended the doubt about it.
    pub(super) fn has_successor(&self, call: &PastCall) -> bool {
        let later = self.calls.iter().rev();
        let mut later = later.take_while(|other| !std::ptr::eq(*other, call));
        later.any(|other| other.arguments == call.arguments && self.has_started(other))
    }

    pub(super) fn has_root_replied(&self, after: usize, until: usize) -> bool {
        let mut replies = self.replies.iter();
        replies.any(|(position, agent)| agent.is_none() && after < *position && *position <= until)
    }

    /// Prepares for the events to be told again from the start, after a power cut.
    pub(super) fn start_over(&mut self) {
        self.calls.retain(|call| call.is_left_out);
        self.replies.clear();
        self.position = 0;
    }

    pub(super) fn mark_as_dropped(&mut self) {
        for call in &mut self.calls {
            call.was_dropped |= call.result.is_none();
        }
    }

    pub(super) fn mark_as_rewound(&mut self) {
        self.rewound_at = self.position;
        for call in &mut self.calls {
            call.is_before_a_rewind = true;
        }
    }

    /// Like [`Self::start_over`], for a fork. What it leaves out has happened all the same.
    pub(super) fn fork(&mut self) {
        for call in &mut self.calls {
            call.is_left_out = true;
            call.had_started_before_the_fork |= self.starts.contains_key(&call.key());
        }
        self.settled.clear();
        self.start_over();
    }

    /// Once the fork's events have been told, forgets the doubles of the calls that it has kept.
    pub(super) fn drop_doubles(&mut self) {
        let kept = self.calls.iter().filter(|call| !call.is_left_out);
        let kept: Vec<_> = kept.map(|call| (call.key(), call.result)).collect();
        let is_double = |call: &PastCall| kept.contains(&(call.key(), call.result));
        self.calls.retain(|it| !it.is_left_out || !is_double(it));
    }
}

impl PastCall {
    pub(super) fn key(&self) -> CallKey {
        (self.id.clone(), self.job)
    }

    pub(super) fn may_be_left_out(&self) -> bool {
        self.is_left_out || self.is_before_a_rewind
    }

    pub(super) fn fate(&self) -> Option<Fate> {
        self.result.map(|(_, fate)| fate)
    }

    pub(super) fn is_beneath(&self, id: &str) -> bool {
        self.above.iter().any(|call| call.id == id)
    }

    /// The id of the call to the sub-agent in which it was made.
    pub(super) fn agent(&self) -> Option<&str> {
        let call = self.above.iter().rfind(|call| call.is_sub_agent)?;
        Some(&call.id)
    }

    /// The number of sub-agents above it, which tells whose command it calls.
    pub(super) fn depth(&self) -> usize {
        self.above.iter().filter(|call| call.is_sub_agent).count()
    }
}

impl Fate {
    fn of(output: &CommandOutput) -> Self {
        if !output.is_error() {
            return Self::Succeeded;
        }
        let first_line = output.text().lines().next().unwrap_or_default();
        if is_a_refusal(first_line) && !output.is_outcome_unknown() {
            return Self::Refused;
        }
        if first_line.contains(REPLY_LOST) {
            return Self::SaidUnknown;
        }
        Self::Failed
    }
}
