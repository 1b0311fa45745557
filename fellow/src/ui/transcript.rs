//! The UI messages that follow from recorded events. A page's history and its stream are both made
//! from these, so they agree, and nothing that is hidden gets further than this.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{
    message::{
        Approval, CallPart, CallResult, Ending, Metadata, Part, Speaker, UiMessage, approval_id,
    },
    shown::Shown,
};
use crate::{
    event::Event,
    journal::{DecisionRecord, PendingCall, WaitingFor},
    message::{Message, Role},
    output::CommandOutput,
};

pub(super) struct Transcript {
    shown: Arc<Shown>,
    pub(super) messages: Vec<UiMessage>,
    calls: HashMap<String, Place>,
    /// For each call of the model's, the nested calls below it that are shown since they waited.
    nested: HashMap<String, Vec<String>>,
    /// Steering that came while a reply was being written, and so belongs after that reply.
    held_steering: Vec<Part>,
    steering_count: usize,
    /// Whether the last message is the agent's own, to which its next reply adds.
    is_answering: bool,
}

#[derive(Clone, Copy)]
struct Place {
    message: usize,
    part: usize,
}

/// What an event did to the transcript.
pub(super) enum Change {
    /// The last message has a new part at its end.
    Added(Part),
    Call {
        before: CallPart,
        after: Box<CallPart>,
    },
}

impl Transcript {
    pub(super) fn of(shown: Arc<Shown>, events: &[Event]) -> Self {
        let mut transcript = Self {
            shown,
            messages: Vec::new(),
            calls: HashMap::new(),
            nested: HashMap::new(),
            held_steering: Vec::new(),
            steering_count: 0,
            is_answering: false,
        };
        for event in events {
            transcript.apply(event);
        }
        transcript
    }

    pub(super) fn into_messages(mut self) -> Vec<UiMessage> {
        self.release_steering();
        self.messages
    }

    pub(super) fn apply(&mut self, event: &Event) -> Vec<Change> {
        match event {
            Event::Prompt {
                message,
                steering: true,
            } => self.steer(message),
            Event::Prompt { message, .. } => self.prompt(message),
            Event::Replied { text, .. } => self.reply(text),
            Event::Call {
                id,
                name,
                arguments,
            } => Vec::from_iter(self.add_call(id, name, arguments)),
            Event::End { outcome } => self.end(Ending::Stopped(outcome.stop())),
            Event::Failed { .. } => self.end(Ending::Failed),
            Event::Nested { id, event } => self.within_call(id, event),
            event => self.about_call(event),
        }
    }

    /// The agent's message for the last prompt, which is begun if need be.
    pub(super) fn answer(&mut self) -> &mut UiMessage {
        if !self.is_answering {
            self.add_message(Speaker::Assistant, Vec::new());
            self.is_answering = true;
        }
        let last = self.messages.len() - 1;
        &mut self.messages[last]
    }

    pub(super) fn call(&self, id: &str) -> Option<&CallPart> {
        let place = self.calls.get(id)?;
        match &self.messages[place.message].parts[place.part] {
            Part::Call(call) => Some(call),
            _ => None,
        }
    }

    pub(super) fn end(&mut self, stop: Ending) -> Vec<Change> {
        self.answer().metadata = Some(Metadata { stop });
        self.release_steering()
    }

    fn add_message(&mut self, role: Speaker, parts: Vec<Part>) {
        self.messages.push(UiMessage {
            id: format!("message-{}", self.messages.len()),
            role,
            metadata: None,
            parts,
        });
    }

    fn add_part(&mut self, part: Part) -> Change {
        self.answer().parts.push(part.clone());
        Change::Added(part)
    }

    fn prompt(&mut self, message: &Message) -> Vec<Change> {
        let role = match message.role() {
            Role::User => Speaker::User,
            Role::Assistant => Speaker::Assistant,
            _ => return Vec::new(),
        };
        let changes = self.release_steering();
        self.add_message(role, Part::all_of(message));
        self.is_answering = false;
        changes
    }

    fn steer(&mut self, message: &Message) -> Vec<Change> {
        if message.role() != Role::User {
            return Vec::new();
        }
        self.steering_count += 1;
        self.held_steering.push(Part::SteeringMessage {
            id: format!("steering-{}", self.steering_count),
            parts: Part::all_of(message),
        });
        let mut step = self
            .answer()
            .parts
            .iter()
            .rev()
            .take_while(|part| **part != Part::StepStart);
        let is_at_work = |call: &CallPart| {
            let is_asked = matches!(call.approval, Some(Approval { approved: None, .. }));
            call.result.is_none() && !is_asked
        };
        if step.any(|part| matches!(part, Part::Call(call) if is_at_work(call))) {
            return self.release_steering();
        }
        Vec::new()
    }

