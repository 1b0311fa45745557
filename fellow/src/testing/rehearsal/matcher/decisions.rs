//! Answers the questions of a rehearsed turn.

use super::{Matcher, State};
use crate::{
    command::policy::Approval,
    journal::{DecisionRecord, PendingCall},
    sync::lock,
    testing::rehearsal::commands::{Commands, Key},
};

impl Matcher {
    /// The recorded decision, if this turn had one about an equal call.
    pub(in crate::testing::rehearsal) fn decide(&self, call: &PendingCall) -> Approval {
        let state = &mut *lock(&self.state);
        if state.deferred.contains(call.id()) {
            return Approval::Later;
        }
        let decision = self.decision_about(call, state);
        if decision.is_none() {
            state.deferred.insert(call.id().to_owned());
        }
        decision.unwrap_or(Approval::Later)
    }

    fn decision_about(&self, call: &PendingCall, state: &mut State) -> Option<Approval> {
        let inherited = self.inherited(call.call_id());
        let asked = self.questions.get(&key_of_question(call, &self.commands));
        let equal = asked.into_iter().flatten().find(|&&(index, place)| {
            let is_the_same = match inherited {
                Some(own) => {
                    own == index
                        && self.call(index).questions[place].call.revision() >= call.revision()
                }
                None => self.is_in_the_turn(index) && self.call(index).is_within_reach,
            };
            is_the_same && !state.answered.contains(&(index, place))
        });
        if let Some(&(index, place)) = equal {
            state.answered.insert((index, place));
            let question = &self.call(index).questions[place];
            let was_followed = question
                .followed_at
                .is_some_and(|at| at <= self.turn().last_of_a_run);
            if !was_followed {
                state.taken.insert(index);
            }
            return question
                .decision
                .as_ref()
                .filter(|_| was_followed)
                .map(approval_of);
        }
        if inherited.is_some() {
            return None;
        }

        // The question is new. That changes no effect, and the report counts the questions.
        let reading = self
            .commands
            .read(call.name(), &call.arguments().to_string());
        if !self.commands.has_effects(call.name())
            || [false, true]
                .iter()
                .any(|is_aside| self.equal_effect(&reading, *is_aside, state).is_some())
        {
            return Some(Approval::Approve);
        }
        // In the recording, `reconcile` may have found that the call was not needed.
        let mut unneeded = self
            .equals_of(&reading)
            .filter(|&index| !self.call(index).has_started);
        if call.repeats_unknown_outcome()
            && let Some(result) = unneeded.find_map(|index| self.call(index).result.as_ref())
        {
            return Some(Approval::deny(result.output.text()));
        }
        self.note_as_new(call.call_id(), reading, state);
        state.has_ended |= !call.is_in_background();
        None
    }
}

/// A live model never words a sub-agent's task or a script as it did before.
pub(super) fn key_of_question(call: &PendingCall, commands: &Commands) -> Key {
    let is_reworded = commands
        .get(call.name())
        .is_some_and(|command| !command.has_hosts_handler());
    let arguments = if is_reworded {
        String::new()
    } else {
        call.arguments().to_string()
    };
    commands.read(call.name(), &arguments).key()
}

fn approval_of(decision: &DecisionRecord) -> Approval {
    let approval = match (decision.denial_reason(), decision.edited_arguments()) {
        (Some(reason), _) => Approval::deny(reason),
        (None, Some(edited)) => Approval::with_arguments(edited),
        (None, None) => Approval::Approve,
    };
    match decision.by() {
        Some(by) => approval.by(by),
        None => approval,
    }
}
