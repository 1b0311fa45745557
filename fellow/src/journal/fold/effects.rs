//! What the start and the end of a call mean for the account of effects.

use std::{mem::take, sync::Arc};

use super::{fork::OPEN_IN_THE_ORIGINAL, subject::Misplaced};
use crate::{
    journal::{
        account::{Beneath, Doubt, DoubtKind, Found},
        call_state::{CallState, Remains},
        effect::Effect,
        entry::{Promise, Remarks, Start, Succession},
        facts::Facts,
        node::{CallIndex, CallNode},
        record::{Time, tells_of_a_loss},
        stage::{CommandResult, Recorded},
    },
    output::Failure,
};

/// What became of a call's own handler, apart from the calls that it made.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Happened,
    Lost,
    /// The handler's word is that nothing happened.
    Failed,
}

impl Facts {
    /// Takes in what a start does to the doubts about earlier calls.
    pub(super) fn start_after(
        &mut self,
        node: &Arc<CallNode>,
        earlier: &Succession,
        position: usize,
    ) {
        for index in self.indexes_of(&earlier.replaces) {
            self.account.replace(index, node);
        }
        let made_at = self.calls.get(node.index).map_or(0, |call| call.made_at);
        for index in self.indexes_of(&earlier.narrows) {
            self.account.narrow(index, made_at);
        }
        if let Some(index) = earlier
            .continues
            .as_ref()
            .and_then(|id| self.calls.index_of(id))
        {
            self.continue_from(index, node, position);
        }
    }

    /// A start that had no effect has taken no earlier call's place after all.
    pub(super) fn take_back_start(&mut self, index: CallIndex) {
        let Some(call) = self.calls.get_mut(index) else {
            return;
        };
        let earlier = call.start.as_mut().and_then(|start| start.earlier.take());
        call.take_back_start();
        for replaced in self.indexes_of(&earlier.unwrap_or_default().replaces) {
            self.account.reopen(replaced);
        }
    }

    /// Ends an untold doubt, since this agent has replied to the news. It stays while the effect could
    /// yet be repeated by a caller that has not heard, or by a call that was made before the news.
    pub(super) fn note_as_heard(&mut self, index: CallIndex, agent: Option<CallIndex>) {
        let Some(doubt) = self.account.get(index) else {
            return;
        };
        let node = &doubt.effect.node;
        let own = node.agent_above();
        let outermost = node
            .ancestors()
            .last()
            .and_then(|call| self.calls.open(call.index));
        let has_yet_to_hear = own.is_some() && own != agent && outermost.is_some();
        // A resumable handler that has begun may still make the call that repeats it.
        let could_repeat_it = |call: &CallState| {
            let promise = call.start.as_ref().map(|start| start.promise);
            call.made_at > doubt.arose && promise.is_none_or(|it| it == Some(Promise::Resumable))
        };
        let is_still_needed = self
            .calls
            .background()
            .any(|call| self.calls.any_within(call, could_repeat_it));
        if has_yet_to_hear || is_still_needed {
            self.account
                .change(index, |doubt| doubt.heard_by.push(agent));
        } else {
            self.account.end(index);
        }
    }

    pub(super) fn indexes_of(&self, ids: &[String]) -> Vec<CallIndex> {
        ids.iter()
            .filter_map(|id| self.calls.index_of(id))
            .collect()
    }

    /// Hands all that the earlier call had recorded to the call that continues it.
    fn continue_from(&mut self, earlier: CallIndex, node: &Arc<CallNode>, position: usize) {
        let mut left = Remains::default();
        let mut was_lost = false;
        self.account.change(earlier, |doubt| {
            left = take(&mut doubt.remains);
            // It may yet turn out to have had no effect.
            if left.beneath.iter().all(|it| it.happened_at.is_none()) {
                doubt.remains.beneath.clone_from(&left.beneath);
            }
            left.continued.push(doubt.effect.node.clone());
            was_lost = matches!(doubt.kind, DoubtKind::Lost);
        });
        self.account.replace(earlier, node);

        // The handler has acted on the failures before its last effect, so only later ones run again.
        let last_effect = left
            .beneath
            .iter()
            .filter_map(|beneath| beneath.happened_at)
            .max();
        let is_replayed =
            |position: usize, has_failed: bool| !has_failed || Some(position) <= last_effect;
        left.children.retain(|&child| {
            let result = self.calls.get(child).and_then(CallState::result);
            result
                .is_some_and(|result| is_replayed(result.position, result.value.failure.is_some()))
        });
        let answers = &mut left.observations.answers;
        answers.retain(|(_, answer)| is_replayed(answer.position, answer.value.is_err()));
        if let Some(thread) = &mut left.thread {
            thread.take_up_again();
        }
        let news = self.reopen_doubts_within(&left);
        let call = self.calls.get(node.index);
        if call.is_some_and(|call| self.is_in_a_script(call)) {
            self.account.take_along(&left.beneath);
        }

        let Some(call) = self.calls.get_mut(node.index) else {
            return;
        };
        call.children = left.children;
        call.thread = left.thread;
        call.observations = left.observations;
        call.beneath = left.beneath;
        call.continued = left.continued;
        call.edits = left.edits;
        call.started_at = left.started_at;
        call.continued_at = position;
        call.has_lost_pass = was_lost;
        call.news = news;
    }

