//! Gives the calls and the questions of one rehearsed turn what their recorded equals got.

mod comparison;
mod decisions;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use futures_util::future::BoxFuture;
use indexmap::IndexMap;

use super::{
    commands::{Commands, Key, Reading},
    recording::{RecordedCall, RecordedResult, Recording, Turn, agent_of},
};
use crate::{
    call::StandIn, command::policy::Invocation, conversation::Conversation, journal::CallNode,
    output::CommandOutput, sync::lock,
};
pub(super) use comparison::Comparison;
use decisions::key_of_question;

const NOT_RECORDED: &str = "this call has no result here. Go on without it, or try another call.";

/// A recorded call is named by its place among the recording's calls.
pub(super) struct Matcher {
    recording: Arc<Recording>,
    turn: usize,
    /// The copy in which the turn is played.
    chat: Conversation,
    commands: Commands,
    live_reads: BTreeSet<String>,
    /// The calls that the end of a recorded run kept from starting.
    undone: HashSet<Key>,
    /// The turn's recorded calls that a rehearsal could make.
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

impl Matcher {
    pub(super) fn new(
        recording: Arc<Recording>,
        turn: usize,
        chat: Conversation,
        commands: Commands,
        live_reads: BTreeSet<String>,
    ) -> Self {
        let mut equals: HashMap<_, Vec<_>> = HashMap::new();
        let mut questions: HashMap<_, Vec<_>> = HashMap::new();
        let recorded = &recording.turns[turn];
        for (index, call) in recording.calls.values().enumerate() {
            let name = call.node.call().intended_name();
            if call.is_within_reach && recorded.positions.contains(&call.made_at) {
                let key = commands.read(name, &call.arguments).key();
                equals.entry(key).or_default().push(index);
            }
            if call
                .result
                .as_ref()
                .is_some_and(|result| result.position < recorded.positions.start)
            {
                continue;
            }
            for (place, question) in call.questions.iter().enumerate() {
                let key = key_of_question(&question.call, &commands);
                questions.entry(key).or_default().push((index, place));
            }
        }
        let mut undone = HashSet::new();
        if recorded.was_cut_short {
            let calls = recording.calls_left_undone(recorded).into_iter();
            undone.extend(calls.map(|call| commands.read(call.name(), call.raw_arguments()).key()));
        }
        let state = State {
            reached: recorded.positions.start,
            ..State::default()
        };
        Self {
            recording,
            turn,
            chat,
            commands,
            live_reads,
            undone,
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

    /// A policy makes its calls anew whenever it is asked, so those are never used up.
    fn equal_effect(&self, reading: &Reading, is_aside: bool, state: &State) -> Option<usize> {
        self.equals_of(reading).find(|index| {
            let call = self.call(*index);
            call.has_run()
                && call.node.is_aside == is_aside
                && (is_aside || !state.taken.contains(index))
        })
    }

    /// A read from another turn counts too, if no effect has come between that and this one.
    fn equal_read(&self, reading: &Reading, state: &State) -> Option<usize> {
        let is_usable = |index: &usize| {
            let call = self.call(*index);
            let has_result = call
                .result
                .as_ref()
                .is_some_and(|result| !result.output.is_denied());
            has_result || call.was_left_to_the_host && self.is_in_the_turn(*index)
        };
        let effects = self.recording.effects_before(state.reached);
        let is_current =
            |index: &usize| self.recording.effects_before(self.call(*index).made_at) == effects;
        let mut untaken = self
            .equals_of(reading)
            .filter(|index| is_usable(index) && !state.taken.contains(index));
        let in_the_turn = untaken.clone().find(is_current).or_else(|| untaken.next());
        in_the_turn.or_else(|| {
            let key = reading.key();
            let current = (0..self.recording.calls.len()).rev().filter(is_current);
            current.filter(is_usable).find(|index| {
                let call = self.call(*index);
                let command = self.commands.get(call.node.call().intended_name());
                command.is_some_and(|command| command.name() == reading.name)
                    && self.read(call).key() == key
            })
        })
    }

    fn read(&self, call: &RecordedCall) -> Reading {
        self.commands
            .read(call.node.call().intended_name(), &call.arguments)
    }

    /// Notes an effect that has no recorded equal.
    fn note_as_new(&self, id: &str, reading: Reading, state: &mut State) {
        if !self.undone.contains(&reading.key()) {
            state.unmatched.insert(id.to_owned(), reading);
        }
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
            None => self.equal_effect(&reading, node.is_aside, state),
        };
        let Some(index) = equal else {
            if is_a_read {
                state.unrecorded_reads += 1;
                return Some(Err(CommandOutput::error(NOT_RECORDED)));
            }
            self.note_as_new(&node.id, reading, state);
            state.has_ended = true;
            return None;
        };
        state.matches.insert(node.id.clone(), index);
        state.taken.insert(index);

        let recorded = self.call(index);
        let turn = self.turn();
        let has_ended_in_the_turn = recorded.result.as_ref().is_some_and(|result| {
            let made_way_for_a_prompt = !recorded.has_started
                && result.output.is_error()
                && result.position > turn.last_of_a_run;
            result.position < turn.positions.end && !made_way_for_a_prompt
        });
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
        for entry in self.recording.set_by(recorded) {
            self.chat.writer().add(agent_of(node), entry).ok()?;
        }
        state.has_given_a_fatal_error |= result.output.fatal;
        Some(Ok(result))
    }

    /// Whether a call has got a recorded fatal error since this was last asked.
    pub(super) fn take_fatal_error(&self) -> bool {
        std::mem::take(&mut lock(&self.state).has_given_a_fatal_error)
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
