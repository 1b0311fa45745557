//! The gate that stands before every start: a pure function of the doubts about earlier calls.
//!
//! `docs/effects.md` has its table.

use std::{sync::Arc, time::Duration};

use super::likeness::Likeness;
use crate::{
    command::Command,
    journal::{Account, CallIndex, CallState, Doubt, DoubtKind, Effect, Found, Time},
};

/// For how long an equal call continues one that is in doubt. Services forget their keys.
const CONTINUES_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// For how long the effects of a failed script concern later scripts.
const UNTAKEN_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// How a new call stands to one doubt, as this build's commands read the two.
pub(super) struct Concern {
    pub(super) doubt: CallIndex,
    /// `None` if the two are calls of unrelated commands.
    pub(super) likeness: Option<Likeness>,
    /// Whether its agent no longer has its command, or cannot read its arguments.
    pub(super) is_orphan: bool,
    pub(super) is_repeatable: bool,
    /// Whether both were made beneath one call of a handler, with no model between.
    pub(super) is_in_the_same_batch: bool,
    /// Whether both are calls of the very same command of the same agent.
    pub(super) is_own: bool,
    /// Whether the new call is beneath a script.
    pub(super) is_in_a_script: bool,
    /// Whether it is about all the untaken results of that doubt's command, which has no `distinct_by`.
    pub(super) is_about_all_untaken: bool,
    /// Whether its `reconcile` has been asked for this call.
    pub(super) was_asked: bool,
}

impl Concern {
    pub(super) fn is_about(&self, earlier: &Effect) -> bool {
        self.doubt == earlier.node.index && !self.is_about_all_untaken
    }
}

/// What one doubt says about a new call.
enum Answer<'a> {
    Run,
    RunWithItsKey,
    Continue,
    Ask,
    /// Its `reconcile` must speak first.
    FindOut,
    Tell,
    Take(&'a Found),
}

pub(super) enum Ruling<'a> {
    FindOut(&'a Doubt),
    /// The call does not run. It takes the result of this equal one.
    Take(&'a Arc<Effect>, &'a Found),
    /// The call does not run. Its caller is told that these have happened.
    Tell(Vec<&'a Doubt>),
    Pass(Passage<'a>),
}

/// The terms on which a call may start.
#[derive(Default)]
pub(super) struct Passage<'a> {
    /// The doubts that a person must approve it in spite of, each with whether it is equal.
    pub(super) asks: Vec<(&'a Doubt, bool)>,
    pub(super) continues: Option<&'a Doubt>,
    /// An equal call that turned out not to have happened.
    pub(super) has_key_of: Option<&'a Doubt>,
    /// Whether it asks for results that other calls of its script may yet take.
    pub(super) asks_for_untaken: bool,
}

pub(super) fn gate<'a>(
    call: &CallState,
    command: &Command,
    concerns: &[Concern],
    account: &'a Account,
    now: Time,
) -> Ruling<'a> {
    let mut passage = Passage::default();
    let mut find_out = None;
    let mut tell = Vec::new();
    for concern in concerns {
        if concern.is_about_all_untaken {
            if let Some(doubt) = untaken_to_ask_about(call, concern, account, now) {
                passage.asks.push((doubt, false));
                passage.asks_for_untaken = true;
            }
            continue;
        }
        let Some(doubt) = account.open(concern.doubt) else {
            continue;
        };
        if doubt.is_untaken && !(concern.is_in_a_script && is_still_untaken(doubt, now)) {
            continue;
        }
        let is_equal = concern.likeness == Some(Likeness::Equal);
        let arose = if is_equal {
            doubt.arose_for_equals
        } else {
            doubt.arose
        };
        // Once its own model has heard, a doubt stays only for the equal calls that had been waiting.
        let hearers = [&call.node, &doubt.effect.node].map(|node| node.agent_above());
        let is_told = hearers.iter().any(|agent| doubt.heard_by.contains(agent));
        let has_heard = !is_equal && !doubt.is_untaken && is_told;
        if arose >= call.made_at || has_heard {
            continue;
        }
        match answer(doubt, concern, command, now) {
            Answer::Run => {}
            Answer::RunWithItsKey => passage.has_key_of = passage.has_key_of.or(Some(doubt)),
            Answer::Continue => passage.continues = passage.continues.or(Some(doubt)),
            Answer::Ask => passage.asks.push((doubt, is_equal)),
            Answer::FindOut => find_out = find_out.or(Some(doubt)),
            Answer::Tell => tell.push(doubt),
            Answer::Take(found) => return Ruling::Take(&doubt.effect, found),
        }
    }
    match find_out {
        Some(doubt) => Ruling::FindOut(doubt),
        None if tell.is_empty() => Ruling::Pass(passage),
        None => Ruling::Tell(tell),
    }
}

fn is_still_untaken(doubt: &Doubt, now: Time) -> bool {
    let failed_at = doubt.script_failed_at;
    failed_at.is_some_and(|failed_at| now.since(failed_at) < UNTAKEN_FOR)
}

/// One result stands for all that are untaken. If the call has been asked about, it is the same again.
fn untaken_to_ask_about<'a>(
    call: &CallState,
    concern: &Concern,
    account: &'a Account,
    now: Time,
) -> Option<&'a Doubt> {
    let newest = account.untaken_beside(account.get(concern.doubt)?)?;
    let mut shown = call.doubts_shown.iter().filter_map(|&it| account.get(it));
    let shown = shown.find(|shown| shown.is_untaken && shown.is_of_the_same_command(newest));
    Some(shown.unwrap_or(newest)).filter(|_| is_still_untaken(newest, now))
}

/// The first row that fits decides.
fn answer<'a>(doubt: &'a Doubt, concern: &Concern, command: &Command, now: Time) -> Answer<'a> {
    let is_void = matches!(doubt.kind, DoubtKind::Void);
    if concern.is_repeatable {
        return Answer::Run;
    }
    if concern.is_orphan && !doubt.is_narrowed && !is_void {
        return Answer::Ask;
    }
    let is_equal = match concern.likeness {
        None | Some(Likeness::Distinct) => return Answer::Run,
        Some(Likeness::Other)
            if concern.is_in_the_same_batch || doubt.is_narrowed || doubt.is_untaken =>
        {
            return Answer::Run;
        }
        Some(likeness) => likeness == Likeness::Equal,
    };
    match &doubt.kind {
        DoubtKind::Void if concern.is_own && is_equal => Answer::RunWithItsKey,
        DoubtKind::Void => Answer::Run,
        _ if !concern.is_own => Answer::Ask,
        DoubtKind::Untold(found) if is_equal => Answer::Take(found),
        DoubtKind::Untold(_) => Answer::Tell,
        _ if doubt.is_elsewhere => Answer::Ask,
        _ if command.0.reconcile.is_some() && !concern.was_asked => Answer::FindOut,
        _ if is_equal && can_continue(doubt, command, now) => Answer::Continue,
        DoubtKind::Lost | DoubtKind::Partial => Answer::Ask,
    }
}

fn can_continue(doubt: &Doubt, command: &Command, now: Time) -> bool {
    let is_recent = |since| now.since(since) < CONTINUES_FOR;
    doubt.continuable_since.is_some_and(is_recent)
        && doubt.effect.start.promise == command.promise()
        && doubt.was_an_agent() == command.sub_agent().is_some()
}
