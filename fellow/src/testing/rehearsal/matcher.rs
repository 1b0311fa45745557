//! Gives the calls and the questions of one rehearsed turn what their recorded equals got.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use futures_util::future::BoxFuture;
use indexmap::IndexMap;

use super::{
    commands::{Commands, Key, Reading},
    recording::{RecordedCall, RecordedResult, Recording, Turn},
    turn::EffectChange,
};
use crate::{
    call::StandIn,
    command::policy::{Approval, Invocation},
    journal::{CallNode, DecisionRecord, PendingCall},
    output::CommandOutput,
    sync::lock,
};

const NOT_RECORDED: &str = "this call has no result here. Go on without it, or try another call.";

/// A recorded call is named by its place among the recording's calls.
pub(super) struct Matcher {
    recording: Arc<Recording>,
    turn: usize,
    commands: Commands,
    live_reads: BTreeSet<String>,
    /// The recorded calls that a rehearsal could make.
    equals: HashMap<Key, Vec<usize>>,
    /// The recorded questions about such calls, each as its call and its place among that call's.
    questions: HashMap<Key, Vec<(usize, usize)>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The recorded equal of each call, by the call's id.
    matches: HashMap<String, usize>,
    taken: HashSet<usize>,
    answered: HashSet<(usize, usize)>,
    /// The ids of the pending calls that stay so.
    deferred: HashSet<String>,
    /// The effects that have no recorded equal, by their ids.
    unmatched: IndexMap<String, Reading>,
    /// How far into the recording the effects so far have come.
    reached: usize,
    unrecorded_reads: usize,
    has_ended: bool,
    has_given_a_fatal_error: bool,
}

/// How a rehearsed turn's calls compare with the recorded ones.
pub(super) struct Comparison {
    pub(super) changes: Vec<EffectChange>,
    /// The recorded effects that the turn might still have made, had it gone on.
    pub(super) unreached_effects: usize,
    pub(super) unrecorded_reads: usize,
}

impl Matcher {
    pub(super) fn new(
        recording: Arc<Recording>,
        turn: usize,
        commands: Commands,
        live_reads: BTreeSet<String>,
    ) -> Self {
        let mut equals: HashMap<_, Vec<_>> = HashMap::new();
        let mut questions: HashMap<_, Vec<_>> = HashMap::new();
        for (index, call) in recording.calls.values().enumerate() {
            let name = call.node.call().intended_name();
            if call.is_within_reach {
                let key = commands.read(name, &call.arguments).key();
                equals.entry(key).or_default().push(index);
            }
            for (place, question) in call.questions.iter().enumerate() {
                let key = key_of_question(&question.call, &commands);
                questions.entry(key).or_default().push((index, place));
            }
        }
        let state = State {
            reached: recording.turns[turn].positions.start,
            ..State::default()
        };
        Self {
            recording,
            turn,
            commands,
            live_reads,
            equals,
            questions,
            state: Mutex::new(state),
        }
    }

    fn turn(&self) -> &Turn {
        &self.recording.turns[self.turn]
    }

    fn call(&self, index: usize) -> &RecordedCall {
        &self.recording.calls[index]
    }

    fn is_in_the_turn(&self, index: usize) -> bool {
        self.turn().positions.contains(&self.call(index).made_at)
    }

    /// The call with this id, if an earlier turn made it and left it open.
    fn inherited(&self, id: &str) -> Option<usize> {
        let index = self.recording.calls.get_index_of(id)?;
        Some(index).filter(|index| self.call(*index).made_at < self.turn().positions.start)
    }

