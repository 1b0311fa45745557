//! The tree of the calls that are open, at any depth.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;

use super::{
    call_state::{CallState, Overtaken},
    node::{CallIndex, CallNode, Caller},
    pending::PendingCall,
    record::Time,
    stage::Stage,
};

#[derive(Default)]
pub(crate) struct Calls {
    /// By index, the calls without a result, and the finished ones that a later pass may need.
    states: Vec<Option<Box<CallState>>>,
    /// Every id that has been used.
    indexes: HashMap<String, CallIndex>,
    /// The calls that wait in the background, or have been decided there, oldest first.
    pub(super) background: Vec<CallIndex>,
    /// The open calls that the host's own code has made.
    pub(super) aside: Vec<CallIndex>,
    /// The calls that wait for the host.
    pub(super) waiting: BTreeSet<CallIndex>,
    /// The deadlines of those, among some that no longer count.
    deadlines: BTreeSet<(Time, CallIndex)>,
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

    /// The open calls that the host's own code has made.
    pub(crate) fn aside(&self) -> impl Iterator<Item = &CallState> {
        self.aside.iter().filter_map(|&index| self.open(index))
    }

    pub(super) fn is_any_pending(&self) -> bool {
        let mut waiting = self.waiting.iter();
        waiting.any(|&index| self.open(index).is_some())
    }

    /// The pending calls whose deadlines are later than this, with the nearest first.
    pub(crate) fn deadlines_after(&self, time: Time) -> impl Iterator<Item = (Time, &PendingCall)> {
        let first = (time.after(Duration::from_micros(1)), CallIndex(0));
        let later = self.deadlines.range(first..);
        later.filter_map(|deadline| Some((deadline.0, self.pending_until(*deadline)?)))
    }

    pub(crate) fn has_deadline_between(&self, after: Time, until: Time) -> bool {
        let first = self.deadlines_after(after).next();
        first.is_some_and(|(deadline, _)| deadline <= until)
    }

    fn pending_until(&self, (deadline, index): (Time, CallIndex)) -> Option<&PendingCall> {
        let pending = self.get(index)?.pending();
        pending.filter(|call| call.deadline() == Some(deadline))
    }

    /// Takes in whether this call now waits, and until when.
    pub(super) fn note_whether_waiting(&mut self, index: CallIndex) {
        let call = self.get(index).filter(|call| !call.node.is_aside);
        match call.and_then(CallState::pending).map(PendingCall::deadline) {
            Some(deadline) => {
                self.waiting.insert(index);
                self.deadlines.extend(deadline.map(|time| (time, index)));
            }
            None => drop(self.waiting.remove(&index)),
        }
        while let Some(&first) = self.deadlines.first()
            && self.pending_until(first).is_none()
        {
            self.deadlines.pop_first();
        }
    }

    pub(crate) fn has_pending_within(&self, call: &CallState) -> bool {
        self.any_within(call, |call| call.pending().is_some())
    }

    /// Whether this call, or the one at the top of its tree, is in the background.
    pub(crate) fn is_in_the_background(&self, call: &CallNode) -> bool {
        let outermost = self.get(call.outermost().index);
        outermost.is_some_and(|call| call.in_background)
    }

    /// This call, and the open ones above it.
    pub(crate) fn and_those_above<'a>(
        &'a self,
        call: &'a CallState,
    ) -> impl Iterator<Item = &'a CallState> {
        std::iter::successors(Some(call), |call| self.open(call.node.above()?.index))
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
        self.any_within(call, |call| {
            matches!(call.stage, Stage::Approved(_) | Stage::Supplied(_))
        })
    }

    /// Whether this call, or an open one below it, passes the test.
    pub(crate) fn any_within(&self, call: &CallState, test: impl Fn(&CallState) -> bool) -> bool {
        test(call) || self.open_below(call).into_iter().any(test)
    }

    /// Whether the user has sent a prompt since the model made this call, or the one above it.
    pub(crate) fn is_overtaken(&self, call: &CallState) -> bool {
        self.get(call.node.outermost().index)
            .is_some_and(|outermost| outermost.overtaken != Overtaken::No)
    }

    /// This call and the open ones below it that have entries, in the order in which they must end.
    pub(crate) fn to_withdraw<'a>(&'a self, call: &'a CallState) -> Vec<&'a CallState> {
        let mut open = self.open_below(call);
        open.retain(|below| below.is_made());
        open.push(call);
        open
    }

    /// Marks an id as used, and gives the index of its call.
    pub(super) fn reserve(&mut self, id: &str) -> CallIndex {
        let index = CallIndex(self.states.len());
        self.states.push(None);
        self.indexes.insert(id.to_owned(), index);
        index
    }

    /// Adds a call whose index has been [reserved](Self::reserve).
    pub(super) fn insert(&mut self, node: CallNode, position: usize) {
        let index = node.index;
        if node.caller == Caller::Aside {
            self.aside.push(index);
        }
        if let Some(above) = node.above().and_then(|above| self.get_mut(above.index)) {
            above.children.push(index);
        }
        self.put_back(Box::new(CallState::new(Arc::new(node), position)));
    }

    pub(super) fn take(&mut self, index: CallIndex) -> Option<Box<CallState>> {
        self.states.get_mut(index.0)?.take()
    }

    pub(super) fn put_back(&mut self, call: Box<CallState>) {
        let index = call.node.index;
        self.states[index.0] = Some(call);
    }

    /// Forgets these calls, and all below them.
    pub(super) fn forget(&mut self, mut calls: Vec<CallIndex>) {
        while let Some(index) = calls.pop() {
            calls.extend(self.take(index).into_iter().flat_map(|call| call.children));
        }
    }
}
