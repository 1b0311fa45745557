//! Carries out a run, whether it is awaited, streamed or spawned.

use std::{collections::HashSet, future::pending, pin::pin, sync::Arc};

use futures_util::future::{BoxFuture, select_all};
use tracing::Instrument;

use super::{
    ending::{note_drain, record_end},
    main_loop::MainLoop,
    options::{RunOptions, Start},
    state::AgentState,
};
use crate::{
    call::{Context, Rules, RunState},
    client::Usage,
    conversation::{Arrivals, Identity, Session, check_prompt},
    error::{Error, ErrorKind},
    event::Outcome,
    journal::{Ending, Entry, Facts, Stop, Time, WaitingFor},
    metrics, trace,
};

/// The future is boxed so that the engine is compiled once, in this crate. An `async fn` would be
/// compiled again in each crate that awaits a run.
pub(super) fn run(
    options: RunOptions,
    run: Arc<RunState>,
) -> BoxFuture<'static, Result<Outcome, Error>> {
    Box::pin(in_span(Box::new(options), run))
}

async fn in_span(options: Box<RunOptions>, run: Arc<RunState>) -> Result<Outcome, Error> {
    let settings = &options.settings;
    let span = trace::run_span(
        settings.name.as_deref(),
        &*settings.clients[0],
        run.conversation.id(),
    );
    let name = settings.name.clone();
    let began = metrics::start();
    let mut usage = Usage::default();
    let cancel_if_dropped = run.reception.cancel.drop_guard_ref();
    let ended = in_session(options, &run, &mut usage)
        .instrument(span.clone())
        .await;
    cancel_if_dropped.disarm();

    let mut unrecorded = run.reception.close();
    unrecorded.extend(run.writer.take_unstored_steering());
    trace::record_usage(&span, usage);
    metrics::record_run(name.as_deref(), ended.as_ref().err(), began);
    ended.map_err(|error| {
        trace::record_error(&span, &error);
        error.left_by(run.conversation.clone(), usage, unrecorded)
    })
}

/// `usage` is set to what the run has used, however it ends.
async fn in_session(
    mut options: Box<RunOptions>,
    run: &Arc<RunState>,
    usage: &mut Usage,
) -> Result<Outcome, Error> {
    let conversation = &run.conversation;
    let is_by_a_worker = options.session.is_some();
    let session = match options.session.take() {
        Some(session) => session.hand_to(run.writer.clone()),
        None => {
            options.mistake.take().map_or(Ok(()), Err)?;
            let identity = if options.answers.is_empty() {
                Identity::Any
            } else {
                Identity::Same
            };
            Session::open_as(conversation, run.writer.clone(), identity).await?
        }
    };
    let ended = hold(options, is_by_a_worker, run, &session, usage).await;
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
    mut options: Box<RunOptions>,
    is_by_a_worker: bool,
    run: &Arc<RunState>,
    session: &Session,
    usage: &mut Usage,
) -> Result<Ending, Error> {
    let start = run.conversation.journal().entries.len();
    let finished = run.writer.read(|facts| already_finished(facts, &options));
    if let Some(ending) = finished
        && !is_by_a_worker
        && run.reception.close_unless_more_than(Arrivals::default())
    {
        return Ok(ending);
    }
    let cancel_on = std::mem::take(&mut options.cancel_on);
    let (mut main_loop, opening) = match set_up(*options, is_by_a_worker, run) {
        Ok(set_up) => set_up,
        // Without an end, the worker would take its attempt for a crash.
        Err(error) if is_by_a_worker => {
            let ended = Err(error);
            record_end(&ended, false, &Rules::default(), run)?;
            return ended;
        }
        Err(error) => return Err(error),
    };
    let has_prompt = matches!(opening.last(), Some(Entry::Prompt { .. }));
    begin(opening, has_prompt, run, session, start).await?;
    // A prompt, and a worker's attempt, show where their run began.
    if !has_prompt && !is_by_a_worker && run.writer.read(is_due) {
        run.writer.add(None, Entry::RunBegan)?;
    }

    let working = async {
        let mut ended = drive(&mut main_loop, cancel_on, session).await;
        run.reception.close();
        *usage = main_loop.agent().live().spent.total;
        if let Ok(ending) = &mut ended {
            note_drain(ending, run);
        }
        let has_news = run.conversation.journal().entries.len() > start || run.writer.read(is_due);
        if has_news {
            record_end(
                &ended,
                main_loop.leaves_background_work(ended.is_err()),
                &main_loop.settings().rules,
                run,
            )?;
        }
        ended
    };
    session.record(&run.reception, pin!(working)).await
}

fn is_due(facts: &Facts) -> bool {
    facts.is_unfinished() || facts.due_at().is_some_and(|time| time <= Time::now())
}

/// Gives the loop, and the entries with which the run begins.
fn set_up(
    mut options: RunOptions,
    is_by_a_worker: bool,
    run: &Arc<RunState>,
) -> Result<(MainLoop, Vec<Entry>), Error> {
    options.mistake.take().map_or(Ok(()), Err)?;
    let earlier_calls = options.for_earlier_calls();
    let mut opening = run.writer.read(|facts| opening(facts, &mut options))?;
    let keeps_the_halt = is_by_a_worker
        && run
            .writer
            .read(|facts| facts.is_halted_but_for_the_background(Time::now()));
    if keeps_the_halt {
        opening.retain(|entry| !matches!(entry, Entry::RunResumed { .. }));
    }
    if let Some(output) = options.output.take() {
        options.settings().offer(output)?;
    }
    let agent = AgentState::of_run(options.settings, run.clone());
    agent.check_setup()?;

    let mut main_loop = MainLoop::new(Context::for_run(Arc::new(agent)));
    main_loop.earlier_calls = earlier_calls;
    main_loop.keeps_the_halt = keeps_the_halt;
    if let Start::Step = options.start {
        main_loop.step_limit = (1, Stop::Stepped);
    }
    Ok((main_loop, opening))
}

async fn begin(
    opening: Vec<Entry>,
    has_prompt: bool,
    run: &RunState,
    session: &Session,
    start: usize,
) -> Result<(), Error> {
    let taken_up = run.writer.read(|facts| {
        let background = facts.calls.background();
        let resting = background.filter(|call| !facts.can_go_on(call, Time::now()));
        let resting: HashSet<_> = resting.map(|call| call.node.index).collect();
        let mut open = facts.open_calls();
        open.retain(|call| call.is_made() && !resting.contains(&call.node.outermost().index));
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
    let mut driving = pin!(main_loop.drive());
    let has_lost_the_lease = tokio::select! {
        biased;
        () = session.lost() => true,
        () = cancelled => false,
        ended = &mut driving => return ended,
    };
    run.reception.end(&run.reception.cancel);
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
    let has_work = facts.is_unfinished()
        || !facts.root.unread_steering.is_empty()
        || facts.has_background_work(Time::now());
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
        background_only: false,
        due: None,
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
