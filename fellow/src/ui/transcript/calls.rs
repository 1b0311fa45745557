//! The calls of a transcript.

use std::time::SystemTime;

use serde_json::Value;

use super::{Change, Transcript};
use crate::{
    event::Event,
    journal::PendingCall,
    ui::message::{CallPart, Part, Speaker, UiMessage},
};

#[derive(Clone, Copy)]
pub(super) struct Place {
    message: usize,
    part: usize,
}

impl Transcript {
    pub(in crate::ui) fn call(&self, id: &str) -> Option<&CallPart> {
        let place = self.calls.get(id)?;
        match &self.messages[place.message].parts[place.part] {
            Part::Call(call) => Some(call),
            _ => None,
        }
    }

    fn add_call(&mut self, id: &str, name: &str, arguments: &Value) -> Option<Change> {
        if self.calls.contains_key(id) {
            return None;
        }
        let call = CallPart {
            id: id.to_owned(),
            name: name.to_owned(),
            input: self.shown.input(name, arguments),
            approval: None,
            result: None,
            is_for_the_page: false,
        };
        self.cut_short = None;
        self.answer();
        self.add_call_to(self.messages.len() - 1, call.clone());
        Some(Change::Added(Part::Call(call)))
    }

    fn add_call_to(&mut self, message: usize, call: CallPart) {
        let parts = &mut self.messages[message].parts;
        let part = parts.len();
        self.calls.insert(call.id.clone(), Place { message, part });
        parts.push(Part::Call(call));
    }

    pub(super) fn about_calls(&mut self, event: &Event) -> Vec<Change> {
        match event {
            Event::Call {
                id,
                name,
                arguments,
                ..
            } => Vec::from_iter(self.add_call(id, name, arguments)),
            Event::Nested { id, event } => self.within_call(id, event),
            event => self.about_call(event),
        }
    }

    /// Of what happens within a call, only a call that waits is shown.
    fn within_call(&mut self, outermost: &str, mut event: &Event) -> Vec<Change> {
        while let Event::Nested { event: inner, .. } = event {
            event = inner;
        }
        let mut changes = Vec::new();
        if let Event::Pending { call, .. } = event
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
            Event::Pending { call, .. } => {
                self.note_deadline(call);
                changes.extend(self.change_call(call.call_id(), |part| part.ask(call, &shown)));
            }
            Event::Decided { decision, .. } => {
                let id = decision.call().call_id();
                changes.extend(self.change_call(id, |part| part.decide(decision, &shown)));
            }
            Event::Result { id, output, .. } => {
                for nested in self.nested.remove(id).unwrap_or_default() {
                    changes.extend(self.change_call(&nested, CallPart::withdraw));
                }
                changes.extend(self.change_call(id, |part| part.finish(output, &shown)));
            }
            _ => {}
        }
        changes
    }

    fn note_deadline(&mut self, call: &PendingCall) {
        let (Some(place), Some(until)) = (self.calls.get(call.call_id()), call.until()) else {
            return;
        };
        let until = until.duration_since(SystemTime::UNIX_EPOCH);
        let milliseconds = until.unwrap_or_default().as_millis();
        let deadlines = &mut self.messages[place.message].metadata.deadlines;
        let id = call.call_id().to_owned();
        deadlines.insert(id, milliseconds.try_into().unwrap_or(u64::MAX));
    }

    /// A call that has its result, or that is not shown, stays as it is.
    pub(super) fn change_call(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut CallPart),
    ) -> Option<Change> {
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
        self.changed.insert(id.to_owned());
        Some(Change::Call { before, after })
    }

    /// Takes in that a rewind has left these messages behind.
    pub(super) fn forget_calls_of(&mut self, left: &[UiMessage]) {
        for message in left {
            for call in message.calls() {
                self.calls.remove(&call.id);
                // A call that is still open waits within one that an earlier prompt has led to.
                let is_an_answer = |message: &UiMessage| message.role == Speaker::Assistant;
                if call.result.is_none()
                    && let Some(index) = self.messages.iter().rposition(is_an_answer)
                {
                    let kept = &mut self.messages[index];
                    let deadline = message.metadata.deadlines.get(&call.id);
                    let deadline = deadline.map(|until| (call.id.clone(), *until));
                    kept.metadata.deadlines.extend(deadline);
                    self.add_call_to(index, call.clone());
                }
            }
        }
    }
}
