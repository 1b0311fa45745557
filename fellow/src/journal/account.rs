//! The account of effects that are in doubt: those that a caller could try again although they may
//! have happened. It does not forget one when the call above it ends.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{
    call_state::Remains,
    effect::Effect,
    kept::Kept,
    node::{CallIndex, CallNode},
    record::Time,
};
use crate::message::Message;

#[derive(Default)]
pub(crate) struct Account {
    /// Every doubt that there has been, since a continuation can bring one back.
    doubts: BTreeMap<CallIndex, Doubt>,
    groups: IndexMap<Owner, Group, foldhash::fast::RandomState>,
    /// How many open doubts need somebody to find out what happened.
    unresolved: usize,
}

/// Whose command an effect was of.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    /// The sub-agents above the call, outermost first.
    pub(crate) agents: Vec<String>,
    pub(crate) name: String,
    /// Whether it is not the command that its agent has under that name.
    pub(crate) is_private: bool,
}

/// The doubts about one command.
#[derive(Default)]
pub(crate) struct Group {
    /// In the order in which they were opened. One that is opened again stands here twice.
    pub(crate) opened: Vec<CallIndex>,
    pub(crate) still_open: usize,
    /// The untaken results that concern calls with other arguments, by where they arose.
    untaken: BTreeSet<(usize, CallIndex)>,
}

pub(crate) struct Doubt {
    pub(crate) effect: Arc<Effect>,
    pub(crate) kind: DoubtKind,
    pub(crate) is_open: bool,
    /// Calls that were made after this position in the journal must reckon with it.
    pub(crate) arose: usize,
    /// The same for equal calls. It is earlier for a call that had waited in the background.
    pub(crate) arose_for_equals: usize,
    /// Whether a person has approved a call with other arguments in spite of it.
    pub(crate) is_narrowed: bool,
    /// Whether it never started here, but may run in the original of this copy, now or later.
    pub(crate) is_elsewhere: bool,
    /// The agents that have replied to the news of it while it stays open for others. `None` is the root.
    pub(crate) heard_by: Vec<Option<CallIndex>>,
    /// From when the time counts in which an equal call continues it. `None` if none may.
    pub(crate) continuable_since: Option<Time>,
    /// When the script failed beneath which it was made, or a call of a script was refused for it.
    pub(crate) script_failed_at: Option<Time>,
    /// Whether it has happened, and is a doubt only for the scripts after that one.
    pub(crate) is_untaken: bool,
    pub(super) remains: Remains,
    /// The equal call that has taken its place.
    pub(super) successor: Option<Arc<CallNode>>,
    group: usize,
}

#[derive(Clone)]
pub(crate) enum DoubtKind {
    /// It was cut short, and nobody knows whether it took effect.
    Lost,
    /// It failed after an effect beneath it.
    Partial,
    /// It happened, and its model has not replied to the news.
    Untold(Found),
    /// It turned out not to have happened. An equal call gets its idempotency key.
    Void,
}

/// The result of an effect that turned out to have happened.
#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) message: Message,
    /// Whether it is the host's own words, which have not passed the hooks.
    pub(crate) is_raw: bool,
    /// Set if the message was cut for a model.
    pub(crate) whole: Option<Kept>,
}

impl Found {
    /// A result that has passed the hooks.
    pub(super) fn hooked(message: Message) -> Self {
        Self {
            message,
            is_raw: false,
            whole: None,
        }
    }
}

/// An effect beneath a call, which has happened or is in doubt.
#[derive(Clone)]
pub(crate) struct Beneath {
    pub(crate) effect: Arc<Effect>,
    pub(crate) result: Message,
    /// Where in the journal it got its result, if it is known to have happened.
    pub(crate) happened_at: Option<usize>,
}

impl Group {
    pub(crate) fn newest_untaken(&self) -> Option<CallIndex> {
        self.untaken.last().map(|(_, index)| *index)
    }
}