    fn equals_of(
        &self,
        reading: &Reading,
    ) -> impl DoubleEndedIterator<Item = usize> + Clone + use<'_> {
        self.equals
            .get(&reading.key())
            .into_iter()
            .flatten()
            .copied()
    }

    fn equal_effect(&self, reading: &Reading, taken: &HashSet<usize>) -> Option<usize> {
        let mut equals = self.equals_of(reading);
        equals.find(|&index| {
            self.is_in_the_turn(index) && self.call(index).has_run() && !taken.contains(&index)
        })
    }

    /// A read from another turn counts too, if no effect has come between that and this one.
    fn equal_read(&self, reading: &Reading, state: &State) -> Option<usize> {
        let has_result = |index: &usize| {
            let result = self.call(*index).result.as_ref();
            result.is_some_and(|result| !result.output.is_denied())
        };
        let effects = self.recording.effects_before(state.reached);
        let is_current =
            |index: &usize| self.recording.effects_before(self.call(*index).made_at) == effects;
        let equals = self.equals_of(reading).filter(has_result);
        let mut untaken = equals
            .clone()
            .filter(|index| self.is_in_the_turn(*index) && !state.taken.contains(index));
        let best = untaken.clone().find(is_current);
        best.or_else(|| untaken.next())
            .or_else(|| equals.rev().find(is_current))
    }

    /// `None` if the call is to stay open.
    fn outcome(
        &self,
        node: &CallNode,
        call: &Invocation,
    ) -> Option<Result<RecordedResult, CommandOutput>> {
        let state = &mut *lock(&self.state);
        let reading = self.commands.read(call.name(), call.json());
        let is_a_read = call.command().is_read_only();
        let inherited = self.inherited(&node.id);
        let equal = match inherited.or(state.matches.get(&node.id).copied()) {
            Some(index) => Some(index),
            None if is_a_read => self.equal_read(&reading, state),
            // A policy makes its calls anew whenever it is asked, so their number says nothing.
            None if node.is_aside => self.equal_effect(&reading, &HashSet::new()),
            None => self.equal_effect(&reading, &state.taken),
        };
        let Some(index) = equal else {
            if is_a_read {
                state.unrecorded_reads += 1;
                return Some(Err(CommandOutput::error(NOT_RECORDED)));
            }
            state.unmatched.insert(node.id.clone(), reading);
            state.has_ended = true;
            return None;
        };
        state.matches.insert(node.id.clone(), index);
        state.taken.insert(index);

        let recorded = self.call(index);
        let turn = self.turn();
        let has_ended_in_the_turn = recorded
            .result
            .as_ref()
            .is_some_and(|it| it.position < turn.positions.end);
        let has_model_gone_on =
            turn.replies.last() > Some(&recorded.made_at) && inherited.is_none();
        let was_left_waiting = recorded.made_at < turn.positions.end && !has_ended_in_the_turn;
        if was_left_waiting && !has_model_gone_on {
            return None;
        }
        let Some(result) = recorded.result.clone() else {
            return Some(Err(CommandOutput::error(NOT_RECORDED)));
        };
        if !is_a_read {
            state.reached = state.reached.max(result.position.min(turn.positions.end));
        }
        state.has_given_a_fatal_error |= result.output.fatal;
        Some(Ok(result))
    }

    /// The recorded decision, if this turn had one about an equal call.
    pub(super) fn decide(&self, call: &PendingCall) -> Approval {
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
            || self.equal_effect(&reading, &state.taken).is_some()
        {
            return Some(Approval::Approve);
        }
        // In the recording, `reconcile` may have found that the call was not needed.
        let mut unneeded = self
            .equals_of(&reading)
            .filter(|&index| self.is_in_the_turn(index) && !self.call(index).has_started);
        if call.repeats_unknown_outcome()
            && let Some(result) = unneeded.find_map(|index| self.call(index).result.as_ref())
        {
            return Some(Approval::deny(result.output.text()));
        }
        state.unmatched.insert(call.call_id().to_owned(), reading);
        state.has_ended |= !call.is_in_background();
        None
    }

    pub(super) fn has_given_a_fatal_error(&self) -> bool {
        lock(&self.state).has_given_a_fatal_error
    }

    /// `is_whole` says whether the model went as far as it wanted to.
    pub(super) fn compare(&self, is_whole: bool) -> Comparison {
        let state = lock(&self.state);
        let calls = self.recording.calls.values().enumerate();
        let mut missing: Vec<_> = calls
            .filter(|(index, call)| {
                self.is_in_the_turn(*index)
                    && !state.taken.contains(index)
                    && self.is_an_effect(call)
            })
            .map(|(_, call)| {
                self.commands
                    .read(call.node.call().intended_name(), &call.arguments)
            })
            .collect();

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

impl StandIn for Matcher {
    fn lets_run(&self, call: &Invocation) -> bool {
        call.command().is_read_only()
            && self.live_reads.contains(call.name())
            && self
                .equal_read(
                    &self.commands.read(call.name(), call.json()),
                    &lock(&self.state),
                )
                .is_none()
    }

    fn result_of(
        &self,
        node: &CallNode,
        call: &Invocation,
    ) -> BoxFuture<'static, Option<CommandOutput>> {
        let outcome = self.outcome(node, call);
        Box::pin(async move {
            Some(match outcome? {
                Ok(recorded) => recorded.uncut().await,
                Err(lack) => lack,
            })
        })
    }

    fn has_ended_the_run(&self) -> bool {
        lock(&self.state).has_ended
    }
}

/// A live model never words a sub-agent's task or a script as it did before.
fn key_of_question(call: &PendingCall, commands: &Commands) -> Key {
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