    fn release_steering(&mut self) -> Vec<Change> {
        let held = std::mem::take(&mut self.held_steering);
        held.into_iter().map(|part| self.add_part(part)).collect()
    }

    fn reply(&mut self, text: &str) -> Vec<Change> {
        self.answer().metadata = None;
        let mut changes = vec![self.add_part(Part::StepStart)];
        if !text.is_empty() {
            let text = text.to_owned();
            changes.push(self.add_part(Part::Text { text }));
        }
        changes.extend(self.release_steering());
        changes
    }

    fn add_call(&mut self, id: &str, name: &str, arguments: &Value) -> Option<Change> {
        if self.calls.contains_key(id) {
            return None;
        }
        let part = self.answer().parts.len();
        let message = self.messages.len() - 1;
        self.calls.insert(id.to_owned(), Place { message, part });
        Some(self.add_part(Part::Call(CallPart {
            id: id.to_owned(),
            name: name.to_owned(),
            input: self.shown.input(name, arguments),
            approval: None,
            result: None,
        })))
    }

    /// Of what happens within a call, only a call that waits for somebody is shown.
    fn within_call(&mut self, outermost: &str, mut event: &Event) -> Vec<Change> {
        while let Event::Nested { event: inner, .. } = event {
            event = inner;
        }
        let mut changes = Vec::new();
        if let Event::Pending { call } = event
            && let Some(added) = self.add_call(call.call_id(), call.name(), call.arguments())
        {
            let nested = self.nested.entry(outermost.to_owned()).or_default();
            nested.push(call.call_id().to_owned());
            changes.push(added);
        }
        changes.extend(self.about_call(event));
        changes
    }

    fn about_call(&mut self, event: &Event) -> Vec<Change> {
        let shown = self.shown.clone();
        let mut changes = Vec::new();
        match event {
            Event::Pending { call } => {
                changes.extend(self.change_call(call.call_id(), |part| ask(part, call, &shown)));
            }
            Event::Decided { decision } => {
                let id = decision.call().call_id();
                changes.extend(self.change_call(id, |part| decide(part, decision, &shown)));
            }
            Event::Result { id, output, .. } => {
                for nested in self.nested.remove(id).unwrap_or_default() {
                    changes.extend(self.change_call(&nested, withdraw));
                }
                changes.extend(self.change_call(id, |part| finish(part, output, &shown)));
            }
            _ => {}
        }
        changes
    }

    /// A call that has its result, or that is not shown, stays as it is.
    fn change_call(&mut self, id: &str, change: impl FnOnce(&mut CallPart)) -> Option<Change> {
        let place = *self.calls.get(id)?;
        let Part::Call(call) = &mut self.messages[place.message].parts[place.part] else {
            return None;
        };
        if call.result.is_some() {
            return None;
        }
        let before = call.clone();
        change(call);
        let after = Box::new(call.clone());
        Some(Change::Call { before, after })
    }
}

fn ask(part: &mut CallPart, call: &PendingCall, shown: &Shown) {
    part.input = shown.input(&part.name, call.arguments());
    part.approval = match call.waiting_for() {
        WaitingFor::Approval => Some(Approval {
            id: approval_id(call),
            request_reason: shown.question(call),
            is_automatic: false,
            approved: None,
        }),
        _ => part.approval.take(),
    };
}

fn decide(part: &mut CallPart, decision: &DecisionRecord, shown: &Shown) {
    if let Some(arguments) = decision.edited_arguments() {
        part.input = shown.input(&part.name, arguments);
    }
    if let Some(approval) = &mut part.approval {
        approval.approved = Some(decision.is_approved());
    }
}

fn finish(part: &mut CallPart, output: &CommandOutput, shown: &Shown) {
    if output.is_denied() || lacks_its_approval(part) {
        part.deny();
    } else if output.is_error() {
        part.result = Some(CallResult::Failed);
    } else {
        part.result = Some(CallResult::Output(shown.output(&part.name, output)));
    }
}

/// Ends a nested call whose parent has ended.
fn withdraw(part: &mut CallPart) {
    if lacks_its_approval(part) {
        part.deny();
    } else {
        part.result = Some(CallResult::Failed);
    }
}

fn lacks_its_approval(part: &CallPart) -> bool {
    let approval = part.approval.as_ref();
    approval.is_some_and(|approval| approval.approved != Some(true))
}
