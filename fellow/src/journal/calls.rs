//! The tree of the calls that are open, at any depth.

use std::sync::Arc;

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;

use super::{
    call_state::{CallState, Observations, Overtaken},
    effect::SideEffect,
    entry::{Entry, Start},
    node::{CallIndex, CallNode, Caller},
    stage::{CommandResult, Recorded, Stage},
};
use crate::output::Failure;

#[derive(Default)]
pub(crate) struct Calls {
    /// By index, the calls without a result, and the finished ones whose parent is among those.
    states: Vec<Option<Box<CallState>>>,
    /// Every id that has been used.
    indexes: HashMap<String, CallIndex>,
    /// The calls that wait in the background, or have been decided there, oldest first.
    pub(super) background: Vec<CallIndex>,
    /// The calls that must not run twice, from their start until their outcome is known.
    pub(crate) unsettled: IndexMap<String, Unsettled, RandomState>,
}

#[derive(Clone)]
pub(crate) struct Unsettled {
    pub(crate) node: Arc<CallNode>,
    pub(crate) start: Start,
}

impl Unsettled {
    pub(crate) fn arguments(&self) -> &str {
        let arguments = self.start.arguments.as_deref();
        arguments.unwrap_or(self.node.call().arguments())
    }

    pub(crate) fn idempotency_key(&self) -> String {
        let key = self.start.key.clone();
        key.unwrap_or_else(|| self.node.idempotency_key())
    }

    pub(crate) fn to_effect(&self) -> SideEffect {
        SideEffect {
            id: self.node.id.clone(),
            name: self.node.call().name().to_owned(),
            arguments: self.arguments().to_owned(),
            key: self.idempotency_key(),
            result: None,
        }
    }
}

impl Calls {
    pub(crate) fn get(&self, index: CallIndex) -> Option<&CallState> {
        self.states.get(index.0)?.as_deref()
    }

    pub(super) fn get_mut(&mut self, index: CallIndex) -> Option<&mut CallState> {
        self.states.get_mut(index.0)?.as_deref_mut()
    }

    /// The call at this index, if it has no result yet.
    pub(crate) fn open(&self, index: CallIndex) -> Option<&CallState> {
        self.get(index).filter(|call| call.result().is_none())
    }

    pub(crate) fn index_of(&self, id: &str) -> Option<CallIndex> {
        self.indexes.get(id).copied()
    }

    /// The call with this id, if it has no result yet.
    pub(crate) fn open_by_id(&self, id: &str) -> Option<&CallState> {
        self.open(self.index_of(id)?)
    }

    pub(crate) fn is_used(&self, id: &str) -> bool {
        self.indexes.contains_key(id)
    }

    pub(crate) fn background(&self) -> impl Iterator<Item = &CallState> {
        self.background.iter().filter_map(|&index| self.get(index))
    }

    pub(crate) fn unsettled(&self) -> impl Iterator<Item = &Unsettled> {
        self.unsettled.values()
    }

    pub(crate) fn children<'a>(&'a self, of: &'a CallState) -> impl Iterator<Item = &'a CallState> {
        of.children.iter().filter_map(|&index| self.get(index))
    }

    /// The open calls below this one, each after those below it.
    pub(crate) fn open_below<'a>(&'a self, call: &'a CallState) -> Vec<&'a CallState> {
        let mut found = Vec::new();
        for child in self.children(call) {
            if child.result().is_none() {
                found.extend(self.open_below(child));
                found.push(child);
            }
        }
        found
    }

    /// Whether the host has let this call go on, or one below it, and no run has acted on that.
    pub(crate) fn has_go_ahead(&self, call: &CallState) -> bool {
        let has_own =
            |call: &CallState| matches!(call.stage, Stage::Approved(_) | Stage::Supplied(_));
        has_own(call) || self.open_below(call).into_iter().any(has_own)
    }

    /// Whether the user has sent a prompt since the model made this call, or the one above it.
    pub(crate) fn is_overtaken(&self, call: &CallState) -> bool {
        let outermost = call.node.ancestors().last().unwrap_or(&call.node);
        self.get(outermost.index)
            .is_some_and(|outermost| outermost.overtaken != Overtaken::No)
    }

    /// The entries that end the open calls below this one, which must come before its own result.
    pub(crate) fn withdraw_below(&self, call: &CallState, why: &str) -> Vec<Entry> {
        let open = self.open_below(call).into_iter();
        open.filter(|below| below.is_made())
            .map(|below| Entry::finished(&below.node.id, below.excuse(why)))
            .collect()
    }

    /// Marks an id as used, and gives the index of its call.
    pub(super) fn reserve(&mut self, id: &str) -> CallIndex {
        let index = CallIndex(self.states.len());
        self.states.push(None);
        self.indexes.insert(id.to_owned(), index);
        index
    }

    /// Adds a call whose index has been [reserved](Self::reserve).
    pub(super) fn insert(&mut self, node: CallNode) {
        let index = node.index;
        let parent = node.parent.as_ref();
        if let Some(parent) = parent.and_then(|parent| self.get_mut(parent.index)) {
            parent.children.push(index);
        }
        self.states[index.0] = Some(Box::new(CallState::new(Arc::new(node))));
    }

    /// Keeps a call's result for as long as its parent needs it, and forgets what lies below it.
    pub(super) fn finish(&mut self, index: CallIndex, result: Recorded<CommandResult>) {
        let Some(mut call) = self.states[index.0].take() else {
            return;
        };
        if result.value.failure != Some(Failure::Unknown) {
            self.unsettled.shift_remove(&call.node.id);
        }
        let mut forgotten = std::mem::take(&mut call.children);
        while let Some(below) = forgotten.pop() {
            let below = self.states[below.0].take();
            forgotten.extend(below.into_iter().flat_map(|below| below.children));
        }
        let parent = call.node.parent.as_ref();
        if let Some(parent) = parent.and_then(|parent| self.get_mut(parent.index)) {
            if call.node.caller == Caller::Code && result.value.failure != Some(Failure::Denied) {
                parent.edits.extend(call.all_edits());
            }
            call.stage = Stage::Finished(result);
            call.observations = Observations::default();
            call.thread = None;
            self.states[index.0] = Some(call);
        }
    }
}
