//! What to do next: a pure function of the journal and the run's settings.

use std::{collections::HashMap, sync::Arc};

use foldhash::HashSet;

use super::{
    compaction::{self, Compaction},
    dispatch,
    settings::Settings,
    unusable::{self, Unusable},
};
use crate::{
    client::{Finish, Reply},
    command::Command,
    journal::{
        CallIndex, CallNode, CallState, Entry, Facts, NoticeCause, Overrides, Phase, Stop, Thread,
        Time, Turn,
    },
    message::{Call, Message},
};

/// How often in a row a model is asked to do better before the run gives up.
const MAX_CORRECTIONS: usize = 3;
const WARN_AT_REPEATS: usize = 3;
const STOP_AT_REPEATS: usize = 6;

pub(super) enum Next {
    Ask,
    Call(Vec<Due>),
    Compact(Compaction),
    /// Tell the model of the first outcome that the host has settled.
    TellSettled,
    Record(Entry),
    /// The run cannot get to the user's message, which then counts as if it had come after the run.
    TakeSteeringAsPrompt,
    /// The calls in the background have gone as far as they can, and the rest is not for this run.
    StayHalted,
    Finish(String),
    Stop(Stop),
    /// Stop, and let the next run count the model's faults afresh.
    GiveUp(Stop),
    /// The request is too large, and nothing more can go.
    Overflow,
}

/// A call whose turn has come.
pub(super) struct Due {
    pub(super) node: Arc<CallNode>,
    /// The overrides of the run that made it, if that is not this one.
    pub(super) made_under: Option<Arc<Overrides>>,
}

/// How this run stands. None of it is in the journal, so it starts afresh on resume.
pub(super) struct Standing<'a> {
    /// The call that the agent serves, if it is a sub-agent.
    pub(super) agent: Option<&'a CallNode>,
    pub(super) now: Time,
    /// Why the run must do no more at all.
    pub(super) halt: Option<Stop>,
    /// Whether it may take only the calls in the background, for as long as the conversation is halted.
    pub(super) keeps_the_halt: bool,
    /// Why the run must make no further request.
    pub(super) limit: Option<Stop>,
    pub(super) has_replied: bool,
    /// The calls that have gone as far as they can in this run.
    pub(super) held: &'a HashSet<CallIndex>,
    /// The results that the host has given this run for pending calls.
    pub(super) answers: &'a HashMap<String, Message>,
    /// Whether the provider has just refused the request as too large.
    pub(super) overflowed: bool,
    /// Whether the model has just failed to write a summary.
    pub(super) cannot_summarize: bool,
    /// The size of what a request has beside its messages.
    pub(super) overhead: usize,
}

pub(super) fn decide(facts: &Facts, settings: &Settings, standing: &Standing<'_>) -> Next {
    let thread = facts.thread(standing.agent);
    let is_root = standing.agent.is_none();
    let next = match (&thread.phase, &thread.last_reply) {
        _ if is_root && let Some(call) = facts.first_expired(standing.now) => {
            Next::Record(Entry::expired(call.call_id()))
        }
        _ if let Some(due) = in_background(facts, standing) => Next::Call(vec![due]),
        _ if standing.keeps_the_halt && facts.halt.is_some() => Next::StayHalted,
        (Phase::Calling(_), _) => during_calls(facts, thread, settings, standing),
        // Steering counts as read only if a request can follow.
        _ if !thread.unread_steering.is_empty() => match standing.halt.or(standing.limit) {
            Some(stop) => Next::Stop(stop),
            None => Next::Record(Entry::SteeringRead),
        },
        _ if thread.faults.rejected_replies > MAX_CORRECTIONS => Next::GiveUp(Stop::Rejected),
        (Phase::Answered, Some(reply)) => after_answer(reply, thread, settings, standing),
        (Phase::Called(turn), Some(reply)) => after_calls(reply, turn, thread, settings),
        _ => Next::Ask,
    };
    match (next, standing.halt) {
        (Next::Ask | Next::Call(_) | Next::Stop(Stop::Waiting), Some(stop)) => Next::Stop(stop),
        // The run was cut short in a decided call in the background, after the model's answer.
        (Next::Finish(_) | Next::StayHalted, Some(stop))
            if is_root && facts.has_background_work(standing.now) =>
        {
            Next::Stop(stop)
        }
        (Next::Stop(Stop::Waiting) | Next::StayHalted, None) if thread.has_unread_prompt() => {
            Next::TakeSteeringAsPrompt
        }
        (Next::Ask, None) => before_request(facts, thread, settings, standing),
        (next, _) => next,
    }
}

