//! What a failed script leaves in the account.
//!
//! A model corrects such a script and runs it again, from the top. So each effect that happened beneath
//! it becomes an *untaken* result, which an equal call of a later script takes in place of running.

use foldhash::HashMap;

use super::{
    account::{Account, Beneath, Doubt, DoubtKind, Found},
    call_state::CallState,
    facts::Facts,
    node::CallIndex,
    record::Time,
};

impl Facts {
    /// Whether this call is beneath a script, at any depth.
    pub(crate) fn is_in_a_script(&self, call: &CallState) -> bool {
        let mut above = self.calls.and_those_above(call).skip(1);
        above.any(CallState::is_a_script)
    }
}

impl Account {
    /// Takes in the effects beneath a script that has failed at this position and time.
    pub(super) fn leave_to_later_scripts(&mut self, all: &[Beneath], position: usize, time: Time) {
        let mut within: HashMap<CallIndex, Vec<Beneath>> = HashMap::default();
        for beneath in all {
            for above in beneath.effect.node.ancestors() {
                within.entry(above.index).or_default().push(beneath.clone());
            }
        }
        for beneath in all.iter().filter(|it| !it.effect.start.repeatable) {
            let node = &beneath.effect.node;
            let found = DoubtKind::Untold(Found::hooked(beneath.result.clone()));
            let is_new = self.get(node.index).is_none();
            if is_new {
                let doubt = Doubt::new(beneath.effect.clone(), found.clone(), position);
                self.add(doubt, node.agents());
            }
            self.change(node.index, |doubt| {
                doubt.script_failed_at = Some(time);
                // The model has yet to hear of this one, or somebody to find out what became of it.
                if doubt.is_open && !is_new {
                    return;
                }
                if beneath.happened_at.is_some() {
                    doubt.kind = found;
                } else if doubt.has_successor() || !matches!(doubt.kind, DoubtKind::Untold(_)) {
                    return;
                }
                doubt.is_open = true;
                doubt.is_untaken = true;
                doubt.is_narrowed = false;
                doubt.successor = None;
                doubt.arose = position;
                doubt.arose_for_equals = position;
                if let Some(within) = within.remove(&node.index) {
                    doubt.remains.beneath = within;
                }
            });
        }
    }

    /// Takes in that a call of a script was refused on account of these effects. Its model has been
    /// told that it can run the script again, and that nothing would then run twice.
    pub(super) fn keep_for_later_scripts(&mut self, effects: &[CallIndex], time: Time) {
        for &index in effects {
            self.change(index, |doubt| doubt.script_failed_at = Some(time));
        }
    }

    /// Ends the untaken results among these effects, which a call of a script has made its own by
    /// taking or continuing the call above them. Gives those.
    pub(super) fn take_along(&mut self, effects: &[Beneath]) -> Vec<Beneath> {
        let mut taken = Vec::new();
        for beneath in effects {
            self.change(beneath.effect.node.index, |doubt| {
                if doubt.is_open && doubt.is_untaken && beneath.happened_at.is_some() {
                    doubt.is_open = false;
                    taken.push(beneath.clone());
                }
            });
        }
        taken
    }
}
