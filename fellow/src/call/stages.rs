//! Takes a call from its look-up to its recorded result.

use std::sync::Arc;

use tracing::Instrument;

use super::{
    check::{self, Checked},
    consent::{self, Consent},
    context::{Context, Hold},
    execute::{Ran, execute},
    finish::finish,
    recover::{self, Finding},
    ticket::{Exit, Ticket},
};
use crate::{
    command::{Command, policy::Invocation},
    journal::{CallNode, Entry, INTERRUPTED, Start},
    output::{CommandOutput, Failure},
};

/// How often in a row an approver's edited arguments may fail before the call is denied.
const MAX_EDITS: usize = 3;

/// Takes a call of a run's model along the path, as far as it gets in this run.
pub(crate) async fn take(node: Arc<CallNode>, from: &Context) -> Result<CommandOutput, Hold> {
    travel(Ticket::new(node, from, true), None).await
}

/// The path. A call with a `refusal` has that as its result.
pub(super) async fn travel(
    mut ticket: Ticket,
    refusal: Option<CommandOutput>,
) -> Result<CommandOutput, Hold> {
    let span = ticket.context.span().clone();
    let stages = async move {
        ticket.check_may_begin()?;
        ticket.record_as_made()?;
        ticket.wait_for_reader().await?;
        let output = match refusal {
            Some(refusal) => refusal,
            None => match carry_out(&mut ticket).await {
                Ok(output) | Err(Exit::Result(output)) => output,
                Err(Exit::Held(hold)) => return Err(hold),
            },
        };
        finish(&ticket, output).await
    };
    stages.instrument(span).await
}

async fn carry_out(ticket: &mut Ticket) -> Result<CommandOutput, Exit> {
    let mut is_rerun = recover::take_up(ticket).await?;
    consent::follow_the_host(ticket)?;
    let command = check::look_up(ticket)?;
    loop {
        let (invocation, key) = clear(ticket, &command).await?;
        if command.is_answered_by_host() {
            return Err(consent::ask_for_result(ticket, &invocation));
        }
        let output = run(ticket, invocation, key).await?;
        if !output.is_outcome_unknown() {
            return Ok(recover::check_failure(ticket, &command, output).await);
        }
        ticket.under_way = None;
        match recover::reconcile_own(ticket, &command).await? {
            Finding::Happened(output) => return Ok(output),
            Finding::Unknown => return Ok(output),
            Finding::DidNotHappen if is_rerun || recover::is_overtaken(ticket) => {
                return Ok(recover::did_not_happen());
            }
            Finding::DidNotHappen => ticket.start_afresh()?,
        }
        is_rerun = true;
    }
}

/// The stages from the arguments to the consent. Gives the call as it may run, and the idempotency
/// key of an earlier call if it runs in that one's place.
async fn clear(
    ticket: &mut Ticket,
    command: &Command,
) -> Result<(Invocation, Option<String>), Exit> {
    for _ in 0..=MAX_EDITS {
        let mut checked = match check::arguments_and_policies(ticket, command).await? {
            Ok(checked) => checked,
            Err(problem) => {
                ticket.progress.forget_unchecked_edit();
                let unedited = check::arguments_and_policies(ticket, command).await?;
                Checked {
                    problem: Some(problem),
                    ..unedited.map_err(CommandOutput::error)?
                }
            }
        };
        // The consent for a call that has started was given then.
        if let Some(start) = &ticket.progress.start {
            return Ok((checked.invocation, start.key.clone()));
        }
        consent::refuse_twin(ticket, &checked.invocation)?;
        let key = recover::guard_repeat(ticket, &mut checked).await?;
        match consent::obtain(ticket, &checked).await? {
            Consent::Given => return Ok((checked.invocation, key)),
            Consent::ForOtherArguments => {}
        }
    }
    Err(CommandOutput::denied("the approver's arguments could not be used").into())
}

