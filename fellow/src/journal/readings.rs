//! The arguments of the effects in doubt, as this build's commands read them.
//!
//! It only saves work. Each is read once, and a call finds the few that concern it among many.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{
    account::{Account, DoubtKind},
    node::CallIndex,
};

/// Up to this many doubts about a command, a call simply looks at them all.
const FEW: usize = 32;

/// By the number of the account's group.
pub(crate) type Readings = HashMap<usize, GroupReadings>;

/// A call's arguments, in a form in which those that count as equal are the same.
#[derive(Clone)]
pub(crate) struct Reading {
    pub(crate) arguments: String,
    /// The value of each field that `distinct_by` names, if the call has it.
    pub(crate) fields: Vec<Option<String>>,
}

#[derive(Default)]
pub(crate) struct GroupReadings {
    /// The command that has read them, by the id of its input and by its `distinct_by`.
    pub(crate) reader: Option<(u64, Vec<String>)>,
    /// How many of the group's doubts have been read.
    pub(crate) count: usize,
    readings: HashMap<CallIndex, Reading>,
    by_arguments: HashMap<String, Vec<CallIndex>>,
    by_fields: HashMap<Vec<Option<String>>, Vec<CallIndex>>,
    lacking_a_field: Vec<CallIndex>,
    /// Those without `distinct_by`, by the outermost handler above them.
    by_batch: HashMap<Option<CallIndex>, Vec<CallIndex>>,
    unreadable: BTreeSet<CallIndex>,
}

impl GroupReadings {
    pub(crate) fn add(&mut self, index: CallIndex, reading: Reading, batch: Option<CallIndex>) {
        let equal = self.by_arguments.entry(reading.arguments.clone());
        equal.or_default().push(index);
        if reading.fields.is_empty() {
            self.by_batch.entry(batch).or_default().push(index);
        } else if reading.fields.contains(&None) {
            self.lacking_a_field.push(index);
        } else {
            self.by_fields
                .entry(reading.fields.clone())
                .or_default()
                .push(index);
        }
        self.readings.insert(index, reading);
    }

    pub(crate) fn note_unreadable(&mut self, index: CallIndex) {
        self.unreadable.insert(index);
    }

    pub(crate) fn get(&self, index: CallIndex) -> Option<&Reading> {
        self.readings.get(&index)
    }

    /// The doubts that the agent cannot read, and that therefore concern every effect.
    pub(crate) fn unreadable(&mut self, account: &Account) -> BTreeSet<CallIndex> {
        self.unreadable.retain(|&index| is_wide(index, account));
        self.unreadable.clone()
    }

    /// At least every open doubt that could hold up this call, which is within these batches.
    pub(crate) fn concerning(
        &mut self,
        call: &Reading,
        batches: &[CallIndex],
        is_repeatable: bool,
        account: &Account,
    ) -> BTreeSet<CallIndex> {
        let lacks_a_field = call.fields.contains(&None);
        if self.readings.len() <= FEW || lacks_a_field && !is_repeatable {
            return self.readings.keys().copied().collect();
        }
        let mut found = BTreeSet::new();
        if is_repeatable {
            return found;
        }
        let equal = self.by_arguments.get_mut(&call.arguments);
        let agreeing = self.by_fields.get_mut(&call.fields);
        for doubts in [equal, agreeing, Some(&mut self.lacking_a_field)]
            .into_iter()
            .flatten()
        {
            doubts.retain(|&index| account.open(index).is_some());
            found.extend(doubts.iter());
        }
        self.by_batch.retain(|batch, doubts| {
            if batch.is_none_or(|batch| !batches.contains(&batch)) {
                // For all the untaken results of a command, the gate looks at one.
                let is_untaken = |index| account.get(index).is_some_and(|doubt| doubt.is_untaken);
                doubts.retain(|&index| is_wide(index, account) && !is_untaken(index));
                found.extend(doubts.iter());
            }
            !doubts.is_empty()
        });
        found
    }
}

/// Whether a doubt still concerns calls with other arguments.
fn is_wide(index: CallIndex, account: &Account) -> bool {
    let doubt = account.open(index);
    doubt.is_some_and(|doubt| !doubt.is_narrowed && !matches!(doubt.kind, DoubtKind::Void))
}
