//! Carries out a run, whether it is awaited, streamed or spawned.

use std::{future::pending, pin::pin, sync::Arc};

use futures_util::future::{BoxFuture, select_all};
use tracing::Instrument;

use super::{
    main_loop::MainLoop,
    options::{RunOptions, Start},
    state::AgentState,
};
use crate::{
    call::{Context, RunState},
    client::Usage,
    conversation::{Session, check_prompt},
    error::{Error, ErrorKind},
    event::Outcome,
    journal::{Ending, Entry, Facts, Stop, WaitingFor},
    trace,
};

pub(super) async fn run(options: RunOptions, run: &Arc<RunState>) -> Result<Outcome, Error> {
    let settings = &options.settings;
    let span = trace::run_span(
        settings.name.as_deref(),
        &*settings.clients[0],
        run.conversation.id(),
    );
    let mut usage = Usage::default();
    let cancel_if_dropped = run.cancel.drop_guard_ref();
    let ended = in_session(options, run, &mut usage)
        .instrument(span.clone())
        .await;
    cancel_if_dropped.disarm();

    let mut unrecorded = run.close_steering();
    unrecorded.extend(run.writer.take_unstored_steering());
    trace::record_usage(&span, usage);
    ended.map_err(|error| {
        trace::record_error(&span, &error);
        error.left_by(run.conversation.clone(), usage, unrecorded)
    })
}

/// `usage` is set to what the run has used, however it ends.
async fn in_session(
    mut options: RunOptions,
    run: &Arc<RunState>,
    usage: &mut Usage,
) -> Result<Outcome, Error> {
    options.mistake.take().map_or(Ok(()), Err)?;
    let conversation = &run.conversation;
    let session = if options.answers.is_empty() {
        Session::open(conversation, run.writer.clone()).await?
    } else {
        Box::pin(Session::open_same(conversation, run.writer.clone())).await?
    };
    let ended = hold(options, run, &session, usage).await;
    let outcome = ended.map(|ending| {
        conversation.read(|facts| {
            let last_reply = facts.root.last_reply.as_ref().map(|reply| reply.message());
            Outcome::new(ending, last_reply, facts.pending(), conversation.clone())
        })
    });
    if let Some(feed) = &run.feed {
        feed.seal();
    }
    session.close(outcome).await
}

/// All that the run does while it holds the conversation.
async fn hold(
    mut options: RunOptions,
    run: &Arc<RunState>,
    session: &Session,
    usage: &mut Usage,
) -> Result<Ending, Error> {
    let start = run.conversation.journal().entries.len();
    let finished = run.writer.read(|facts| already_finished(facts, &options));
    if let Some(ending) = finished
        && run.close_steering_if_all_read()
    {
        return Ok(ending);
    }
    let cancel_on = std::mem::take(&mut options.cancel_on);
    let (mut main_loop, opening) = set_up(options, run)?;
    begin(opening, run, session, start).await?;

    let working = async {
        run.open_steering()?;
        let ended = drive(&mut main_loop, cancel_on, session).await;
        run.close_steering();
        *usage = main_loop.agent().live().spent.total;
        let has_news = run.conversation.journal().entries.len() > start
            || run.writer.read(|facts| facts.is_unfinished);
        if has_news {
            record_end(&ended, run)?;
        }
        ended
    };
    session.record(pin!(working)).await
}

fn record_end(ended: &Result<Ending, Error>, run: &RunState) -> Result<(), Error> {
    let entry = match ended {
        Ok(ending) => Entry::RunEnded(Box::new(ending.clone())),
        Err(error) if run.writer.check().is_err() || error.kind() == ErrorKind::Busy => {
            return Ok(());
        }
        Err(error) => Entry::RunFailed {
            kind: error.kind(),
            may_pass: Some(error.is_retryable()),
        },
    };
    run.writer.add(None, entry)
}