impl Doubt {
    pub(super) fn new(effect: Arc<Effect>, kind: DoubtKind, arose: usize) -> Self {
        Self {
            effect,
            kind,
            is_open: false,
            arose,
            arose_for_equals: arose,
            is_narrowed: false,
            heard_by: Vec::new(),
            is_elsewhere: false,
            continuable_since: None,
            script_failed_at: None,
            is_untaken: false,
            remains: Remains::default(),
            successor: None,
            group: 0,
        }
    }

    pub(crate) fn id(&self) -> &str {
        &self.effect.node.id
    }

    /// Whether it is open, and its outcome has not been found out.
    pub(crate) fn is_unresolved(&self) -> bool {
        self.is_open && matches!(self.kind, DoubtKind::Lost | DoubtKind::Partial)
    }

    /// Whether its sub-agent had begun to think.
    pub(crate) fn was_an_agent(&self) -> bool {
        self.remains.thread.is_some()
    }

    pub(crate) fn is_of_the_same_command(&self, other: &Self) -> bool {
        self.group == other.group
    }

    /// Whether a later call took its place.
    pub(crate) fn has_successor(&self) -> bool {
        self.successor.is_some()
    }

    /// Its entry in [`Group::untaken`], if it has one.
    fn as_untaken(&self) -> Option<(usize, CallIndex)> {
        let is_wide = self.is_open && self.is_untaken && !self.is_narrowed;
        Some((self.arose, self.effect.node.index)).filter(|_| is_wide)
    }

    fn needs_attention(&self) -> bool {
        self.is_unresolved() && !self.effect.start.repeatable
    }
}

impl Account {
    pub(crate) fn get(&self, index: CallIndex) -> Option<&Doubt> {
        self.doubts.get(&index)
    }

    pub(crate) fn open(&self, index: CallIndex) -> Option<&Doubt> {
        self.get(index).filter(|doubt| doubt.is_open)
    }

    /// In the order in which their calls were made.
    pub(crate) fn open_doubts(&self) -> impl Iterator<Item = &Doubt> {
        self.doubts.values().filter(|doubt| doubt.is_open)
    }

    /// The groups that have an open doubt, each with a number that stays the same.
    pub(crate) fn groups(&self) -> impl Iterator<Item = (usize, &Owner, &Group)> {
        let groups = self.groups.iter().enumerate();
        groups
            .filter(|(_, (_, group))| group.still_open > 0)
            .map(|(number, (owner, group))| (number, owner, group))
    }

    /// The newest untaken result that is not narrowed, of the command of this doubt.
    pub(crate) fn untaken_beside(&self, doubt: &Doubt) -> Option<&Doubt> {
        self.get(self.groups[doubt.group].newest_untaken()?)
    }

    /// Whether an effect that must not be repeated is lost or partial.
    pub(super) fn has_unresolved(&self) -> bool {
        self.unresolved > 0
    }

    /// Whether any of these effects has happened, or may have.
    pub(crate) fn has_any(&self, effects: &[Beneath]) -> bool {
        effects.iter().any(|beneath| !self.is_void(&beneath.effect))
    }

    pub(crate) fn is_void(&self, effect: &Effect) -> bool {
        let doubt = self.get(effect.node.index);
        doubt.is_some_and(|doubt| matches!(doubt.kind, DoubtKind::Void))
    }

    /// Whether an effect beneath this one has happened, or may have.
    pub(crate) fn has_any_beneath(&self, doubt: &Doubt) -> bool {
        let is_partial = matches!(doubt.kind, DoubtKind::Partial);
        // A fork knows that an effect was partial, but not what lay beneath it.
        is_partial && doubt.remains.beneath.is_empty() || self.has_any(&doubt.remains.beneath)
    }

    pub(super) fn add(&mut self, mut doubt: Doubt, agents: Vec<String>) {
        let index = doubt.effect.node.index;
        self.change(index, |doubt| doubt.is_open = false);
        let group = self.groups.entry(Owner {
            agents,
            name: doubt.effect.name().to_owned(),
            is_private: doubt.effect.start.private,
        });
        doubt.group = group.index();
        group.or_default();
        self.doubts.insert(index, doubt);
        self.reopen(index);
    }

