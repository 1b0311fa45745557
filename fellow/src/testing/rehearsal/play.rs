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
    journal::{Entry, Stop, WaitingFor},
};

/// Each run has fresh limits, so this many more runs than in the recording are taken for a loop.
const MAX_EXTRA_RUNS: usize = 20;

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
    let start = chat.journal().entries.len();
    let first_run = make_run(rehearsal, &chat)?;
    let commands = Commands::of(first_run.all_commands());
    check_live_reads(&rehearsal.live_reads, &commands)?;
    let live_reads = rehearsal.live_reads.clone();
    let matcher = Arc::new(Matcher::new(
        recording.clone(),
        index,
        chat.clone(),
        commands,
        live_reads,
    ));

    let ended = run_to_the_end(rehearsal, first_run, turn, &chat, &matcher).await;
    let failure_beneath = failure_in_a_call(&chat, start);
    let (is_whole, failure) = match (ended, failure_beneath) {
        (Ok(is_whole), None) => (is_whole, None),
        (Err(error), _) | (_, Some(error)) => (false, Some(error)),
    };
    let failure = match failure {
        // Every other turn would meet the same.
        Some(error)
            if matches!(
                error.kind(),
                ErrorKind::Setup | ErrorKind::Authentication | ErrorKind::Quota
            ) =>
        {
            return Err(error);
        }
        failure => failure.map(|error| Rules::default().words_of("", &error)),
    };
    let mut comparison = matcher.compare(is_whole);
    comparison
        .changes
        .extend(failure.map(|error| EffectChange::Unknown { error }));
    if comparison.changes.is_empty() && comparison.unreached_effects > 0 {
        let error = "it came to the end of the recording before it had made every recorded effect"
            .to_owned();
        comparison.changes.push(EffectChange::Unknown { error });
    }
    let journal = chat.journal();
    let played = &journal.entries[start..];
    // To the journal, the candidate's run is a resume.
    let opening = played.iter().take_while(|(record, _)| {
        matches!(record.entry, Entry::RunResumed { .. } | Entry::RunBegan)
    });
    let timeline = Timeline::of_part(&played[opening.count()..]);
    Ok(Played {
        timeline,
        comparison,
        is_whole,
    })
}

/// When a sub-agent's or a policy's request fails, the model above reads an error and goes on.
fn failure_in_a_call(chat: &Conversation, start: usize) -> Option<Error> {
    use ErrorKind::{Cancelled, Command, NoOutput, Unfinished};
    let journal = chat.journal();
    let mut causes = journal
        .records()
        .skip(start)
        .filter_map(|record| match &record.entry {
            Entry::CallFinished { cause, .. } => cause.0.as_ref()?.downcast_ref::<Error>(),
            _ => None,
        });
    let failure =
        causes.find(|error| !matches!(error.kind(), Cancelled | Command | NoOutput | Unfinished));
    failure.map(Error::duplicate)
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
    let mut resumes = 0;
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
        // `None` is the end that a recorded fatal error gives a run.
        let stop = match run_on_recorded_results.await {
            Ok(outcome) => {
                steps += outcome.steps();
                Some(outcome.stop())
            }
            Err(error) if error.kind() == ErrorKind::Command && matcher.take_fatal_error() => None,
            Err(error) => return Err(error),
        };
        if matcher.has_ended_the_run() {
            return Ok(false);
        }

        let has_decided = decide_in_the_background(chat, matcher).await?;
        // Nothing is on record of what the model would have done next.
        let is_past_the_recording = || {
            turn.was_cut_short && steps >= turn.replies.len() && matcher.has_matched_every_effect()
        };
        match stop {
            Some(Stop::Stepped) if is_past_the_recording() => return Ok(false),
            Some(Stop::Stepped) if steps > turn.replies.len() + MAX_EXTRA_RUNS => return Ok(false),
            Some(Stop::Stepped) => {}
            Some(Stop::Finished | Stop::Waiting) if has_decided => resumes += 1,
            Some(Stop::Finished) if let Some((after, _)) = interjections.front() => steps = *after,
            // The host went on after a limit or an error, and a wait gave it fresh limits too.
            None | Some(Stop::StepLimit | Stop::TokenLimit | Stop::TimeLimit)
                if resumes < turn.resumes =>
            {
                resumes += 1
            }
            _ => return Ok(true),
        }
        if resumes > turn.resumes + MAX_EXTRA_RUNS {
            return Err(Error::new(
                ErrorKind::Unfinished,
                "the model keeps asking in the background",
            ));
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
