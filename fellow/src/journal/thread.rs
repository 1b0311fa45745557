//! What one agent has said and been told: the root agent, or a sub-agent in one call.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{
    entry::{NoticeCause, Overrides},
    fold::{Checkpoint, is_users},
    node::CallIndex,
    repeats::Repeats,
    spending::Spending,
    stop::Stop,
    view::View,
};
use crate::{
    client::{Finish, Reply},
    message::{Message, Role},
    output::CommandOutput,
};

#[derive(Default)]
pub(crate) struct Thread {
    pub(crate) view: View,
    pub(crate) phase: Phase,
    pub(crate) last_reply: Option<Reply>,
    /// The text of the replies that the last one goes on from, since they were cut off or paused.
    pub(crate) earlier_pieces: String,
    pub(crate) notes: BTreeMap<String, Arc<Value>>,
    pub(crate) plan: Option<String>,
    /// With that of its sub-agents.
    pub(crate) spending: Spending,
    /// The provider's count of the tokens in the conversation, and the view's size at that count.
    pub(crate) measured: Option<(u64, usize)>,
    pub(crate) faults: Faults,
    /// What the latest run set for itself.
    pub(crate) overrides: Arc<Overrides>,
    /// Whether the run that made those overrides has finished.
    pub(crate) has_finished: bool,
    /// How the latest run ended, and its text, if nothing has happened since.
    pub(crate) ending: Option<(Stop, Option<String>)>,
    pub(crate) unread_steering: Vec<Message>,
    /// Whether the next request already has what the hooks add to it.
    pub(crate) has_additions: bool,
    pub(super) calls_made: usize,
    /// The untold effects that the next request tells of.
    pub(crate) news: Vec<CallIndex>,
    /// One for each of the user's messages in the view.
    pub(crate) checkpoints: Vec<Checkpoint>,
    /// What came during a turn. It enters the view after it, so as to part no call from its result.
    queue: Vec<Queued>,
    plan_is_new: bool,
}

/// What the thread ends with.
#[derive(Default)]
pub(crate) enum Phase {
    #[default]
    Empty,
    /// A prompt or a notice.
    Prompted,
    /// A reply whose calls are not all finished.
    Calling(Turn),
    /// The results of the last reply's calls.
    Called(Turn),
    /// A reply with no call.
    Answered,
}

/// A reply with calls, and their results so far.
pub(crate) struct Turn {
    pub(crate) reply: Message,
    calls: Vec<CallIndex>,
    results: Vec<Option<Message>>,
    /// The first call without a result.
    next: usize,
    /// Whether a call has not simply run as the model made it.
    pub(crate) has_surprise: bool,
}

/// What the model has done wrong since the last prompt, or since a run gave up on it.
#[derive(Default)]
pub(crate) struct Faults {
    /// Where in the history the counting started.
    pub(crate) since: usize,
    pub(crate) unusable_replies: usize,
    pub(crate) rejected_replies: usize,
    pub(crate) repeats: Repeats,
    /// Whether a run has given up, and the model has not replied since.
    pub(crate) gave_up: bool,
}

enum Queued {
    Prompt(Message),
    Notice(Message),
}

impl Turn {
    /// The calls that have no result, in the model's order.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = CallIndex> {
        let rest = self.calls[self.next..]
            .iter()
            .zip(&self.results[self.next..]);
        rest.filter(|(_, result)| result.is_none())
            .map(|(index, _)| *index)
    }

    /// Each call, and its result if it has one.
    pub(crate) fn results(&self) -> impl Iterator<Item = (CallIndex, Option<&Message>)> {
        let calls = self.calls.iter().copied();
        calls.zip(self.results.iter().map(Option::as_ref))
    }
}