    /// Changes a doubt, if there is one, and keeps the counts true.
    pub(super) fn change(&mut self, index: CallIndex, change: impl FnOnce(&mut Doubt)) {
        let Some(doubt) = self.doubts.get_mut(&index) else {
            return;
        };
        let was_open = doubt.is_open;
        let was_untaken = doubt.as_untaken();
        self.unresolved -= usize::from(doubt.needs_attention());
        change(doubt);
        self.unresolved += usize::from(doubt.needs_attention());
        let group = &mut self.groups[doubt.group];
        if let Some(untaken) = was_untaken {
            group.untaken.remove(&untaken);
        }
        group.untaken.extend(doubt.as_untaken());
        if doubt.is_open && !was_open {
            group.still_open += 1;
            group.opened.push(index);
        } else if was_open && !doubt.is_open {
            group.still_open -= 1;
        }
    }

    /// Ends a doubt. If its effect has happened beneath a failed script, it stays for later scripts.
    pub(super) fn end(&mut self, index: CallIndex) {
        self.change(index, |doubt| {
            let has_happened = matches!(doubt.kind, DoubtKind::Untold(_));
            doubt.is_untaken = has_happened && doubt.script_failed_at.is_some();
            doubt.is_open &= doubt.is_untaken;
        });
    }

    /// Narrows a doubt. An untaken result stands for all those of its command that are older than
    /// `position`.
    pub(super) fn narrow(&mut self, index: CallIndex, position: usize) {
        let mut narrowed = vec![index];
        if let Some(doubt) = self.get(index).filter(|doubt| doubt.is_untaken) {
            let untaken = self.groups[doubt.group].untaken.iter();
            let older = untaken.take_while(|(arose, _)| *arose < position);
            narrowed.extend(older.map(|(_, index)| *index));
        }
        for index in narrowed {
            self.change(index, |doubt| doubt.is_narrowed = true);
        }
    }

    pub(super) fn reopen(&mut self, index: CallIndex) {
        self.change(index, |doubt| {
            doubt.is_open = true;
            doubt.successor = None;
        });
    }

    /// Changes a doubt so that it concerns more calls. Whoever has read its group reads it again.
    pub(super) fn open_anew(&mut self, index: CallIndex, change: impl FnOnce(&mut Doubt)) {
        self.change(index, |doubt| {
            change(doubt);
            doubt.is_open = false;
        });
        self.reopen(index);
    }

    /// Ends a doubt, since this equal call takes its place.
    pub(super) fn replace(&mut self, index: CallIndex, successor: &Arc<CallNode>) {
        self.change(index, |doubt| {
            doubt.is_open = false;
            doubt.successor = Some(successor.clone());
        });
    }

    /// This call, and those that have taken its place in turn.
    fn and_its_successors(&self, index: CallIndex) -> Vec<CallIndex> {
        let successor = |index: &CallIndex| Some(self.get(*index)?.successor.as_ref()?.index);
        // A successor is always a later call, unless the journal is damaged.
        let later = |index: &CallIndex| successor(index).filter(|next| next > index);
        std::iter::successors(Some(index), later).collect()
    }

    /// Takes in what became of an effect: it gave this result, or else it had no effect of its own.
    pub(super) fn resolve(&mut self, index: CallIndex, found: Option<Found>) {
        let Some(doubt) = self.get(index) else { return };
        let node = doubt.effect.node.clone();
        let kind = match found {
            Some(found) => DoubtKind::Untold(found),
            None if self.has_any_beneath(doubt) => DoubtKind::Partial,
            None => DoubtKind::Void,
        };
        self.change(index, |doubt| doubt.kind = kind);

        // A call above may have been partial only on this one's account.
        for above in std::iter::successors(node.above(), |node| node.above()) {
            for index in self.and_its_successors(above.index) {
                let is_cleared = self.get(index).is_some_and(|doubt| {
                    matches!(doubt.kind, DoubtKind::Partial) && !self.has_any_beneath(doubt)
                });
                if is_cleared {
                    self.change(index, |doubt| {
                        doubt.kind = DoubtKind::Void;
                        doubt.is_open = false;
                    });
                }
            }
        }
    }
}
