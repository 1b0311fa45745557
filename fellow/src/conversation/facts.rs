//! What follows from a journal, kept up to date one entry at a time.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::{
    Entry, NoticeCause, PendingCall, WaitingFor,
    repeats::Repeats,
    turn::{Progress, Turn, Wait},
    view::View,
};
use crate::{
    client::{Reply, Usage},
    message::{Call, Message, Role},
};

/// Providers refuse longer ids.
const MAX_CALL_ID_LENGTH: usize = 64;

/// An entry that cannot follow those before it.
pub(super) type Misplaced = &'static str;

#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) uid: String,
    pub(crate) view: View,
    pub(crate) phase: Phase,
    pub(crate) last_reply: Option<Reply>,
    pub(crate) notes: BTreeMap<String, Value>,
    pub(crate) plan: Option<String>,
    pub(crate) usage: Usage,
    /// The provider's count of the tokens in the conversation, and the view's size at that count.
    pub(crate) measured: Option<(u64, usize)>,
    pub(crate) faults: Faults,
    pub(super) prompt_keys: HashSet<String>,
    call_ids: HashSet<String>,
    /// A plan set during a turn enters the view after it, so that it parts no call from its result.
    plan_is_new: bool,
}

/// What the conversation ends with.
#[derive(Default)]
pub(crate) enum Phase {
    #[default]
    Empty,
    /// A prompt or a notice.
    Prompted,
    /// A reply whose calls are not all finished.
    Calling(Turn),
    /// The results of the last reply's calls.
    Called,
    /// A reply with no call.
    Answered,
}

/// What the model has done wrong since the last prompt, or since a run gave up on it.
#[derive(Default)]
pub(crate) struct Faults {
    /// Where in the history the counting started.
    pub(crate) since: usize,
    pub(crate) unusable_replies: usize,
    pub(crate) repeats: Repeats,
    /// Whether a run has given up, and the model has not replied since.
    pub(crate) gave_up: bool,
}

impl Facts {
    pub(super) fn apply(&mut self, entry: &Entry) -> Result<(), Misplaced> {
        if self.uid.is_empty() != matches!(entry, Entry::Conversation { .. }) {
            return Err("a conversation has one header, as its first entry");
        }
        let needs_results = matches!(
            entry,
            Entry::Prompt { .. } | Entry::Reply(_) | Entry::Notice { .. } | Entry::Summary { .. }
        );
        if needs_results && self.turn().is_some() {
            return Err("a call before it has no result");
        }
        match entry {
            Entry::Conversation { uid, .. } if uid.is_empty() => return Err("its uid is empty"),
            Entry::Conversation { uid, .. } => self.uid.clone_from(uid),
            Entry::Prompt { message, key } => self.prompt(message, key.as_ref())?,
            Entry::Reply(reply) => self.reply(reply)?,
            Entry::Notice { cause, text } => self.notice(*cause, text),
            Entry::CallStarted { id } => self.call(id)?.1.started = true,
            Entry::CallFinished { message } => self.finish_call(message)?,
            Entry::ApprovalAsked {
                id,
                arguments,
                reason,
            } => {
                self.ask(id, arguments, reason, WaitingFor::Approval)?;
            }
            Entry::ResultAsked { id, arguments } => {
                self.ask(id, arguments, "", WaitingFor::Result)?
            }
            Entry::ApprovalGiven { id } => {
                let progress = self.call(id)?.1;
                let asked = progress
                    .awaiting(WaitingFor::Approval)
                    .ok_or("nobody asked for it")?;
                progress.wait = Some(Wait::Approved {
                    arguments: asked.arguments().clone(),
                });
            }
            Entry::ApprovalDenied { id, reason } => {
                self.call(id)?.1.wait = Some(Wait::Denied {
                    reason: reason.clone(),
                });
            }
            Entry::ResultSupplied { message } => {
                self.call_of(message)?.wait = Some(Wait::Supplied(message.clone()));
            }
            Entry::Plan { text } => {
                (self.plan, self.plan_is_new) = (Some(text.clone()), true);
                self.show_new_plan();
            }
            Entry::Note {
                key,
                value: Value::Null,
            } => drop(self.notes.remove(key)),
            Entry::Note { key, value } => drop(self.notes.insert(key.clone(), value.clone())),
            Entry::Summary { text, first_kept } => {
                self.view
                    .summarize(text, *first_kept)
                    .ok_or("it does not end between two turns")?;
                self.measured = None;
            }
            Entry::Usage { usage } => self.usage += *usage,
            Entry::GaveUp => {
                self.faults = Faults {
                    gave_up: true,
                    ..self.no_faults()
                }
            }
        }
        Ok(())
    }

    fn no_faults(&self) -> Faults {
        Faults {
            since: self.view.history().len(),
            ..Faults::default()
        }
    }

    fn prompt(&mut self, message: &Message, key: Option<&String>) -> Result<(), Misplaced> {
        if !is_prompt(message) {
            return Err("a prompt is a user or system message without calls");
        }
        self.view.push_prompt(message.clone());
        self.prompt_keys.extend(key.cloned());
        (self.phase, self.last_reply, self.faults) = (Phase::Prompted, None, self.no_faults());
        Ok(())
    }