impl Thread {
    /// Whether nothing has been said yet.
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self.phase, Phase::Empty)
    }

    pub(crate) fn turn(&self) -> Option<&Turn> {
        match &self.phase {
            Phase::Calling(turn) => Some(turn),
            _ => None,
        }
    }

    /// The messages that wait for the end of the turn, or for the next request.
    pub(super) fn waiting_messages(&self) -> impl Iterator<Item = &Message> {
        let queued = self.queue.iter().map(|queued| match queued {
            Queued::Prompt(message) | Queued::Notice(message) => message,
        });
        queued.chain(&self.unread_steering)
    }

    pub(super) fn prompt(&mut self, message: Message, run: Option<&Overrides>) {
        let starts_afresh = self.has_finished && message.role() == Role::User;
        if run.is_some() || starts_afresh {
            self.overrides = Arc::new(run.cloned().unwrap_or_default());
            self.has_finished = false;
        }
        self.read_steering();
        self.enqueue(Queued::Prompt(message));
    }

    pub(super) fn read_steering(&mut self) {
        for message in std::mem::take(&mut self.unread_steering) {
            if message.role() == Role::Assistant {
                self.enqueue(Queued::Prompt(message));
                continue;
            }
            self.enqueue(Queued::Notice(message));
            self.earlier_pieces.clear();
            self.forget_faults();
        }
    }

    pub(super) fn take_steering_as_prompts(&mut self) {
        for message in std::mem::take(&mut self.unread_steering) {
            self.enqueue(Queued::Prompt(message));
        }
    }

    /// Whether the user has sent a message that the model has yet to read.
    pub(crate) fn has_unread_prompt(&self) -> bool {
        let mut unread = self.unread_steering.iter();
        unread.any(|message| message.role() == Role::User && !message.is_from_fellow())
    }

    pub(super) fn notice(&mut self, cause: NoticeCause, text: &str) {
        match cause {
            NoticeCause::UnusableReply => self.faults.unusable_replies += 1,
            NoticeCause::RejectedReply => self.faults.rejected_replies += 1,
            NoticeCause::RepeatedCalls => self.faults.repeats.warned = true,
            NoticeCause::SettledOutcome | NoticeCause::Reminder => {}
        }
        self.tell(Message::user(text));
    }

    pub(super) fn tell(&mut self, message: Message) {
        self.enqueue(Queued::Notice(message.written_by_fellow()));
    }

    fn enqueue(&mut self, queued: Queued) {
        self.ending = None;
        if self.turn().is_some() {
            return self.queue.push(queued);
        }
        self.phase = Phase::Prompted;
        let (Queued::Prompt(message) | Queued::Notice(message)) = &queued;
        if is_users(message) {
            self.checkpoints.push(Checkpoint::before_next(&self.view));
        }
        match queued {
            Queued::Notice(message) => self.view.push(message),
            Queued::Prompt(message) => {
                self.last_reply = None;
                if message.role() == Role::Assistant {
                    self.phase = Phase::Answered;
                    self.last_reply = Some(Reply::new(message.clone()));
                    self.ending = Some((Stop::Finished, None));
                }
                self.view.push_prompt(message);
                self.earlier_pieces.clear();
                self.has_additions = false;
                self.forget_faults();
            }
        }
    }

    pub(super) fn forget_faults(&mut self) {
        self.faults = Faults {
            since: self.view.history().len(),
            ..Faults::default()
        };
    }

    /// Takes in a reply, whose calls have these indexes.
    pub(super) fn reply(&mut self, reply: &Reply, calls: Vec<CallIndex>) {
        let message = reply.message();
        if reply.usage().input_tokens() > 0 {
            self.measured = Some((reply.usage().input_tokens(), self.view.size()));
        }
        self.earlier_pieces = self.text_so_far();
        self.view.mark_accepted();
        self.last_reply = Some(reply.clone());
        self.ending = None;
        self.has_additions = false;
        self.faults.gave_up = false;
        self.faults.rejected_replies = 0;
        self.calls_made += calls.len();

        if calls.is_empty() {
            self.phase = Phase::Answered;
            // Providers refuse a message with nothing in it.
            let goes_on = reply.finish() == Finish::Paused && message.has_opaque();
            if goes_on || !message.text().trim().is_empty() {
                self.view.push(message.clone());
            }
            return;
        }
        self.faults.unusable_replies = 0;
        self.phase = Phase::Calling(Turn {
            reply: message.clone(),
            results: vec![None; calls.len()],
            calls,
            next: 0,
            has_surprise: false,
        });
    }

    /// The part of an answer that the next reply goes on from.
    pub(crate) fn text_so_far(&self) -> String {
        let Some(reply) = &self.last_reply else {
            return String::new();
        };
        let is_partial = matches!(
            reply.finish(),
            Finish::Length | Finish::WindowFull | Finish::Paused | Finish::Unknown
        );
        if !is_partial || !reply.message().calls().is_empty() {
            return String::new();
        }
        format!("{}{}", self.earlier_pieces, reply.message().text())
    }

    /// Takes in the result of the call at this place in the open turn's reply.
    pub(super) fn take_result(&mut self, place: usize, mut result: Message, is_surprise: bool) {
        let Phase::Calling(turn) = &mut self.phase else {
            return;
        };
        let id = turn.reply.calls()[place].id();
        if result.call_id() != Some(id) {
            result = result.with_call_id(id.to_owned());
        }
        turn.results[place] = Some(result);
        turn.has_surprise |= is_surprise;
        while turn.results.get(turn.next).is_some_and(Option::is_some) {
            turn.next += 1;
        }
        if turn.next == turn.results.len() {
            self.end_turn();
        }
    }

    fn end_turn(&mut self) {
        let Phase::Calling(turn) = std::mem::take(&mut self.phase) else {
            return;
        };
        self.view.push(turn.reply.clone());
        let first_result = self.view.history().len();
        for result in turn.results.iter().flatten() {
            self.view.push(result.clone());
        }
        let results = &self.view.history()[first_result..];
        self.faults.repeats.record(turn.reply.calls(), results);
        self.phase = Phase::Called(turn);
        self.show_new_plan();
        for queued in std::mem::take(&mut self.queue) {
            self.enqueue(queued);
        }
    }

    /// Lets a sub-agent whose call had failed go on. What was left of its turn has not run.
    pub(super) fn take_up_again(&mut self) {
        let results = self.turn().into_iter().flat_map(Turn::results).enumerate();
        let left = results.filter(|(_, (_, result))| result.is_none());
        for place in left.map(|(place, _)| place).collect::<Vec<_>>() {
            let not_run = CommandOutput::error("not run: the agent was cut short before this call");
            self.take_result(place, not_run.into_message(""), true);
        }
        self.ending = None;
        self.forget_faults();
    }

    pub(super) fn set_plan(&mut self, plan: &str) {
        self.plan = Some(plan.to_owned());
        self.plan_is_new = true;
        self.show_new_plan();
    }

    fn show_new_plan(&mut self) {
        if let Some(plan) = &self.plan
            && self.plan_is_new
            && self.turn().is_none()
        {
            self.view.push_plan(plan);
            self.plan_is_new = false;
        }
    }

    pub(super) fn set_note(&mut self, key: &str, value: &Value) {
        if value.is_null() {
            self.notes.remove(key);
        } else {
            self.notes.insert(key.to_owned(), Arc::new(value.clone()));
        }
    }

    /// The note under this key, or else the list of keys.
    pub(crate) fn read_note(&self, key: Option<&str>) -> Arc<Value> {
        match key {
            Some(key) => self.notes.get(key).cloned().unwrap_or_default(),
            None => Arc::new(self.notes.keys().map(String::as_str).collect()),
        }
    }
}
