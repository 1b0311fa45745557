//! Lets the candidate play one turn.

use std::{
    collections::{BTreeSet, VecDeque},
    future::ready,
    sync::Arc,
};

use super::{
    Rehearsal,
    commands::Commands,
    matcher::{Comparison, Matcher},
    recording::{Recording, Turn},
    turn::EffectChange,
};
use crate::{
    agent::Run,
    call::{Rules, StandIn},
    command::{Command, policy::Approval},
    conversation::Conversation,
    error::{Error, ErrorKind},
    event::timeline::Timeline,
    journal::{Stop, WaitingFor},
};

pub(super) struct Played {
    pub(super) timeline: Timeline,
    pub(super) comparison: Comparison,
    /// Whether the model went as far as it wanted to.
    pub(super) is_whole: bool,
}

pub(super) async fn play(
    rehearsal: &Rehearsal,
    recording: &Arc<Recording>,
    index: usize,
) -> Result<Played, Error> {
    let turn = &recording.turns[index];
    let chat = recording.at_the_start_of(turn)?;
    let first_run = make_run(rehearsal, &chat)?;
    let commands = Commands::of(first_run.all_commands());
    check_live_reads(&rehearsal.live_reads, &commands)?;
    let live_reads = rehearsal.live_reads.clone();
    let matcher = Arc::new(Matcher::new(recording.clone(), index, commands, live_reads));

    let ended = run_to_the_end(rehearsal, first_run, turn, &chat, &matcher).await;
    let (is_whole, failure) = match ended {
        Ok(is_whole) => (is_whole, None),
        Err(error) if error.kind() == ErrorKind::Command && matcher.has_given_a_fatal_error() => {
            (true, None)
        }
        // Every other turn would meet the same.
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::Setup | ErrorKind::Authentication | ErrorKind::Quota
            ) =>
        {
            return Err(error);
        }
        Err(error) => (false, Some(Rules::default().words_of("", &error))),
    };
    let mut comparison = matcher.compare(is_whole);
    comparison
        .changes
        .extend(failure.map(|error| EffectChange::Unknown { error }));
    let timeline = Timeline::of_part(&chat.journal().entries[turn.positions.start..]);
    Ok(Played {
        timeline,
        comparison,
        is_whole,
    })
}

/// Gives whether the model went as far as it wanted to.
async fn run_to_the_end(
    rehearsal: &Rehearsal,
    mut run: Run,
    turn: &Turn,
    chat: &Conversation,
    matcher: &Arc<Matcher>,
) -> Result<bool, Error> {
    let mut interjections: VecDeque<_> = turn.interjections.iter().cloned().collect();
    let mut steps = 0;
    loop {
        while let Some((_, message)) = interjections.pop_front_if(|(after, _)| *after <= steps) {
            chat.push(message).await?;
        }
        if turn.was_cut_short || !interjections.is_empty() {
            run = run.for_one_step();
        }
        let approver = matcher.clone();
        let run_on_recorded_results = run
            .with_stand_in(matcher.clone())
            .approver(move |call| ready(approver.decide(&call)));
        let outcome = run_on_recorded_results.await?;
        steps += outcome.steps();
        if matcher.has_ended_the_run() {
            return Ok(false);
        }

        let has_decided = decide_in_the_background(chat, matcher).await?;
        match outcome.stop() {
            // Nothing is on record of what the model would have done next.
            Stop::Stepped if turn.was_cut_short && steps >= turn.replies.len() => return Ok(false),
            Stop::Stepped => {}
            Stop::Finished | Stop::Waiting if has_decided => {}
            Stop::Finished => match interjections.front() {
                Some((after, _)) => steps = *after,
                None => return Ok(true),
            },
            _ => return Ok(true),
        }
        run = make_run(rehearsal, chat)?;
    }
}

/// No approver is asked about such calls. Gives whether any was decided.
async fn decide_in_the_background(chat: &Conversation, matcher: &Matcher) -> Result<bool, Error> {
    let mut has_decided = false;
    for call in chat.pending() {
        if call.waiting_for() != WaitingFor::Approval {
            continue;
        }
        let decided = match matcher.decide(&call).split().0 {
            Approval::Approve => chat.approve(call.id()).await,
            Approval::WithArguments(edited) => chat.approve(call.id()).with_arguments(edited).await,
            Approval::Deny(reason) => chat.deny(call.id(), reason).await,
            _ => continue,
        };
        decided?;
        has_decided = true;
    }
    Ok(has_decided)
}

fn make_run(rehearsal: &Rehearsal, chat: &Conversation) -> Result<Run, Error> {
    let run = (rehearsal.make_run)(chat);
    if !run.resumes(chat) {
        return Err(Error::setup(
            "the fn of a rehearsal must give `agent.resume(chat)`, for the conversation that it is given",
        ));
    }
    Ok(run)
}

fn check_live_reads(names: &BTreeSet<String>, commands: &Commands) -> Result<(), Error> {
    let is_a_read = |name: &&String| commands.get(name).is_some_and(Command::is_read_only);
    match names.iter().find(|name| !is_a_read(name)) {
        Some(name) => Err(Error::setup(format!(
            "`live_reads` names `{name}`, which is no `read_only` command of the agent"
        ))),
        None => Ok(()),
    }
}
