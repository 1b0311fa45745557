//! Gives a handler that runs again what it was given before.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::Value;
use tokio::{sync::Notify, time::timeout};

use crate::{
    command::{Command, Registry},
    journal::{CallNode, CallState, Facts, SideAnswer},
    message::Call,
    output::CommandOutput,
    sync::{lock, until},
};

/// How long a handler's other branches have to make again what they made before.
const CATCH_UP: Duration = Duration::from_secs(2);

pub(super) struct Replay {
    steps: Vec<Earlier>,
    state: Mutex<Claims>,
    changed: Notify,
}

/// Something that the handler asked for in an earlier pass.
pub(super) enum Replayed {
    Result(CommandOutput),
    Answer(SideAnswer),
    /// A call that has no result yet.
    Open(Arc<CallNode>),
}

/// A step of an earlier pass that this pass has come to.
#[derive(Clone, Copy)]
pub(super) struct Reserved(usize);

/// A call of an earlier pass that this pass has not made again.
pub(super) struct LeftBehind<'a> {
    pub(super) call: &'a Call,
    pub(super) result: Option<&'a CommandOutput>,
}

struct Earlier {
    call: Option<Arc<CallNode>>,
    given: Option<Given>,
    /// How many of the steps got their result before this one. For an open call, that is all.
    rank: usize,
}

enum Given {
    Result(CommandOutput),
    Answer(SideAnswer),
}

#[derive(Default)]
struct Claims {
    /// The steps that have not been made again, in the order in which they were first made.
    unclaimed: HashMap<Identity, VecDeque<usize>>,
    /// Those among them that are effects, and those that are calls, by name.
    unclaimed_effects: BTreeSet<usize>,
    unclaimed_by_name: HashMap<String, BTreeSet<usize>>,
    has_no_orphan: bool,
    /// By rank, whether that result has been handed over, or given up on.
    handed_over: Vec<bool>,
    next_rank: usize,
    reads: HashMap<Option<String>, VecDeque<Arc<Value>>>,
    writes: HashMap<String, VecDeque<Value>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Call { name: String, arguments: String },
    Question(String),
}

impl Identity {
    fn of(name: &str, call: &Call) -> Self {
        // A map may list its keys in another order each time.
        let arguments = match serde_json::from_str::<Value>(call.raw_arguments()) {
            Ok(mut arguments) => {
                arguments.sort_all_objects();
                arguments.to_string()
            }
            Err(_) => call.raw_arguments().to_owned(),
        };
        let name = name.to_owned();
        Self::Call { name, arguments }
    }
}

impl Claims {
    fn is_an_effect(&self, identity: &Identity) -> bool {
        let next = self.unclaimed.get(identity).and_then(VecDeque::front);
        next.is_some_and(|index| self.unclaimed_effects.contains(index))
    }

    fn claim(&mut self, identity: &Identity) -> Option<usize> {
        let index = self.unclaimed.get_mut(identity)?.pop_front()?;
        self.unclaimed_effects.remove(&index);
        if let Identity::Call { name, .. } = identity {
            self.unclaimed_by_name.get_mut(name)?.remove(&index);
        }
        Some(index)
    }
}

impl Replay {
    /// `None` if the journal has nothing of an earlier pass.
    pub(super) fn of(call: &CallState, facts: &Facts) -> Option<Self> {
        let seen = &call.observations;
        let has_seen =
            !(seen.answers.is_empty() && seen.reads.is_empty() && seen.writes.is_empty());
        if call.children.is_empty() && !has_seen {
            return None;
        }
        // A script reads its recorded results itself, since it needs no timer to keep their order.
        let is_wanted = |child: &&CallState| !call.is_a_script() || child.result().is_none();
        let children = || facts.calls.children(call).filter(is_wanted);
        let results = children().filter_map(|child| child.result());
        let mut positions: Vec<usize> = results.map(|result| result.position).collect();
        positions.extend(seen.answers.iter().map(|(_, answer)| answer.position));
        positions.sort_unstable();
        let rank_of = |position: usize| positions.partition_point(|&other| other < position);

        let mut steps = Vec::new();
        let mut state = Claims {
            handed_over: vec![false; positions.len()],
            ..Claims::default()
        };
        let mut add = |identity: Identity, step: Earlier, is_an_effect: bool| {
            if let Identity::Call { name, .. } = &identity {
                state
                    .unclaimed_by_name
                    .entry(name.clone())
                    .or_default()
                    .insert(steps.len());
            }
            if is_an_effect {
                state.unclaimed_effects.insert(steps.len());
            }
            let alike = state.unclaimed.entry(identity).or_default();
            alike.push_back(steps.len());
            steps.push(step);
        };
        for child in children() {
            let result = child.result();
            let step = Earlier {
                call: Some(child.node.clone()),
                given: result.map(|result| {
                    let mut output = result.value.to_output();
                    output.is_earlier = child.has_earlier_result;
                    Given::Result(output)
                }),
                rank: rank_of(result.map_or(usize::MAX, |result| result.position)),
            };
            let call = child.node.call();
            let is_an_effect = child.start.is_some() || child.has_earlier_result;
            add(Identity::of(call.intended_name(), call), step, is_an_effect);
        }
        for (question, answer) in &seen.answers {
            let step = Earlier {
                call: None,
                given: Some(Given::Answer(answer.value.clone())),
                rank: rank_of(answer.position),
            };
            add(Identity::Question(question.clone()), step, false);
        }
        for (key, value) in seen.reads.iter().cloned() {
            state.reads.entry(key).or_default().push_back(value);
        }
        for (key, value) in seen.writes.iter().cloned() {
            state.writes.entry(key).or_default().push_back(value);
        }
        Some(Self {
            steps,
            state: Mutex::new(state),
            changed: Notify::new(),
        })
    }

