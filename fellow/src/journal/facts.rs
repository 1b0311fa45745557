//! What follows from a journal.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, LazyLock},
};

use super::{
    account::{Account, DoubtKind},
    attempts::Attempts,
    briefing::Briefings,
    call_state::CallState,
    calls::Calls,
    decision::DecisionRecord,
    effect::{Effect, SideEffect},
    entry::{Promise, Refusal},
    node::{CallNode, full_id},
    pending::PendingCall,
    record::Time,
    signals::Signals,
    spending::Spending,
    stage::Stage,
    thread::Thread,
};
use crate::message::Message;

/// Providers refuse longer ids.
const MAX_CALL_ID_LENGTH: usize = 64;

/// Stands in for the thread of a sub-agent that has not begun.
static BLANK: LazyLock<Thread> = LazyLock::new(Thread::default);

#[derive(Default)]
pub(crate) struct Facts {
    /// What makes idempotency keys unique. A copy or a fork has its own.
    pub(crate) uid: Arc<str>,
    pub(crate) version: u64,
    pub(crate) root: Thread,
    pub(crate) calls: Calls,
    pub(crate) account: Account,
    pub(crate) briefings: Briefings,
    pub(crate) decisions: Vec<DecisionRecord>,
    /// Outcomes that the host has settled, and that the model has yet to hear of.
    pub(crate) settled: Vec<(Arc<Effect>, Option<Message>)>,
    pub(crate) effects_after_fork: Vec<SideEffect>,
    pub(crate) prompt_keys: HashSet<String>,
    pub(crate) metadata: Arc<BTreeMap<String, String>>,
    pub(crate) signals: Signals,
    /// The items of the inbox that have been taken in, each with why it was refused, if it was.
    pub(crate) items: HashMap<Box<str>, Option<Refusal>>,
    /// Set while there is work that waits for nothing but a run.
    pub(super) due_since: Option<Time>,
    pub(crate) attempts: Attempts,
    /// When a run last went as far as it could, and when the one before it did. A wait whose deadline
    /// is earlier than both is one that the agent cannot serve, and makes nothing due.
    pub(super) last_rest: Time,
    pub(super) deadlines_tried: Time,
    /// Set if work is left that only the host takes up.
    pub(crate) halt: Option<Halt>,
    /// The token of the move, if the conversation goes on elsewhere.
    pub(crate) moved: Option<String>,
    /// For a fork, what has been used since it was made.
    pub(crate) spent_since_fork: Option<Spending>,
    pub(crate) created_at: Option<Time>,
    pub(crate) updated_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Halt {
    /// A run was stopped, or could not go on. Calls in the background still become due, and a
    /// decision in the foreground ends the halt.
    Paused,
    /// After a cancellation, a fatal error or too many attempts. Nothing becomes due but by a new prompt.
    Frozen,
}

impl Facts {
    /// Whether an effect beneath this open call has happened, or may have.
    pub(crate) fn has_effects_beneath(&self, call: &CallState) -> bool {
        self.calls.any_within(call, |within| {
            let promise = within.start.as_ref().map(|start| start.promise);
            let is_an_effect = promise.is_some_and(|promise| promise != Some(Promise::Resumable));
            is_an_effect && within.node.index != call.node.index
                || self.account.has_any(&within.beneath)
        })
    }

    /// What this conversation has used itself, without the origin of a fork.
    pub(crate) fn own_spending(&self) -> &Spending {
        self.spent_since_fork
            .as_ref()
            .unwrap_or(&self.root.spending)
    }

    /// The effects of which nobody knows whether they happened. `open_too` counts those that have
    /// started and cannot run again, which is right unless a run is carrying them out.
    pub(crate) fn unknown_outcomes(&self, open_too: bool) -> Vec<SideEffect> {
        let lost = self.account.open_doubts();
        let lost = lost.filter(|doubt| matches!(doubt.kind, DoubtKind::Lost));
        let mut unknown: Vec<_> = lost.map(|doubt| doubt.effect.to_public()).collect();
        if open_too {
            let mut open = self.open_calls();
            for aside in self.calls.aside() {
                open.push(aside);
                open.extend(self.calls.open_below(aside));
            }
            open.retain(|call| matches!(call.stage, Stage::Started(_)));
            let effects = open.into_iter().filter_map(CallState::effect);
            let plain = effects.filter(|effect| effect.start.promise.is_none());
            unknown.extend(plain.map(|effect| effect.to_public()));
        }
        unknown
    }