    /// A doubt beneath the earlier call may have ended without its handler or its sub-agent hearing
    /// of that, and they would then try the effect again. Gives those that have happened.
    fn reopen_doubts_within(&mut self, left: &Remains) -> Vec<CallIndex> {
        let is_within = |node: &Arc<CallNode>| {
            let mut above = node.ancestors();
            above.any(|above| left.continued.iter().any(|call| call.index == above.index))
        };
        let mut untold = Vec::new();
        for beneath in left
            .beneath
            .iter()
            .filter(|beneath| beneath.happened_at.is_none())
        {
            let index = beneath.effect.node.index;
            let Some(doubt) = self.account.get(index) else {
                continue;
            };
            if matches!(doubt.kind, DoubtKind::Void)
                || doubt.successor.as_ref().is_some_and(is_within)
            {
                continue;
            }
            if matches!(doubt.kind, DoubtKind::Untold(_)) {
                untold.push(index);
            }
            self.account.reopen(index);
        }
        untold
    }

    /// Makes an untold effect of a call whose success has not reached its handler.
    pub(super) fn leave_unread(&mut self, id: &str, position: usize) -> Result<(), Misplaced> {
        let call = self
            .calls
            .index_of(id)
            .and_then(|index| self.calls.get(index));
        let succeeded = call.and_then(CallState::successful_effect);
        let (effect, message) = succeeded.ok_or("it names no call that has taken effect")?;
        let node = effect.node.clone();
        if let Some(above) = node
            .above()
            .and_then(|above| self.calls.get_mut(above.index))
        {
            above.news.push(node.index);
        }
        let kind = DoubtKind::Untold(Found::hooked(message));
        self.account
            .add(Doubt::new(Arc::new(effect), kind, position), node.agents());
        Ok(())
    }

    /// Enters a call that has got its result into the account, and tells the call above it. Gives
    /// the untold effects that the result tells of.
    pub(super) fn account_for(
        &mut self,
        call: &mut CallState,
        result: &Recorded<CommandResult>,
        remarks: &Remarks,
        time: Option<Time>,
    ) -> Vec<CallIndex> {
        let mut news = take(&mut call.news);
        news.extend(
            call.thread
                .iter_mut()
                .flat_map(|thread| take(&mut thread.news)),
        );
        let told = self.indexes_of(&remarks.tells);
        if let Some(time) = time.filter(|_| !told.is_empty() && self.is_in_a_script(call)) {
            self.account.keep_for_later_scripts(&told, time);
        }
        news.extend(told);

        let fate = self.fate_of(call, &result.value, remarks);
        let is_partial = fate != Fate::Happened && self.account.has_any(&call.beneath);
        let is_resumable = call
            .start
            .as_ref()
            .is_some_and(|start| start.promise == Some(Promise::Resumable));
        let kind = match fate {
            _ if call.start.is_none() => None,
            Fate::Lost => Some(DoubtKind::Lost),
            Fate::Failed if is_partial => Some(DoubtKind::Partial),
            Fate::Happened if call.in_background => {
                news.push(call.node.index);
                Some(DoubtKind::Untold(Found {
                    whole: remarks.whole.clone(),
                    ..Found::hooked(result.value.message.clone())
                }))
            }
            Fate::Happened | Fate::Failed => None,
        };
        // The effects of a resumable command are those of its calls.
        let counts = kind.is_some() || fate == Fate::Happened && !is_resumable;
        let is_needed = kind.is_some() || call.node.above().is_some();
        let mut effect = None;
        if counts && is_needed {
            effect = call.effect().map(Arc::new);
        }
        if let Some(taken) = remarks
            .takes
            .as_ref()
            .and_then(|id| self.calls.index_of(id))
        {
            effect = self.account.get(taken).map(|doubt| doubt.effect.clone());
            self.give_result_of(taken, call);
        }
        if let (true, Some(time)) = (call.is_a_script() && fate != Fate::Happened, time) {
            self.account
                .leave_to_later_scripts(&call.beneath, result.position, time);
        }
        if let (Some(whole), Some(id)) = (&remarks.whole, call.node.id_in_reply()) {
            let thread = self.thread_mut(call.node.parent.as_deref());
            thread.view.keep(id, whole.clone());
        }

        if let Some(above) = call
            .node
            .above()
            .and_then(|above| self.calls.get_mut(above.index))
        {
            if above.is_a_script() {
                above.finished_children.push((call.node.index, time));
            }
            above.beneath.extend(call.beneath.iter().cloned());
            above.beneath.extend(effect.clone().map(|effect| Beneath {
                effect,
                result: result.value.message.clone(),
                happened_at: Some(result.position).filter(|_| kind.is_none()),
            }));
        }
        if let (Some(effect), Some(kind)) = (effect, kind) {
            let doubt = doubt_about(call, Doubt::new(effect, kind, result.position), time);
            self.account.add(doubt, call.node.agents());
        } else if self.was_refused_as_a_copy(call) {
            self.leave_to_the_original(call, result.position);
        }
        news
    }

