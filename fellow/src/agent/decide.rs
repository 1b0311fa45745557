//! What to do next: a pure function of the journal and the run's settings.

use super::{
    Settings, Stop,
    compaction::{self, Cut},
    unusable::{self, Unusable},
};
use crate::{
    client::{Finish, Reply},
    command::Command,
    conversation::{Facts, NoticeCause, Phase, Progress, Turn, WaitingFor},
    message::Call,
};

/// How often in a row a model is asked to do better before the run gives up.
const MAX_CORRECTIONS: usize = 3;
const WARN_AT_REPEATS: usize = 3;
const STOP_AT_REPEATS: usize = 6;
/// A batch is made ready all at once, at some kilobytes a call.
const LONGEST_BATCH: usize = 1024;

pub(super) enum Next {
    Ask,
    Call(Vec<Due>),
    Compact(Cut),
    Notify(NoticeCause, String),
    Finish(String),
    Stop(Stop),
    /// Stop, and let the next run count the model's faults afresh.
    GiveUp(Stop),
    /// The request is too large, and nothing more can go.
    Overflow,
}

/// A call whose turn has come.
pub(super) struct Due {
    pub(super) call: Call,
    pub(super) progress: Progress,
    pub(super) lost_arguments: bool,
}

/// How this run stands. None of it is in the journal, so it starts afresh on resume.
pub(super) struct Standing {
    /// Why the run must do no more at all.
    pub(super) halt: Option<Stop>,
    /// Why the run must make no further request.
    pub(super) limit: Option<Stop>,
    /// Whether the provider has just refused the request as too large.
    pub(super) overflowed: bool,
    /// The size of what a request has beside its messages.
    pub(super) overhead: usize,
}

pub(super) fn decide(facts: &Facts, settings: &Settings, standing: &Standing) -> Next {
    let next = match (&facts.phase, &facts.last_reply) {
        (Phase::Calling(turn), _) => during_calls(turn, settings),
        (Phase::Answered, Some(reply)) => after_answer(reply, facts, settings),
        (Phase::Called, Some(reply)) => after_calls(reply, facts, settings),
        _ => Next::Ask,
    };
    match (next, standing.halt, standing.limit) {
        (Next::Ask | Next::Call(_), Some(stop), _) | (Next::Ask, _, Some(stop)) => Next::Stop(stop),
        (Next::Ask, ..) if standing.overflowed => {
            compaction::for_overflow(facts).map_or(Next::Overflow, Next::Compact)
        }
        (Next::Ask, ..) => compaction::for_budget(facts, settings, standing.overhead)
            .map_or(Next::Ask, Next::Compact),
        (next, ..) => next,
    }
}

/// The next call, with its read-only neighbours if it is read-only.
fn during_calls(turn: &Turn, settings: &Settings) -> Next {
    let rules = &settings.rules;
    let is_read_only = |call: &Call| {
        rules
            .registry
            .get(call.intended_name())
            .is_some_and(Command::is_read_only)
    };
    let mut batch: Vec<Due> = Vec::new();
    for (index, call, progress) in turn
        .unfinished()
        .take(LONGEST_BATCH.max(settings.max_parallel_calls))
    {
        let must_wait = progress.pending().is_some_and(|pending| {
            rules.approver.is_none() || pending.waiting_for() == WaitingFor::Result
        });
        if must_wait
            || batch
                .last()
                .is_some_and(|last| !(is_read_only(&last.call) && is_read_only(call)))
        {
            break;
        }
        let lost_arguments = turn.reply.lost_arguments_of(index);
        batch.push(Due {
            call: call.clone(),
            progress: progress.clone(),
            lost_arguments,
        });
    }
    if batch.is_empty() {
        Next::Stop(Stop::Waiting)
    } else {
        Next::Call(batch)
    }
}

fn after_answer(reply: &Reply, facts: &Facts, settings: &Settings) -> Next {
    if matches!(reply.finish(), Finish::Refusal | Finish::ContentFilter) {
        return Next::Stop(Stop::Refused);
    }
    match unusable::answer(reply, settings) {
        Ok(answer) => Next::Finish(answer),
        // Whether a long answer is worth more tokens is for the host to say, by resuming.
        Err(Unusable {
            stop: Stop::CutOff, ..
        }) if !facts.faults.gave_up => Next::GiveUp(Stop::CutOff),
        Err(Unusable { stop, .. }) if facts.faults.unusable_replies >= MAX_CORRECTIONS => {
            Next::GiveUp(stop)
        }
        Err(Unusable { advice, .. }) => Next::Notify(NoticeCause::UnusableReply, advice),
    }
}

fn after_calls(reply: &Reply, facts: &Facts, settings: &Settings) -> Next {
    if let Some(output) = &settings.output
        && reply
            .message()
            .calls()
            .iter()
            .any(|call| output.is_attempt(call))
    {
        let recent = &facts.view.history()[facts.faults.since..];
        let attempts = recent
            .iter()
            .filter(|message| message.calls().iter().any(|call| output.is_attempt(call)));
        return match output.in_calls(reply) {
            Some(json) => Next::Finish(json),
            None if attempts.count() > MAX_CORRECTIONS => Next::GiveUp(Stop::InvalidOutput),
            None => Next::Ask,
        };
    }
    let repeats = &facts.faults.repeats;
    match repeats.count() {
        _ if !settings.detect_loops => Next::Ask,
        STOP_AT_REPEATS.. => Next::GiveUp(Stop::Loop),
        count @ WARN_AT_REPEATS.. if !repeats.warned => Next::Notify(
            NoticeCause::RepeatedCalls,
            format!(
                "You have made the same call with the same result {count} times. Repeating it will \
                 not help: try something else, or give your answer."
            ),
        ),
        _ => Next::Ask,
    }
}