    /// The thread of the sub-agent that serves this call, or else the root agent's.
    pub(crate) fn thread(&self, agent: Option<&CallNode>) -> &Thread {
        let Some(agent) = agent else {
            return &self.root;
        };
        let call = self.calls.get(agent.index);
        let thread = call.and_then(|call| call.thread.as_deref());
        thread.unwrap_or(&BLANK)
    }

    /// The calls of this thread's open turn that have no result.
    pub(crate) fn unfinished<'a>(&'a self, of: &'a Thread) -> impl Iterator<Item = &'a CallState> {
        let indexes = of.turn().into_iter().flat_map(|turn| turn.unfinished());
        indexes.filter_map(|index| self.calls.get(index))
    }

    /// Every call without a result: those in the background, and then the others in order.
    pub(crate) fn open_calls(&self) -> Vec<&CallState> {
        let mut open = Vec::new();
        if self.moved.is_some() {
            return open;
        }
        for outer in self.calls.background().chain(self.unfinished(&self.root)) {
            open.push(outer);
            open.extend(self.calls.open_below(outer));
        }
        open
    }

    pub(crate) fn pending(&self) -> Vec<PendingCall> {
        let open = self.open_calls().into_iter();
        let asked = open.filter_map(CallState::pending);
        asked
            .filter(|call| !self.has_signal_for(call))
            .cloned()
            .collect()
    }

    /// The view, and then the turn that is under way, with a stand-in for each missing result.
    pub(crate) fn messages(&self, agent: Option<&CallNode>) -> Vec<Message> {
        let thread = self.thread(agent);
        let mut messages = thread.view.messages().to_vec();
        if let Some(turn) = thread.turn() {
            messages.push(turn.reply.clone());
            for ((index, result), call) in turn.results().zip(turn.reply.calls()) {
                let stand_in = || {
                    let why = "the conversation had not got past this call";
                    Some(self.calls.get(index)?.excuse(why).into_message(call.id()))
                };
                messages.extend(result.cloned().or_else(stand_in));
            }
        }
        messages.extend(thread.waiting_messages().cloned());
        messages
    }

    /// All that has been said, with no stand-ins.
    pub(crate) fn history(&self) -> Vec<Message> {
        let mut history = self.root.view.history().to_vec();
        if let Some(turn) = self.root.turn() {
            history.push(turn.reply.clone());
            history.extend(turn.results().filter_map(|(_, result)| result.cloned()));
        }
        history.extend(self.root.waiting_messages().cloned());
        history
    }

    /// A model's message as it can enter the journal: every call has an id of its own.
    pub(crate) fn admit(&self, agent: Option<&CallNode>, message: Message) -> Message {
        if self.has_fresh_ids(agent, &message) {
            return message.into_assistant();
        }
        let mut taken = HashSet::new();
        let mut claim = |id: &str| self.is_fresh_id(agent, id) && taken.insert(id.to_owned());
        let is_usable: Vec<bool> = message
            .calls()
            .iter()
            .map(|call| claim(call.id()))
            .collect();
        // Nine letters and digits is the one form that every provider takes.
        let numbers = self.thread(agent).calls_made + 1..;
        let mut invented = numbers.map(|number| format!("call{number:05}"));
        let mut calls = Vec::with_capacity(is_usable.len());
        for (call, is_usable) in message.calls().iter().zip(is_usable) {
            let mut call = call.clone();
            if !is_usable {
                call = call.with_id(invented.find(|id| claim(id)).unwrap_or_default());
            }
            calls.push(call);
        }
        message.with_calls(calls).into_assistant()
    }

    /// Whether each call of this reply has an id that is legal, and that no other call has.
    pub(super) fn has_fresh_ids(&self, agent: Option<&CallNode>, reply: &Message) -> bool {
        if let [call] = reply.calls() {
            return self.is_fresh_id(agent, call.id());
        }
        let mut taken = foldhash::HashSet::default();
        let mut ids = reply.calls().iter().map(|call| call.id());
        ids.all(|id| self.is_fresh_id(agent, id) && taken.insert(id))
    }

    fn is_fresh_id(&self, agent: Option<&CallNode>, id: &str) -> bool {
        // A pending call's id may be its call's id, a `~` and a number.
        if id.trim().is_empty()
            || id.len() > MAX_CALL_ID_LENGTH
            || self.version > 2 && id.contains('~')
        {
            return false;
        }
        let call = agent.and_then(|agent| self.calls.get(agent.index));
        // A sub-agent that continues an earlier call still has that call's messages.
        let mut earlier = call.into_iter().flat_map(|call| &call.continued);
        !self.calls.is_used(&full_id(agent, id))
            && !earlier.any(|earlier| self.calls.is_used(&full_id(Some(earlier), id)))
    }
}
