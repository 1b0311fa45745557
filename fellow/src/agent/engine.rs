//! Carries out a run, whether it is awaited, streamed or spawned.

use std::{
    future::pending,
    pin::pin,
    sync::{Arc, OnceLock},
};

use futures_util::future::{BoxFuture, select_all};
use tracing::Instrument;

use super::{
    control::Control,
    driver::Driver,
    model::Model,
    options::{RunOptions, Start},
};
use crate::{
    call::{Context, Ledger, Meter, Scope},
    conversation::{Conversation, Session, check_prompt},
    error::{Error, ErrorKind},
    event::{Feed, Outcome},
    journal::{Ending, Entry, Facts, Stop, WaitingFor},
    trace,
};

/// One run, with all that does not depend on its conversation's state.
struct Engine<'a> {
    control: &'a Control,
    feed: Option<Arc<Feed>>,
    /// Set once the run's limits are known.
    meter: OnceLock<Arc<Meter>>,
    conversation: Conversation,
}

pub(super) async fn run(
    options: RunOptions,
    control: &Control,
    feed: Option<Arc<Feed>>,
) -> Result<Outcome, Error> {
    let settings = &options.settings;
    let conversation = options.conversation.clone();
    let span = trace::run_span(
        settings.name.as_deref(),
        &*settings.clients[0],
        conversation.id(),
    );
    let engine = Engine {
        meter: OnceLock::new(),
        control,
        feed,
        conversation,
    };

    let cancel_if_dropped = control.cancel.drop_guard_ref();
    let ended = engine.in_session(options).instrument(span.clone()).await;
    cancel_if_dropped.disarm();

    let usage = engine.meter.get().map(|meter| meter.spent().total);
    let usage = usage.unwrap_or_default();
    let unrecorded = control.close_steering();
    trace::record_usage(&span, usage);
    ended.map_err(|error| {
        trace::record_error(&span, &error);
        error.left_by(engine.conversation, usage, unrecorded)
    })
}