    /// What became of this call in an earlier pass, if it was made then.
    pub(super) async fn call(&self, call: &Call, command: Option<&Command>) -> Option<Replayed> {
        let former_names = command
            .into_iter()
            .flat_map(|command| &command.0.former_names);
        let names = [call.intended_name()]
            .into_iter()
            .chain(former_names.map(String::as_str));
        let mut identities: Vec<_> = names.map(|name| Identity::of(name, call)).collect();
        // Passes in two deploys may each have recorded it. The one that has started is the one to take.
        identities.sort_by_key(|identity| !lock(&self.state).is_an_effect(identity));
        for identity in identities {
            if let Some(replayed) = self.claim(identity).await {
                return Some(replayed);
            }
        }
        None
    }

    pub(super) async fn answer(&self, question: &str) -> Option<Replayed> {
        self.claim(Identity::Question(question.to_owned())).await
    }

    async fn claim(&self, identity: Identity) -> Option<Replayed> {
        self.hand_over(self.reserve(&identity)?).await
    }

    fn reserve(&self, identity: &Identity) -> Option<Reserved> {
        let index = lock(&self.state).claim(identity)?;
        self.changed.notify_waiters();
        Some(Reserved(index))
    }

    /// The same wait in an earlier pass. It must be either [handed over](Self::hand_over) or
    /// [given up](Self::give_up).
    pub(super) fn reserve_wait(&self, wait: &Call) -> Option<(Reserved, Arc<CallNode>)> {
        let reserved = self.reserve(&Identity::of(wait.intended_name(), wait))?;
        Some((reserved, self.steps[reserved.0].call.clone()?))
    }

    pub(super) fn give_up(&self, reserved: Reserved) {
        drop(HandOver(self, self.steps[reserved.0].rank));
    }

    pub(super) async fn hand_over(&self, reserved: Reserved) -> Option<Replayed> {
        let step = &self.steps[reserved.0];
        let _turn = HandOver(self, step.rank);

        // A handler that races its calls must see the same one win.
        let is_due = || lock(&self.state).next_rank >= step.rank;
        let due = until(&self.changed, || if is_due() { Some(()) } else { None });
        if timeout(CATCH_UP, due).await.is_err() {
            let mut state = lock(&self.state);
            state.next_rank = state.next_rank.max(step.rank);
        }
        match &step.given {
            Some(Given::Result(output)) => Some(Replayed::Result(output.clone())),
            Some(Given::Answer(text)) => Some(Replayed::Answer(text.clone())),
            None => step.call.clone().map(Replayed::Open),
        }
    }

    /// A recorded effect, or any call to this command, that the handler does not make again, even
    /// after a wait.
    pub(super) async fn left_behind(&self, name: &str) -> Option<LeftBehind<'_>> {
        let find = || {
            let state = lock(&self.state);
            let same_name = state.unclaimed_by_name.get(name).and_then(BTreeSet::first);
            self.left_at(*same_name.or(state.unclaimed_effects.first())?)
        };
        let caught_up = until(&self.changed, || match find() {
            Some(_) => None,
            None => Some(()),
        });
        let _ = timeout(CATCH_UP, caught_up).await;
        find()
    }

    /// A recorded effect that the handler cannot make again, since its command is gone.
    pub(super) fn orphan(&self, commands: &Registry) -> Option<LeftBehind<'_>> {
        let is_gone = |left: &LeftBehind<'_>| commands.serving(left.call.intended_name()).is_none();
        let mut state = lock(&self.state);
        // The commands stay the same during a pass, so one look that finds nothing is enough.
        if state.has_no_orphan {
            return None;
        }
        let effects = state.unclaimed_effects.iter();
        let orphan = effects
            .filter_map(|&index| self.left_at(index))
            .find(is_gone);
        state.has_no_orphan = orphan.is_none();
        orphan
    }

    fn left_at(&self, index: usize) -> Option<LeftBehind<'_>> {
        let step = &self.steps[index];
        let result = match &step.given {
            Some(Given::Result(output)) => Some(output),
            _ => None,
        };
        let call = step.call.as_ref()?.call();
        Some(LeftBehind { call, result })
    }

    /// The recorded calls that have not been made again.
    pub(super) fn unclaimed_calls(&self) -> Vec<Arc<CallNode>> {
        let mut steps: Vec<usize> = lock(&self.state)
            .unclaimed
            .values()
            .flatten()
            .copied()
            .collect();
        steps.sort_unstable();
        let calls = steps.into_iter().map(|step| self.steps[step].call.clone());
        calls.flatten().collect()
    }

    /// What the next read of this note, or of the list of keys, gave before.
    pub(super) fn read(&self, key: Option<&str>) -> Option<Arc<Value>> {
        let key = key.map(str::to_owned);
        lock(&self.state).reads.get_mut(&key)?.pop_front()
    }

    /// Whether this write was made before. To make it again would undo what has been noted since.
    pub(super) fn has_written(&self, key: &str, value: &Value) -> bool {
        let mut state = lock(&self.state);
        let writes = state.writes.get_mut(key);
        writes.is_some_and(|writes| writes.pop_front_if(|next| next == value).is_some())
    }
}

/// Lets the next result be handed over when it is dropped.
struct HandOver<'a>(&'a Replay, usize);

impl Drop for HandOver<'_> {
    fn drop(&mut self) {
        let Self(replay, rank) = self;
        let mut state = lock(&replay.state);
        if let Some(handed_over) = state.handed_over.get_mut(*rank) {
            *handed_over = true;
        }
        while state.handed_over.get(state.next_rank) == Some(&true) {
            state.next_rank += 1;
        }
        drop(state);
        replay.changed.notify_waiters();
    }
}
