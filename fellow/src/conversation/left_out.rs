//! The effects in the part of a conversation that a fork or a rewind leaves out.

use foldhash::HashSet;
use indexmap::IndexMap;

use crate::journal::{
    CallIndex, CallNode, DoubtKind, Effect, Entry, Facts, Journal, LeftOutEffect, LeftOutOutcome,
    Promise,
};

const SETTLED: &str = "(it was cut short, and the host found that it took effect)";

/// The calls that have had both an effect and a signal beneath them. A new pass would get the
/// effect's earlier result, and then wait for a signal that nothing causes again.
pub(super) fn calls_with_a_spent_signal(journal: &Journal) -> HashSet<CallIndex> {
    let mut with_an_effect = HashSet::default();
    let mut with_a_signal = HashSet::default();
    for (record, subject) in &journal.entries {
        let Some(node) = &subject.call else {
            continue;
        };
        let above = || node.ancestors().map(|call| call.index);
        match &record.entry {
            Entry::CallStarted { start, .. } => {
                if start.promise != Some(Promise::Resumable) {
                    with_an_effect.extend(above());
                }
                let continued = start.earlier.as_ref().and_then(|it| it.continues.as_ref());
                let continued = continued.and_then(|id| journal.facts.calls.index_of(id));
                for calls in [&mut with_an_effect, &mut with_a_signal] {
                    if continued.is_some_and(|earlier| calls.contains(&earlier)) {
                        calls.extend(above().chain([node.index]));
                    }
                }
            }
            Entry::CallFinished {
                remarks: Some(remarks),
                ..
            } => {
                if remarks.takes.is_some() {
                    with_an_effect.extend(above());
                }
                if remarks.takes_signal.is_some() {
                    with_a_signal.extend(above());
                }
            }
            _ => {}
        }
    }
    with_a_signal.retain(|call| with_an_effect.contains(call));
    with_a_signal
}

/// The calls that have taken the place of an earlier one, and so have ended the doubt about it.
pub(super) fn successors(journal: &Journal) -> impl Iterator<Item = CallIndex> {
    journal.entries.iter().filter_map(|(record, subject)| {
        let Entry::CallStarted { start, .. } = &record.entry else {
            return None;
        };
        let earlier = start.earlier.as_ref()?;
        if earlier.continues.is_none() && earlier.replaces.is_empty() {
            return None;
        }
        Some(subject.call.as_ref()?.index)
    })
}

/// The effects that had no result before the cut, of the calls that `is_chosen` picks.
///
/// The effects of a resumable command are those of its calls. One that is among the `unrepeatable`
/// also counts itself, if it has succeeded.
pub(super) fn effects_after(
    journal: &Journal,
    cut: usize,
    unrepeatable: &HashSet<CallIndex>,
    is_chosen: impl Fn(&CallNode) -> bool,
) -> Vec<LeftOutEffect> {
    let mut effects: IndexMap<&str, LeftOutEffect> = IndexMap::new();
    let mut resumable: HashSet<&str> = HashSet::default();
    for (position, (record, subject)) in journal.entries.iter().enumerate() {
        match (&record.entry, &subject.call) {
            (Entry::CallStarted { id, start }, Some(node)) if is_chosen(node) => {
                if start.promise == Some(Promise::Resumable) {
                    if !unrepeatable.contains(&node.index) {
                        continue;
                    }
                    resumable.insert(id);
                }
                let effect = Effect {
                    node: node.clone(),
                    start: start.clone(),
                };
                effects.entry(id).or_insert(LeftOutEffect {
                    effect: effect.to_public(),
                    outcome: Some(LeftOutOutcome::Lost),
                    agents: node.agents(),
                    private: start.private,
                    repeatable: start.repeatable,
                    promise: start.promise.zip(record.time),
                });
            }
            (Entry::CallNotStarted { id } | Entry::OutcomeSupplied { id, message: None }, _) => {
                effects.shift_remove(id.as_str());
            }
            (Entry::CallFinished { .. }, Some(node)) if position < cut => {
                effects.shift_remove(node.id.as_str());
            }
            (
                Entry::CallFinished {
                    message,
                    failure,
                    remarks,
                    ..
                },
                Some(node),
            ) => {
                if let Some(left_out) = effects.get_mut(node.id.as_str()) {
                    let took_effect = remarks.as_ref().and_then(|remarks| remarks.took_effect);
                    left_out.effect.result = Some(message.text().into_owned());
                    left_out.outcome = Some(LeftOutOutcome::Harmless);
                    if took_effect.unwrap_or(failure.is_none()) {
                        left_out.outcome = Some(LeftOutOutcome::Happened);
                    }
                }
            }
            (Entry::Branched { effects: older, .. }, _) if position >= cut => {
                effects.extend(older.iter().map(|older| (&*older.effect.id, older.clone())));
            }
            _ => {}
        }
    }
    let counts = |left_out: &LeftOutEffect| {
        left_out.outcome == Some(LeftOutOutcome::Happened)
            || !resumable.contains(&*left_out.effect.id)
    };
    let effects = effects.into_values();
    effects
        .filter_map(|effect| as_it_stands(effect, &journal.facts))
        .filter(counts)
        .collect()
}

/// The effect with what the origin's account knows of it. `None` if it did not happen.
fn as_it_stands(mut left_out: LeftOutEffect, origin: &Facts) -> Option<LeftOutEffect> {
    let index = origin.calls.index_of(&left_out.effect.id)?;
    let Some(doubt) = origin.account.get(index) else {
        let open = origin.calls.open(index);
        if open.is_some_and(|call| !call.children.is_empty()) {
            left_out.promise = None;
        }
        return Some(left_out);
    };
    // The fork does not have the recorded calls over which a continuation would go.
    if doubt.continuable_since.is_none() || origin.account.has_any_beneath(doubt) {
        left_out.promise = None;
    }
    let mut outcome = match &doubt.kind {
        DoubtKind::Void => return None,
        DoubtKind::Lost => {
            left_out.effect.result = None;
            LeftOutOutcome::Lost
        }
        DoubtKind::Partial => LeftOutOutcome::Partial,
        DoubtKind::Untold(found) => {
            // The host's words have not passed the hooks, so they cannot be quoted.
            let text = if found.is_raw {
                SETTLED.into()
            } else {
                found.message.text()
            };
            left_out.effect.result = Some(text.into_owned());
            LeftOutOutcome::Happened
        }
    };
    if outcome != LeftOutOutcome::Happened && doubt.has_successor() {
        outcome = LeftOutOutcome::Harmless;
    }
    left_out.outcome = Some(outcome);
    Some(left_out)
}
