//! Compares the effects of a rehearsed turn with the recorded ones.

use super::{Matcher, State};
use crate::{
    sync::lock,
    testing::rehearsal::{commands::Reading, recording::RecordedCall, turn::EffectChange},
};

/// How a rehearsed turn's calls compare with the recorded ones.
pub(in crate::testing::rehearsal) struct Comparison {
    pub(in crate::testing::rehearsal) changes: Vec<EffectChange>,
    /// The recorded effects that the turn might still have made, had it gone on.
    pub(in crate::testing::rehearsal) unreached_effects: usize,
    pub(in crate::testing::rehearsal) unrecorded_reads: usize,
}

impl Matcher {
    /// The turn's recorded effects that no call has matched.
    fn missing<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a RecordedCall> {
        let calls = self.recording.calls.values().enumerate();
        let untaken =
            calls.filter(|(index, _)| self.is_in_the_turn(*index) && !state.taken.contains(index));
        untaken
            .map(|(_, call)| call)
            .filter(|call| self.is_an_effect(call))
    }

    pub(in crate::testing::rehearsal) fn has_matched_every_effect(&self) -> bool {
        self.missing(&lock(&self.state)).next().is_none()
    }

    /// `is_whole` says whether the model went as far as it wanted to.
    pub(in crate::testing::rehearsal) fn compare(&self, is_whole: bool) -> Comparison {
        let state = lock(&self.state);
        let mut missing: Vec<_> = self.missing(&state).map(|call| self.read(call)).collect();

        let mut changes = Vec::new();
        for new in state.unmatched.values() {
            let likenesses = missing
                .iter()
                .map(|old| self.commands.likeness(old, new))
                .enumerate();
            // Of those that are as alike, this gives the first.
            let nearest = likenesses
                .rev()
                .filter(|(_, likeness)| likeness.is_some())
                .max_by_key(|(_, likeness)| *likeness);
            let Reading { name, arguments } = new.clone();
            changes.push(match nearest {
                Some((place, _)) => EffectChange::Changed {
                    name,
                    recorded: missing.remove(place).arguments,
                    rehearsed: arguments,
                },
                None => EffectChange::Added { name, arguments },
            });
        }
        if is_whole {
            let dropped = missing.drain(..);
            changes.extend(
                dropped
                    .map(|Reading { name, arguments }| EffectChange::Dropped { name, arguments }),
            );
        }
        Comparison {
            changes,
            unreached_effects: missing.len(),
            unrecorded_reads: state.unrecorded_reads,
        }
    }

    fn is_an_effect(&self, call: &RecordedCall) -> bool {
        if !call.is_within_reach || call.makes_calls || call.node.is_aside {
            return false;
        }
        let has_succeeded = call
            .result
            .as_ref()
            .is_some_and(|result| !result.output.is_error());
        call.has_started
            || call.may_hide_an_effect
                && has_succeeded
                && self.commands.has_effects(call.node.call().intended_name())
    }
}