fn before_request(
    facts: &Facts,
    thread: &Thread,
    settings: &Settings,
    standing: &Standing<'_>,
) -> Next {
    if let Some(stop) = standing.limit {
        return Next::Stop(stop);
    }
    if standing.agent.is_none() && !facts.settled.is_empty() {
        return Next::TellSettled;
    }
    if standing.overflowed {
        return compaction::for_overflow(thread).map_or(Next::Overflow, Next::Compact);
    }
    if standing.cannot_summarize {
        return Next::Ask;
    }
    compaction::for_budget(thread, settings, standing.overhead).map_or(Next::Ask, Next::Compact)
}

/// The first call in the background that can go on.
fn in_background(facts: &Facts, standing: &Standing<'_>) -> Option<Due> {
    if standing.agent.is_some() {
        return None;
    }
    let is_answered = |call: &CallState| standing.answers.contains_key(&call.node.id);
    let mut background = facts.calls.background();
    let decided = background.find(|call| {
        let is_decided = facts.can_go_on(call, standing.now)
            || !standing.answers.is_empty() && facts.calls.any_within(call, is_answered);
        is_decided && !standing.held.contains(&call.node.index)
    })?;
    Some(Due {
        node: decided.node.clone(),
        made_under: decided.made_under.clone(),
    })
}

/// The next call, with its read-only neighbours if it is read-only.
fn during_calls(
    facts: &Facts,
    thread: &Thread,
    settings: &Settings,
    standing: &Standing<'_>,
) -> Next {
    let registry = &settings.rules.registry;
    let is_read_only = |due: &Due| {
        let command = registry.get(due.node.call().intended_name());
        command.is_some_and(Command::is_read_only)
    };
    let mut batch: Vec<Due> = Vec::new();
    for call in facts.unfinished(thread) {
        let due = due(call, settings);
        let can_join = batch
            .last()
            .is_none_or(|last| is_read_only(last) && is_read_only(&due));
        if !can_join || standing.held.contains(&due.node.index) {
            break;
        }
        batch.push(due);
    }
    if batch.is_empty() {
        return Next::Stop(Stop::Waiting);
    }
    Next::Call(batch)
}

pub(super) fn due(call: &CallState, settings: &Settings) -> Due {
    Due {
        node: dispatch::resolve(&call.node, &settings.rules.registry),
        made_under: call.made_under.clone(),
    }
}

fn after_answer(
    reply: &Reply,
    thread: &Thread,
    settings: &Settings,
    standing: &Standing<'_>,
) -> Next {
    if reply.finish() == Finish::Paused {
        return Next::Ask;
    }
    let Unusable { stop, advice } = match unusable::answer(reply, &thread.earlier_pieces, settings)
    {
        Ok(answer) => return Next::Finish(answer),
        Err(unusable) => unusable,
    };
    // Whether a refusal or a long answer is worth more tokens is for the host to say, by resuming.
    let is_for_the_host = match stop {
        Stop::Refused => standing.has_replied || standing.agent.is_some(),
        Stop::CutOff => !thread.faults.gave_up,
        _ => false,
    };
    if is_for_the_host || thread.faults.unusable_replies >= MAX_CORRECTIONS {
        return Next::GiveUp(stop);
    }
    notice(NoticeCause::UnusableReply, advice)
}

fn after_calls(reply: &Reply, turn: &Turn, thread: &Thread, settings: &Settings) -> Next {
    let is_attempt = |call: &Call| {
        let output = settings.output.as_ref();
        output.is_some_and(|output| output.is_attempt(call))
    };
    if let Some(output) = &settings.output
        && turn.reply.calls().iter().any(is_attempt)
    {
        let mut others = turn.reply.calls().iter().zip(turn.results());
        let has_failure = others.any(|(call, (_, result))| {
            !is_attempt(call) && result.is_some_and(|result| result.is_error())
        });
        let recent = thread.view.history()[thread.faults.since..].iter();
        let attempts = recent.filter(|message| message.calls().iter().any(is_attempt));
        return match output.in_calls(reply) {
            Some(json) if !has_failure && !turn.has_surprise => Next::Finish(json),
            _ if attempts.count() > MAX_CORRECTIONS => Next::GiveUp(Stop::InvalidOutput),
            Some(_) => notice(
                NoticeCause::UnusableReply,
                "Your final answer does not count, since you sent it beside a call that did not go \
                 as you had expected. Read that result, and then give your answer again.",
            ),
            None => Next::Ask,
        };
    }
    if !settings.detect_loops {
        return Next::Ask;
    }
    let repeats = &thread.faults.repeats;
    match repeats.count() {
        STOP_AT_REPEATS.. => Next::GiveUp(Stop::Loop),
        count @ WARN_AT_REPEATS.. if !repeats.warned => notice(
            NoticeCause::RepeatedCalls,
            format!(
                "You have made the same call with the same result {count} times. Repeating it will \
                 not help: try something else, or give your answer."
            ),
        ),
        _ => Next::Ask,
    }
}

fn notice(cause: NoticeCause, text: impl Into<String>) -> Next {
    let text = text.into();
    Next::Record(Entry::Notice { cause, text })
}