    /// Ends the doubt whose result this call has taken.
    fn give_result_of(&mut self, taken: CallIndex, call: &mut CallState) {
        call.has_earlier_result = true;
        let Some(doubt) = self.account.get(taken) else {
            return;
        };
        if self.is_in_a_script(call) {
            let within = doubt.remains.beneath.clone();
            call.beneath.extend(self.account.take_along(&within));
        } else if doubt.script_failed_at.is_some() {
            return self.account.end(taken);
        }
        self.account.replace(taken, &call.node);
    }

    /// Whether a call has not started since it could repeat what the original of this copy does.
    fn was_refused_as_a_copy(&self, call: &CallState) -> bool {
        let mut with_those_above = self.calls.and_those_above(call);
        if call.start.is_some() || !with_those_above.any(|call| call.is_copied) {
            return false;
        }
        let mut decided = self.decisions.iter().map(|decision| decision.call());
        let asked = call
            .pending()
            .or_else(|| decided.rfind(|asked| asked.call_id() == call.node.id));
        !call.has_earlier_result
            && asked.is_some_and(|asked| asked.reason().contains(OPEN_IN_THE_ORIGINAL))
    }

    /// The model reads that the call did not run here, so it may well try it again.
    fn leave_to_the_original(&mut self, call: &CallState, position: usize) {
        let node = call.node.clone();
        let start = Start::default();
        let mut doubt = Doubt::new(Arc::new(Effect { node, start }), DoubtKind::Lost, position);
        doubt.is_elsewhere = true;
        self.account.add(doubt, call.node.agents());
    }

    fn fate_of(&self, call: &CallState, result: &CommandResult, remarks: &Remarks) -> Fate {
        let promise = call.start.as_ref().and_then(|start| start.promise);
        let was_a_plain_error = self.version < 3 && promise != Some(Promise::Resumable);
        match (remarks.took_effect, result.failure) {
            // A success that a hook has withheld looks like a failure, which invites a retry.
            (_, Some(Failure::Unknown)) | (Some(true), Some(_)) => Fate::Lost,
            (None | Some(true), None) => Fate::Happened,
            // It had started in an earlier run, and a policy has kept it from running again.
            (_, Some(Failure::Denied)) if was_a_plain_error => Fate::Lost,
            _ if was_a_plain_error && tells_of_a_loss(&result.message.text()) => Fate::Lost,
            _ => Fate::Failed,
        }
    }
}

/// Completes the doubt about a call that ends at `time`, and moves into it what that call leaves.
fn doubt_about(call: &mut CallState, mut doubt: Doubt, time: Option<Time>) -> Doubt {
    if call.in_background {
        // The model was told not to repeat the call, and may have done so before it could know more.
        doubt.arose_for_equals = call.made_at;
    }
    if matches!(doubt.kind, DoubtKind::Untold(_)) {
        doubt.arose = usize::MAX;
        return doubt;
    }
    let is_new = |beneath: &Beneath| beneath.happened_at > Some(call.continued_at);
    let is_stuck = !call.continued.is_empty() && !call.beneath.iter().any(is_new);
    doubt.continuable_since = match doubt.effect.start.promise {
        _ if is_stuck || call.is_a_script() => None,
        // A service forgets a key some time after it first saw it.
        Some(Promise::Idempotent) => call.started_at,
        Some(Promise::Resumable) => time,
        None => None,
    };
    doubt.remains.beneath = take(&mut call.beneath);
    if doubt.continuable_since.is_some() {
        doubt.remains.children = take(&mut call.children);
        doubt.remains.thread = call.thread.take();
        doubt.remains.observations = take(&mut call.observations);
        doubt.remains.continued = take(&mut call.continued);
        doubt.remains.edits = call.edits.clone();
        doubt.remains.started_at = call.started_at;
    }
    doubt
}