impl Engine<'_> {
    async fn in_session(&self, mut options: RunOptions) -> Result<Outcome, Error> {
        options.mistake.take().map_or(Ok(()), Err)?;
        let session = if options.answers.is_empty() {
            Session::open(&self.conversation).await?
        } else {
            Box::pin(Session::open_same(&self.conversation)).await?
        };
        let ended = self.hold(options, &session).await;
        let outcome = ended.map(|ending| self.outcome(ending));
        if let Some(feed) = &self.feed {
            feed.seal();
        }
        session.close(outcome).await
    }

    /// All that the run does while it holds the conversation.
    async fn hold(&self, mut options: RunOptions, session: &Session) -> Result<Ending, Error> {
        let start = self.conversation.journal().entries.len();
        let finished = self
            .conversation
            .read(|facts| already_finished(facts, &options));
        if let Some(ending) = finished
            && self.control.close_steering_if_none_came()
        {
            return Ok(ending);
        }
        let cancel_on = std::mem::take(&mut options.cancel_on);
        let (mut driver, opening) = self.set_up(options, session)?;
        self.begin(opening, session, start).await?;

        let writer = session.writer();
        let working = async {
            self.control.open_steering(writer)?;
            let ended = self.drive(&mut driver, cancel_on, session).await;
            self.control.close_steering();
            let has_news = self.conversation.journal().entries.len() > start
                || self.conversation.read(|facts| facts.is_unfinished);
            match &ended {
                Ok(ending) if has_news => {
                    writer.add(None, Entry::RunEnded(Box::new(ending.clone())))?
                }
                Err(error)
                    if has_news && writer.check().is_ok() && error.kind() != ErrorKind::Busy =>
                {
                    writer.add(None, Entry::RunFailed { kind: error.kind() })?;
                }
                _ => {}
            }
            ended
        };
        session.record(pin!(working)).await
    }

    /// Gives the driver, and the entries with which the run begins.
    fn set_up(
        &self,
        mut options: RunOptions,
        session: &Session,
    ) -> Result<(Driver, Vec<Entry>), Error> {
        let earlier_calls = options.for_earlier_calls();
        let opening = self
            .conversation
            .read(|facts| opening(facts, &mut options))?;
        if let Some(output) = options.output.take() {
            options.settings().offer(output)?;
        }

        let mut ledger = Ledger::for_run(session.writer().clone());
        ledger.feed.clone_from(&self.feed);
        ledger.stop = self.control.stop.clone();
        ledger.answers = options.answers;
        let settings = options.settings;
        let model = Model::new(&settings);
        let rules = settings.rules.clone();
        let new_meter = || Meter::new(settings.limits.clone(), &self.conversation, None, None);
        let meter = self.meter.get_or_init(new_meter).clone();
        let scope = Scope::new(rules, Arc::new(ledger), model.clone(), meter);
        let context = Context::for_run(scope, self.control.cancel.clone(), None);

        let mut driver = Driver::new(settings, model, context);
        driver.earlier_calls = earlier_calls;
        if let Start::Step = options.start {
            driver.step_limit = (1, Stop::Stepped);
        }
        driver.check_setup()?;
        Ok((driver, opening))
    }

    async fn begin(
        &self,
        opening: Vec<Entry>,
        session: &Session,
        start: usize,
    ) -> Result<(), Error> {
        let has_prompt = matches!(opening.last(), Some(Entry::Prompt { .. }));
        let open_calls = self.conversation.read(|facts| {
            let made = facts
                .open_calls()
                .into_iter()
                .filter(|call| call.progress.is_made);
            let taken_up = made.filter(|call| {
                let waits_aside = call.progress.in_background && call.progress.pending().is_some();
                !waits_aside
            });
            taken_up.map(|call| call.node.clone()).collect()
        });
        if !opening.is_empty() {
            session.commit(opening).await?;
        }
        if let Some(feed) = &self.feed {
            let last = self.conversation.journal().entries.len() - 1;
            let prompt = if has_prompt { Some(last) } else { None };
            feed.begin(start, prompt, open_calls);
        }
        Ok(())
    }

    /// Runs the loop, and cancels it when something outside says so.
    async fn drive(
        &self,
        driver: &mut Driver,
        cancel_on: Vec<BoxFuture<'static, ()>>,
        session: &Session,
    ) -> Result<Ending, Error> {
        let cancelled = async {
            if cancel_on.is_empty() {
                return pending().await;
            }
            select_all(cancel_on).await;
        };
        let mut driving = pin!(driver.drive(|| self.control.close_steering_if_all_read()));
        let has_lost_the_lease = tokio::select! {
            biased;
            () = session.lost() => true,
            () = cancelled => false,
            ended = &mut driving => return ended,
        };
        self.control.cancel.cancel();
        let ended = driving.await;
        if has_lost_the_lease {
            let message = "the run lost its lease on the conversation";
            return Err(Error::new(ErrorKind::Busy, message));
        }
        ended
    }

    fn outcome(&self, ending: Ending) -> Outcome {
        self.conversation.read(|facts| {
            let last_reply = facts.root.last_reply.as_ref().map(|reply| reply.message());
            Outcome::new(
                ending,
                last_reply,
                facts.pending(),
                self.conversation.clone(),
            )
        })
    }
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
            .any(|call| call.progress.pending().is_none());
    if wants_more || has_work {
        return None;
    }
    Some(Ending {
        stop: Stop::Finished,
        text: text.clone(),
        steps: 0,
        usage: Default::default(),
        cost: Some(0.0),
    })
}

fn opening(facts: &Facts, options: &mut RunOptions) -> Result<Vec<Entry>, Error> {
    for id in options.answers.keys() {
        let call = facts.calls.open(id);
        if !call.is_some_and(|call| call.progress.waits_for(WaitingFor::Result)) {
            let message = format!("no call {id:?} waits for a result");
            return Err(Error::new(ErrorKind::NotPending, message));
        }
    }
    if let Start::Prompt(prompt) = &options.start {
        check_prompt(prompt)?;
        if !options.answers.is_empty() {
            return Err(Error::setup(
                "`answer` is for `resume` and `step`: a new prompt denies the call",
            ));
        }
        return Ok(facts.entries_for_prompt(prompt.clone(), None, Some(options.overrides.clone())));
    }
    if facts.root.is_empty() {
        return Err(Error::setup(
            "the conversation is empty: start it with `run` or `push`",
        ));
    }
    options.continue_from(&facts.root)?;
    if options.overrides == *facts.root.overrides {
        return Ok(Vec::new());
    }
    let run = Box::new(options.overrides.clone());
    Ok(vec![Entry::RunResumed { run }])
}
