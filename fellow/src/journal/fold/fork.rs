//! The entry with which a copy or a fork begins.

use std::{fmt::Write, sync::Arc};

use super::{call::ask, subject::Misplaced};
use crate::{
    journal::{
        account::{Doubt, DoubtKind, Found},
        call_state::CallState,
        effect::{Effect, LeftOutEffect, LeftOutOutcome},
        entry::{Question, Start},
        facts::Facts,
        kept::Kept,
        node::{CallIndex, CallNode, Caller},
        pending::WaitingFor,
        record::{failure_in_text, tells_of_a_loss},
        spending::Spending,
        stage::Stage,
    },
    message::{Call, Message},
    text::excerpt,
};

pub(crate) const OPEN_IN_THE_ORIGINAL: &str = "This conversation is a copy, and this work was open \
    in the original too, so it may have been done there. Check that before you approve it.";

const MAX_QUOTED: usize = 300;
const MAX_LISTED_EFFECTS: usize = 100;

impl Facts {
    /// Tells the model what happened in the part that a fork or a rewind has left out.
    pub(super) fn warn_of(&mut self, effects: &[LeftOutEffect]) -> Result<(), Misplaced> {
        if effects.is_empty() {
            return Ok(());
        }
        if self.root.turn().is_some() {
            return Err("a call before it has no result");
        }
        let warning = Message::user(describe(effects)).written_by_fellow();
        self.root.view.push_standing(warning);
        Ok(())
    }

    /// Enters an effect of that part into the account.
    pub(super) fn inherit(&mut self, left_out: &LeftOutEffect, position: usize) {
        let effect = &left_out.effect;
        let known = self.calls.index_of(&effect.id);
        let index = known.unwrap_or_else(|| self.calls.reserve(&effect.id));
        let kind = match left_out
            .outcome
            .unwrap_or_else(|| outcome_in_text(effect.result()))
        {
            LeftOutOutcome::Lost => DoubtKind::Lost,
            LeftOutOutcome::Partial => DoubtKind::Partial,
            LeftOutOutcome::Happened => DoubtKind::Untold(Found {
                whole: self.whole_result_of(index, &effect.id),
                ..Found::hooked(Message::result(
                    &effect.id,
                    effect.result().unwrap_or_default(),
                ))
            }),
            LeftOutOutcome::Harmless => return self.account.end(index),
        };
        let call = Call::new(&effect.id, &effect.name, &effect.arguments);
        let node = Arc::new(CallNode::of_code(
            index,
            call,
            Caller::Aside,
            None,
            &self.uid,
        ));
        let start = Start {
            key: Some(effect.key.clone()),
            promise: left_out.promise.map(|(promise, _)| promise),
            repeatable: left_out.repeatable,
            private: left_out.private,
            ..Start::default()
        };
        let mut doubt = Doubt::new(Arc::new(Effect { node, start }), kind, position);
        doubt.continuable_since = left_out.promise.map(|(_, since)| since);
        doubt.remains.started_at = doubt.continuable_since;
        self.account.add(doubt, left_out.agents.clone());
    }

    /// What is kept of a success that was cut for the root agent.
    fn whole_result_of(&self, index: CallIndex, id: &str) -> Option<Kept> {
        match self.account.get(index).map(|doubt| &doubt.kind) {
            None => self.root.view.kept(id).cloned(),
            Some(DoubtKind::Untold(found)) => found.whole.clone(),
            Some(_) => None,
        }
    }

    /// `left_out_cost` is set for a fork, which has no open calls.
    pub(super) fn branch_off(&mut self, left_out_cost: Option<f64>) {
        self.moved = None;
        if let Some(cost) = left_out_cost {
            self.root.spending.known_cost += cost;
            self.spent_since_fork = Some(Spending::default());
        }
        // Before format 3, a copy was the way to move a conversation.
        if self.version < 3 {
            return;
        }
        let open = self.open_calls().into_iter();
        for index in open.map(|call| call.node.index).collect::<Vec<_>>() {
            if let Some(call) = self.calls.get_mut(index) {
                mark_as_copied(call);
                if call.pending().is_some() {
                    self.calls.waiting.insert(index);
                }
            }
        }
    }
}

/// An approval stays with the original, and the copy asks the same question as a repeat.
fn mark_as_copied(call: &mut CallState) {
    call.is_copied = true;
    let shown = match &call.stage {
        Stage::Started(approval) => {
            let edited = approval
                .as_ref()
                .and_then(|approval| approval.arguments.clone());
            call.edited = edited.or(call.edited.take());
            call.stage = Stage::Started(None);
            return;
        }
        stage => stage.shown(),
    };
    let Some(shown) = shown.filter(|shown| shown.waiting_for() == WaitingFor::Approval) else {
        return;
    };
    let mut reason = shown.reason().to_owned();
    if !reason.contains(OPEN_IN_THE_ORIGINAL) {
        reason = format!("{reason}\n{OPEN_IN_THE_ORIGINAL}");
    }
    let question = Question {
        arguments: shown.arguments().to_string(),
        reason,
        repeats_unknown_outcome: true,
        in_background: call.in_background,
        ..Question::default()
    };
    ask(call, &question, WaitingFor::Approval);
}

fn outcome_in_text(result: Option<&str>) -> LeftOutOutcome {
    match result {
        None => LeftOutOutcome::Lost,
        Some(text) if tells_of_a_loss(text) => LeftOutOutcome::Lost,
        Some(text) if failure_in_text(text).is_some() => LeftOutOutcome::Harmless,
        Some(_) => LeftOutOutcome::Happened,
    }
}

fn describe(effects: &[LeftOutEffect]) -> String {
    let mut text = "This conversation was taken back to here. These calls had run after this \
                    point. They have happened and were not undone, so do not make them again \
                    unless you are asked to:"
        .to_owned();
    for LeftOutEffect { effect, .. } in effects.iter().take(MAX_LISTED_EFFECTS) {
        let arguments = excerpt(&effect.arguments, MAX_QUOTED);
        let result = excerpt(effect.result().unwrap_or("(outcome unknown)"), MAX_QUOTED);
        let _ = write!(text, "\n- {} {arguments} gave: {result}", effect.name);
    }
    if let Some(more @ 1..) = effects.len().checked_sub(MAX_LISTED_EFFECTS) {
        let _ = write!(text, "\n- and {more} more");
    }
    text
}
