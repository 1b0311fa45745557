//! What a worker does with one conversation that may be due.

use std::{future::pending, time::SystemTime};

use tokio_util::sync::CancellationToken;

use super::definition::Worker;
use crate::{
    agent::Run,
    call::Rules,
    conversation::{Conversation, Session},
    error::{Error, ErrorKind},
    event::Outcome,
    host_code::{catch_panic, host_code},
    journal::{Entry, Facts, HaltCause, Journal, Time},
};

/// A run that kills its process takes others with it, so it gets fewer attempts than one that fails.
const MAX_CRASHES: u32 = 5;

#[derive(Default)]
pub(super) struct Drain {
    /// Cancelled when runs are to end after their calls under way.
    pub(super) begun: CancellationToken,
    /// Cancelled when the time for that is up.
    pub(super) is_over: CancellationToken,
}

pub(super) struct Turn {
    /// False if the conversation turned out not to be due.
    pub(super) was_due: bool,
    pub(super) next_due: Option<SystemTime>,
}

enum Plan {
    Leave,
    GiveUp(Error),
    Run,
}

/// `was_listed_in_vain` says that the store has called it due before, when it was not.
pub(super) async fn take_turn(
    worker: &Worker,
    id: &str,
    was_listed_in_vain: bool,
    drain: &Drain,
) -> Result<Turn, Error> {
    let session = Session::open_by_id(worker.store.clone(), id).await?;
    take_turn_in(worker, session, was_listed_in_vain, drain).await
}

pub(super) async fn take_turn_in(
    worker: &Worker,
    session: Session,
    was_listed_in_vain: bool,
    drain: &Drain,
) -> Result<Turn, Error> {
    let chat = session.conversation().clone();
    let is_wanted = chat.read(|facts| is_for(worker, facts));
    let plan = match chat.read(|facts| plan(facts, worker.max_attempts, Time::now())) {
        _ if !is_wanted || drain.begun.is_cancelled() => Plan::Leave,
        plan => plan,
    };
    let ended = match plan {
        Plan::Leave => {
            let renewal = if was_listed_in_vain {
                renew_label(&chat.journal())
            } else {
                Vec::new()
            };
            session.finish_with(|_| Ok(renewal)).await?;
            None
        }
        Plan::GiveUp(error) => {
            let cause = HaltCause::OutOfAttempts;
            session
                .finish_with(|_| Ok(vec![Entry::Halted { cause }]))
                .await?;
            Some(Err(error))
        }
        Plan::Run => {
            let retry_after = chat.read(|facts| facts.attempts.wait_after_a_crash());
            session.commit(vec![Entry::Attempt { retry_after }]).await?;
            attempt(worker, session, drain).await?
        }
    };
    let was_due = ended.is_some();
    if let Some(ended) = ended {
        // What the handle has of a run that could not be stored says nothing about the store.
        let failure = ended
            .as_ref()
            .err()
            .filter(|error| error.kind() == ErrorKind::Store);
        let failure = failure.map(Error::duplicate);
        report(worker, chat.clone(), ended).await;
        failure.map_or(Ok(()), Err)?;
    }
    // It is read last, since the host may have sent something when it heard of the end.
    let next_due = chat.due_at().filter(|_| is_wanted);
    Ok(Turn { was_due, next_due })
}

fn is_for(worker: &Worker, facts: &Facts) -> bool {
    let mut wanted = worker.metadata.iter();
    wanted.all(|(key, value)| facts.metadata.get(key) == Some(value))
}

/// The store's word that a conversation is due may be out of date, so its journal has the last word.
fn plan(facts: &Facts, max_attempts: u32, now: Time) -> Plan {
    if facts.due_at().is_none_or(|time| now < time) {
        return Plan::Leave;
    }
    let attempts = &facts.attempts;
    if attempts.count < max_attempts && attempts.crashes < MAX_CRASHES {
        return Plan::Run;
    }
    let message = format!(
        "the conversation is halted, since {} runs in a row made no progress, {} of which panicked \
         or ended with their process",
        attempts.count, attempts.crashes
    );
    Plan::GiveUp(Error::new(ErrorKind::Unfinished, message))
}

/// A store's label can call a conversation due although its journal does not: after a write that
/// failed, or if the label is from journal format 2. An append brings a new one.
fn renew_label(journal: &Journal) -> Vec<Entry> {
    if journal.facts.moved.is_some() || journal.stored == 0 {
        return Vec::new();
    }
    vec![Entry::Dismissed { refusal: None }]
}

/// Gives how the run has ended, unless a drain came before it was made.
async fn attempt(
    worker: &Worker,
    session: Session,
    drain: &Drain,
) -> Result<Option<Result<Outcome, Error>>, Error> {
    let making = make_run(worker, session.conversation().clone());
    let run = match drain.is_over.run_until_cancelled(making).await {
        Some(Ok(run)) => run,
        Some(Err(error)) => {
            record_failure(session, &error).await?;
            return Ok(Some(Err(error)));
        }
        None => {
            let drained = Error::new(ErrorKind::Cancelled, "the worker was drained");
            record_failure(session, &drained).await?;
            return Ok(None);
        }
    };
    let attempt = run.into_attempt(session, worker.on_start.is_some());
    if let (Some(listener), Some(control)) = (&worker.on_start, attempt.control)
        && let Err(panic) = catch_panic(|| listener(control))
    {
        tracing::error!(panic, "a worker's `on_start` panicked");
    }
    let reception = attempt.reception;
    let draining = async {
        drain.begun.cancelled().await;
        reception.drain(&reception.stop);
        drain.is_over.cancelled().await;
        reception.drain(&reception.cancel);
        pending().await
    };
    let ended = tokio::select! {
        biased;
        ended = draining => ended,
        ended = attempt.ended => ended,
    };
    match ended {
        // Another worker has taken it over, and will tell how it ends.
        Err(error) if error.kind() == ErrorKind::Busy => Err(error),
        ended => Ok(Some(ended)),
    }
}

/// Ends an attempt that has no run, and so no hooks.
async fn record_failure(session: Session, error: &Error) -> Result<(), Error> {
    let words = Rules::default().words_of("", error);
    session
        .finish_with(|facts| Ok(vec![facts.entry_for_failure(error, words, None)]))
        .await
}

async fn make_run(worker: &Worker, chat: Conversation) -> Result<Run, Error> {
    let failure = |message: String| Error::setup(message).with_retryable(true);
    match host_code(async { (worker.make_run)(chat).await }).await {
        Ok(Ok(run)) => Ok(run),
        Ok(Err(error)) => Err(failure("the run could not be made".to_owned()).with_source(error)),
        Err(panic) => Err(failure(format!(
            "the fn that makes a run panicked: {panic}"
        ))),
    }
}

async fn report(worker: &Worker, chat: Conversation, ended: Result<Outcome, Error>) {
    if let Err(error) = &ended {
        tracing::warn!(conversation = chat.id(), %error, "a worker's run failed");
    }
    if let Some(listener) = &worker.on_end
        && let Err(panic) = host_code(async { listener(chat, ended).await }).await
    {
        tracing::error!(panic, "a worker's `on_end` panicked");
    }
}