async fn run(
    ticket: &mut Ticket,
    invocation: Invocation,
    key: Option<String>,
) -> Result<CommandOutput, Hold> {
    let command = invocation.command().clone();
    ticket.check_may_begin()?;
    if command.is_read_only() {
        ticket.flush().await?;
    } else {
        let ledger = &ticket.context.scope().ledger;
        ticket.under_way = Some(ledger.note_under_way(&ticket.node.id));
        record_start(ticket, &invocation, key.clone()).await?;
    }
    let context = ticket.context.for_handler(&command, key);
    let ran = execute(&command, invocation.into_input(), &context).await;

    ticket.has_returned = matches!(ran, Ran::Returned(_));
    let can_run_again = command.promise().is_some();
    let is_left_to_the_next_run = can_run_again || command.0.reconcile.is_some();
    match ran {
        Ran::Returned(mut output) => {
            if std::mem::take(&mut output.may_have_taken_effect) && !can_run_again {
                output.failure = Some(Failure::Unknown);
            }
            Ok(output)
        }
        Ran::Parked(Hold::Waits) => Err(Hold::Waits),
        Ran::Parked(_) => Err(Hold::Interrupted),
        Ran::TimedOut(text) if can_run_again => Ok(CommandOutput::error(text)),
        Ran::TimedOut(text) => Ok(CommandOutput::failed(Failure::Unknown, text)),
        Ran::Cancelled(_) if command.is_resumable() || has_open_calls(ticket) => {
            Err(Hold::Interrupted)
        }
        Ran::Cancelled(Some(output)) if !output.is_error() => Ok(output),
        // A handler that gives up because it was cancelled may have done part of its work.
        Ran::Cancelled(Some(mut output)) if !is_left_to_the_next_run => {
            output.failure = Some(Failure::Unknown);
            Ok(output.map_text(|text| format!("{text}\n({INTERRUPTED})")))
        }
        Ran::Cancelled(_) => Err(Hold::Interrupted),
    }
}

/// Whether a call that its handler made has started, and has no result.
fn has_open_calls(ticket: &Ticket) -> bool {
    let found = ticket.context.recorded(|state, facts| {
        let open = facts.calls.open_below(state);
        open.iter().any(|call| call.progress.start.is_some())
    });
    found.unwrap_or(false)
}

/// Makes "call started" durable. Only then may a handler with side effects run.
async fn record_start(
    ticket: &mut Ticket,
    invocation: &Invocation,
    key: Option<String>,
) -> Result<(), Hold> {
    let mut start = Start {
        arguments: None,
        promise: invocation.command().promise(),
        key,
    };
    if invocation.json() != ticket.node.call().raw_arguments() {
        start.arguments = Some(invocation.json().to_owned());
    }
    let is_first_start = ticket.progress.start.replace(start.clone()).is_none();
    if !ticket.context.is_recorded() {
        return Ok(());
    }
    let context = &ticket.context;
    let id = ticket.id();
    context.record(|| Entry::CallStarted { id, start })?;

    let writer = &context.scope().ledger.writer;
    if writer.sync().await.is_err() || context.is_cancelled() {
        if is_first_start {
            context.record(|| Entry::CallNotStarted { id: ticket.id() })?;
        }
        return Err(Hold::Stopped);
    }
    for id in std::mem::take(&mut ticket.replaces) {
        context.record(|| Entry::OutcomeSettled { id })?;
    }
    Ok(())
}

/// Asks now for the approval that a later call of the reply will need, so that the host sees all
/// that is pending at once. Whatever else the checks say is left until the call's turn.
pub(crate) async fn ask_ahead(node: Arc<CallNode>, from: &Context) -> Result<(), Hold> {
    let ticket = Ticket::new(node, from, true);
    let span = ticket.context.span().clone();
    let asking = async {
        let command = check::look_up(&ticket)?;
        let checked = check::arguments_and_policies(&ticket, &command).await?;
        let mut checked = checked.map_err(CommandOutput::error)?;
        consent::refuse_twin(&ticket, &checked.invocation)?;
        recover::question_repeat(&ticket, &mut checked);
        if checked.questions.is_empty() || checked.is_for_background {
            return Ok(());
        }
        ticket.record_as_made()?;
        let question = consent::question_about(&ticket, &checked);
        consent::record_question(&ticket, &question)?;
        Ok::<(), Exit>(())
    };
    match asking.instrument(span).await {
        Err(Exit::Held(hold)) => Err(hold),
        Ok(()) | Err(Exit::Result(_)) => Ok(()),
    }
}
