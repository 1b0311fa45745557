//! The gate's table, written a second time, to tell whether a question about a repeat is called for.
//!
//! It is held only against questions. Whether a call may run without one is for the bank to say.

use super::{
    history::{Fate, History, PastCall},
    order::serves,
    scenario::{JobId, Kind, Payer, Promise, Scenario, Work},
};

pub(super) struct Table<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) history: &'a History,
    /// The payers as they are now.
    pub(super) payers: &'a [Payer],
    /// The bills that `reconcile` could not find out about in this run.
    pub(super) failed_lookups: &'a [JobId],
}

/// Which command a job needs, by whatever name.
#[derive(PartialEq)]
enum Needed {
    Payer(usize),
    Batch(Promise),
    SubAgent,
    Form,
    Look,
}

impl Table<'_> {
    pub(super) fn calls_for_a_question(&self, new: &PastCall) -> bool {
        if new.was_asked_as_repeat || self.was_open_in_the_original(new) {
            return true;
        }
        let others = self.history.calls.iter();
        let mut others = others.filter(|other| !std::ptr::eq(*other, new));
        others.any(|earlier| {
            let is_about_it = self.needed(earlier) == self.needed(new);
            !self.is_above(earlier, new)
                && self.is_in_doubt(earlier, new)
                && (self.has_lost_its_command(earlier) || is_about_it && self.asks(earlier, new))
        })
    }

    /// The rows, in their order.
    fn asks(&self, earlier: &PastCall, new: &PastCall) -> bool {
        let payer = self.payer(earlier);
        if payer.is_some_and(|payer| payer.kind == Kind::Repeatable) {
            return false;
        }
        let is_equal = earlier.arguments == new.arguments;
        let words = |call: &PastCall| (call.job, call.arguments["memo"].clone());
        let is_edited_twin = payer.is_some() && words(earlier) == words(new);
        if self.is_distinct_by_job(new) {
            if earlier.job != new.job {
                return false;
            }
        } else if !is_equal
            && !is_edited_twin
            && (self.is_narrowed(earlier, new) || self.is_sibling(earlier, new))
        {
            return false;
        }
        let was_refused = earlier.was_asked_as_repeat && !earlier.was_approved_as_repeat;
        let is_elsewhere = self.was_open_in_the_original(earlier)
            && (was_refused || !self.history.has_started(earlier));
        if earlier.depth() != new.depth() || is_elsewhere {
            return true;
        }
        let can_reconcile = payer.is_some_and(|payer| payer.reconciles);
        if can_reconcile && !self.failed_lookups.contains(&earlier.job) {
            return false;
        }
        if self.happened_at(earlier).is_some() {
            return false;
        }
        !(is_equal && self.can_be_continued(earlier, new))
    }

    fn is_in_doubt(&self, earlier: &PastCall, new: &PastCall) -> bool {
        if self.was_open_in_the_original(earlier) {
            return true;
        }
        // A handler or a sub-agent that is continued has not heard what has come about since.
        let may_be_continued = !earlier.above.is_empty() && !new.above.is_empty();
        if !self.is_effect(earlier) || !may_be_continued && self.is_replaced(earlier, new) {
            return false;
        }
        let Some(position) = self.happened_at(earlier) else {
            return true;
        };
        // A result that reaches its caller in the ordinary way leaves no doubt.
        let is_late =
            earlier.was_in_background || self.history.settled.contains_key(&earlier.key());
        let is_told = self.history.has_root_replied(position, new.replied_at);

        // Its handler may have been cut short before it could read the result.
        let parent = earlier
            .above
            .last()
            .and_then(|above| self.history.find(&above.id));
        let parent = parent.map(|index| &self.history.calls[index]);
        let may_be_unread =
            parent.is_some_and(|it| it.was_dropped || it.fate() == Some(Fate::Failed));
        earlier.may_be_left_out() || (is_late || may_be_unread) && (!is_told || may_be_continued)
    }

    /// Whether it has started, and may have had an effect.
    fn is_effect(&self, call: &PastCall) -> bool {
        let needed = self.needed(call);
        if needed == Needed::Look {
            return false;
        }
        // The host has answered it, or it has taken an earlier call's result.
        if !self.history.has_started(call) {
            return call.fate() == Some(Fate::Succeeded);
        }
        let is_cleared = matches!(self.history.settled.get(&call.key()), Some((false, _)));
        let acts_only_through_calls =
            matches!(needed, Needed::SubAgent | Needed::Batch(Promise::Resumable));
        let did_nothing_itself = is_cleared
            || call.fate() == Some(Fate::Refused)
            || acts_only_through_calls && call.fate() == Some(Fate::Failed);
        !did_nothing_itself
            || self.history.beneath(call).any(|it| self.is_effect(it))
            || self.may_continue_an_effect(call)
    }

    fn may_continue_an_effect(&self, call: &PastCall) -> bool {
        let earlier = self.history.calls.iter();
        let mut earlier = earlier.take_while(|other| !std::ptr::eq(*other, call));
        earlier.any(|other| {
            other.arguments == call.arguments
                && other.fate() != Some(Fate::Succeeded)
                && self.has_kept_its_promise(other)
                && self.is_effect(other)
        })
    }

    /// The position at which it became known that it has happened.
    fn happened_at(&self, call: &PastCall) -> Option<usize> {
        match (call.result, self.history.settled.get(&call.key())) {
            (Some((position, Fate::Succeeded)), _) | (_, Some(&(true, position))) => Some(position),
            _ => None,
        }
    }

    fn was_open_in_the_original(&self, call: &PastCall) -> bool {
        let outermost = call.above.first().and_then(|it| self.history.find(&it.id));
        let outermost = outermost.map_or(call, |index| &self.history.calls[index]);
        self.history.copied_at.iter().any(|&copied_at| {
            outermost.replied_at <= copied_at
                && call.result.is_none_or(|(ended, _)| ended > copied_at)
        })
    }

    fn has_lost_its_command(&self, call: &PastCall) -> bool {
        match self.needed(call) {
            Needed::Payer(index) => !serves(index, &self.payers[index], &call.name),
            _ => false,
        }
    }

    /// Whether it is a call above the new one, or one that such a call continues.
    fn is_above(&self, earlier: &PastCall, new: &PastCall) -> bool {
        let above = new.above.iter().filter_map(|it| self.history.find(&it.id));
        let mut above = above.map(|index| &self.history.calls[index]);
        above.any(|call| call.arguments == earlier.arguments && call.depth() == earlier.depth())
    }

    /// The calls of the same agent's same command that were made after this one had ended, and
    /// that ended before the new one was made.
    fn between(&self, earlier: &PastCall, new: &PastCall) -> impl Iterator<Item = &PastCall> {
        let ended_at = earlier.result.map_or(usize::MAX, |(position, _)| position);
        self.history.calls.iter().filter(move |call| {
            !call.is_left_out
                && !earlier.may_be_left_out()
                && call.replied_at > ended_at
                && call.result.is_some_and(|(ended, _)| ended < new.replied_at)
                && self.history.has_started(call)
                && self.needed(call) == self.needed(earlier)
                && call.depth() == earlier.depth()
        })
    }

    fn is_replaced(&self, earlier: &PastCall, new: &PastCall) -> bool {
        self.between(earlier, new).any(|call| {
            // A continuation that fails is in doubt for all that the earlier call had done.
            let takes_its_place = if self.has_kept_its_promise(earlier) {
                call.fate() == Some(Fate::Succeeded)
            } else {
                call.was_approved_as_repeat
            };
            call.arguments == earlier.arguments && takes_its_place
        })
    }

    fn is_narrowed(&self, earlier: &PastCall, new: &PastCall) -> bool {
        // The question about a handler's call need not have named its siblings.
        let is_a_models =
            |call: &PastCall| call.above.last().is_none_or(|above| above.is_sub_agent);
        let mut between = self.between(earlier, new);
        !self.is_replaced(earlier, new)
            && between.any(|call| call.was_approved_as_repeat && is_a_models(call))
    }

    /// Whether it was made beneath the handler that makes the new call, or beneath one which that
    /// handler continues, with no model between.
    fn is_sibling(&self, earlier: &PastCall, new: &PastCall) -> bool {
        let Some(parent) = new.above.last().filter(|it| !it.is_sub_agent) else {
            return false;
        };
        !earlier.may_be_left_out()
            && earlier.is_beneath(&parent.id)
            && earlier.agent() == new.agent()
    }

    fn can_be_continued(&self, earlier: &PastCall, new: &PastCall) -> bool {
        let has_failed_before = self.history.calls.iter().any(|other| {
            other.key() != earlier.key()
                && other.key() != new.key()
                && other.arguments == earlier.arguments
                && other.fate() != Some(Fate::Succeeded)
                && self.history.has_started(other)
        });
        let is_recent =
            earlier.replied_at > self.history.day_passed_at && !earlier.may_be_left_out();
        self.has_kept_its_promise(earlier) && !has_failed_before && is_recent
    }

    /// Whether its command was, and still is, idempotent, resumable or a sub-agent.
    fn has_kept_its_promise(&self, call: &PastCall) -> bool {
        match self.needed(call) {
            Needed::Payer(index) => {
                let then = self.history.starts.get(&call.key());
                let then = then.map(|payers| payers[index].kind);
                then == Some(Kind::Idempotent) && self.payers[index].kind == Kind::Idempotent
            }
            Needed::Batch(promise) => promise != Promise::Plain,
            Needed::SubAgent => true,
            Needed::Form | Needed::Look => false,
        }
    }

    fn is_distinct_by_job(&self, call: &PastCall) -> bool {
        match self.needed(call) {
            Needed::Payer(index) => self.payers[index].is_distinct,
            Needed::Batch(_) => self.scenario.batches_are_distinct,
            _ => false,
        }
    }

    fn payer(&self, call: &PastCall) -> Option<Payer> {
        Some(self.payers[self.scenario.job(call.job)?.payer()?])
    }

    fn needed(&self, call: &PastCall) -> Needed {
        match self.scenario.job(call.job).map(|job| &job.work) {
            Some(Work::Pay { payer, .. }) => Needed::Payer(*payer),
            Some(Work::Batch(batch)) => Needed::Batch(batch.promise),
            Some(Work::Delegate { .. }) => Needed::SubAgent,
            Some(Work::Form) => Needed::Form,
            Some(Work::Look) | None => Needed::Look,
        }
    }
}