    fn reply(&mut self, reply: &Reply) -> Result<(), Misplaced> {
        let message = reply.message();
        if message.role() != Role::Assistant {
            return Err("a reply is an assistant message");
        }
        if !message.calls().iter().all(|call| is_legal_id(call.id())) {
            return Err("a call's id is blank or too long");
        }
        if !message
            .calls()
            .iter()
            .all(|call| self.call_ids.insert(call.id().to_owned()))
        {
            return Err("a call's id is used twice");
        }
        self.usage += reply.usage();
        if reply.usage().input_tokens() > 0 {
            self.measured = Some((reply.usage().input_tokens(), self.view.size()));
        }
        (self.last_reply, self.faults.gave_up) = (Some(reply.clone()), false);
        if message.calls().is_empty() {
            self.phase = Phase::Answered;
            // Providers refuse a message with nothing in it.
            if !message.text().trim().is_empty() {
                self.view.push(message.clone());
            }
        } else {
            (self.phase, self.faults.unusable_replies) =
                (Phase::Calling(Turn::new(reply.clone())), 0);
        }
        Ok(())
    }

    fn notice(&mut self, cause: NoticeCause, text: &str) {
        match cause {
            NoticeCause::UnusableReply => self.faults.unusable_replies += 1,
            NoticeCause::RepeatedCalls => self.faults.repeats.warned = true,
        }
        self.view.push(Message::user(text));
        self.phase = Phase::Prompted;
    }

    fn ask(
        &mut self,
        id: &str,
        arguments: &Value,
        reason: &str,
        waiting_for: WaitingFor,
    ) -> Result<(), Misplaced> {
        let (call, progress) = self.call(id)?;
        progress.wait = Some(Wait::Asked(PendingCall {
            id: id.to_owned(),
            name: call.name().to_owned(),
            arguments: Box::new(arguments.clone()),
            reason: reason.to_owned(),
            waiting_for,
        }));
        Ok(())
    }

    fn finish_call(&mut self, result: &Message) -> Result<(), Misplaced> {
        self.call_of(result)?.result = Some(result.clone());
        if let Phase::Calling(turn) = &mut self.phase
            && turn.advance()
        {
            let (message, results): (_, Vec<_>) =
                (turn.reply.message(), turn.results("").collect());
            self.faults.repeats.record(message.calls(), &results);
            self.view.push(message.clone());
            results
                .into_iter()
                .for_each(|result| self.view.push(result));
            self.phase = Phase::Called;
            self.show_new_plan();
        }
        Ok(())
    }

    fn show_new_plan(&mut self) {
        if let (Some(plan), true, None) = (&self.plan, self.plan_is_new, self.turn()) {
            self.view.push_plan(plan);
            self.plan_is_new = false;
        }
    }

    fn call(&mut self, id: &str) -> Result<(&Call, &mut Progress), Misplaced> {
        let turn = if let Phase::Calling(turn) = &mut self.phase {
            Some(turn)
        } else {
            None
        };
        turn.and_then(|turn| turn.unfinished_mut(id))
            .ok_or("it names no unfinished call")
    }

    fn call_of(&mut self, result: &Message) -> Result<&mut Progress, Misplaced> {
        let id = result
            .call_id()
            .filter(|_| result.role() == Role::Tool && result.calls().is_empty());
        Ok(self
            .call(id.ok_or("a result is a tool message with its call's id and no calls")?)?
            .1)
    }

    pub(crate) fn turn(&self) -> Option<&Turn> {
        if let Phase::Calling(turn) = &self.phase {
            Some(turn)
        } else {
            None
        }
    }

    pub(crate) fn pending(&self) -> Vec<PendingCall> {
        self.turn()
            .into_iter()
            .flat_map(Turn::pending)
            .cloned()
            .collect()
    }

    /// The view, and then the turn that is under way, with a stand-in for each missing result.
    pub(super) fn messages(&self) -> Vec<Message> {
        let mut messages = self.view.messages().to_vec();
        if let Some(turn) = self.turn() {
            messages.push(turn.reply.message().clone());
            messages.extend(turn.results("the conversation had not got past this call"));
        }
        messages
    }

    /// All that has been said, with no stand-ins.
    pub(super) fn history(&self) -> Vec<Message> {
        let open = self.turn().into_iter().flat_map(Turn::recorded);
        self.view.history().iter().chain(open).cloned().collect()
    }

    /// The entries that give every unfinished call a result, so that a new turn can start.
    pub(super) fn close_turn(&self, why: &str) -> Vec<Entry> {
        let unfinished = self.turn().into_iter().flat_map(Turn::unfinished);
        let results = unfinished.map(|(_, call, progress)| progress.result_or_excuse(call, why));
        results
            .map(|message| Entry::CallFinished { message })
            .collect()
    }

    /// The model's message as it can enter the journal: every call has an id of its own.
    pub(crate) fn admit(&self, message: Message) -> Message {
        let mut fresh = HashSet::new();
        let mut is_usable = |id: &str| {
            is_legal_id(id) && !self.call_ids.contains(id) && fresh.insert(id.to_owned())
        };
        let usable: Vec<bool> = message
            .calls()
            .iter()
            .map(|call| is_usable(call.id()))
            .collect();
        if usable.iter().all(|&usable| usable) {
            return message.into_assistant();
        }
        // Nine letters and digits is the one form that every provider takes.
        let mut invented = (self.call_ids.len() + 1..).map(|number| format!("call{number:05}"));
        let calls = message
            .calls()
            .iter()
            .zip(usable)
            .map(|(call, usable)| match usable {
                true => call.clone(),
                false => call
                    .clone()
                    .with_id(invented.find(|id| is_usable(id)).unwrap_or_default()),
            });
        let calls = calls.collect();
        message.with_calls(calls).into_assistant()
    }
}

fn is_legal_id(id: &str) -> bool {
    !id.trim().is_empty() && id.len() <= MAX_CALL_ID_LENGTH
}

pub(super) fn is_prompt(message: &Message) -> bool {
    matches!(message.role(), Role::User | Role::System) && message.calls().is_empty()
}