/// Gives the loop, and the entries with which the run begins.
fn set_up(mut options: RunOptions, run: &Arc<RunState>) -> Result<(MainLoop, Vec<Entry>), Error> {
    let earlier_calls = options.for_earlier_calls();
    let opening = run.writer.read(|facts| opening(facts, &mut options))?;
    if let Some(output) = options.output.take() {
        options.settings().offer(output)?;
    }
    let agent = AgentState::of_run(options.settings, run.clone());
    agent.check_setup()?;

    let mut main_loop = MainLoop::new(Context::for_run(Arc::new(agent)));
    main_loop.earlier_calls = earlier_calls;
    if let Start::Step = options.start {
        main_loop.step_limit = (1, Stop::Stepped);
    }
    Ok((main_loop, opening))
}

async fn begin(
    opening: Vec<Entry>,
    run: &RunState,
    session: &Session,
    start: usize,
) -> Result<(), Error> {
    let has_prompt = matches!(opening.last(), Some(Entry::Prompt { .. }));
    let taken_up = run.writer.read(|facts| {
        let mut open = facts.open_calls();
        open.retain(|call| call.is_made() && !(call.in_background && call.pending().is_some()));
        open.iter().map(|call| call.node.clone()).collect()
    });
    if !opening.is_empty() {
        session.commit(opening).await?;
    }
    if let Some(feed) = &run.feed {
        let last = run.conversation.journal().entries.len() - 1;
        let prompt = if has_prompt { Some(last) } else { None };
        feed.begin(start, prompt, taken_up);
    }
    Ok(())
}

/// Runs the loop, and cancels it when something outside says so.
async fn drive(
    main_loop: &mut MainLoop,
    cancel_on: Vec<BoxFuture<'static, ()>>,
    session: &Session,
) -> Result<Ending, Error> {
    let run = main_loop.agent().run.clone();
    let cancelled = async {
        if cancel_on.is_empty() {
            return pending().await;
        }
        select_all(cancel_on).await;
    };
    let mut driving = pin!(main_loop.drive(|| run.close_steering_if_all_read()));
    let has_lost_the_lease = tokio::select! {
        biased;
        () = session.lost() => true,
        () = cancelled => false,
        ended = &mut driving => return ended,
    };
    run.cancel.cancel();
    let ended = driving.await;
    if has_lost_the_lease {
        let message = "the run lost its lease on the conversation";
        return Err(Error::new(ErrorKind::Busy, message));
    }
    ended
}

/// The ending to give again, if this run continues one that finished and there is nothing new.
fn already_finished(facts: &Facts, options: &RunOptions) -> Option<Ending> {
    let (Stop::Finished, text) = facts.root.ending.as_ref()? else {
        return None;
    };
    let wants_more = matches!(options.start, Start::Prompt(_))
        || options.output.is_some() && options.overrides.output != facts.root.overrides.output
        || !options.answers.is_empty();
    let has_work = facts.is_unfinished
        || !facts.root.unread_steering.is_empty()
        || facts
            .calls
            .background()
            .any(|call| call.pending().is_none());
    if wants_more || has_work {
        return None;
    }
    Some(Ending {
        stop: Stop::Finished,
        text: text.clone(),
        steps: 0,
        by_hook: false,
        usage: Default::default(),
        cost: Some(0.0),
    })
}

fn opening(facts: &Facts, options: &mut RunOptions) -> Result<Vec<Entry>, Error> {
    for id in options.answers.keys() {
        let call = facts.calls.open_by_id(id);
        if !call.is_some_and(|call| call.waits_for(WaitingFor::Result)) {
            let message = format!("no call {id:?} waits for a result");
            return Err(Error::new(ErrorKind::NotPending, message));
        }
    }
    let mut entries = facts.end_calls_left_aside();
    if let Start::Prompt(prompt) = &options.start {
        check_prompt(prompt)?;
        if !options.answers.is_empty() {
            return Err(Error::setup(
                "`answer` is for `resume` and `step`: a new prompt denies the call",
            ));
        }
        entries.extend(facts.entries_for_prompt(
            prompt.clone(),
            None,
            Some(options.overrides.clone()),
        ));
        return Ok(entries);
    }
    if facts.root.is_empty() {
        return Err(Error::setup(
            "the conversation is empty: start it with `run` or `push`",
        ));
    }
    options.continue_from(&facts.root)?;
    if options.overrides != *facts.root.overrides || facts.halt.is_some() {
        let run = Box::new(options.overrides.clone());
        entries.push(Entry::RunResumed { run });
    }
    Ok(entries)
}
