//! Calls that were cut short: whether they run again, and how their outcome is found out.

use super::{
    check::Checked,
    context::{Context, Hold},
    likeness::are_alike,
    ticket::{Exit, Ticket},
    worker,
};
use crate::{
    command::{Command, policy::Invocation},
    conversation::NEW_PROMPT,
    host_code::host_code,
    journal::{INTERRUPTED, Promise, Start, Unsettled},
    output::{CommandOutput, Failure},
};

/// What `reconcile` has found out about a call.
pub(super) enum Finding {
    Happened(CommandOutput),
    DidNotHappen,
    Unknown,
}

pub(super) fn did_not_happen() -> CommandOutput {
    CommandOutput::error(
        "not done: the call was cut short, and a check found that it had no effect.",
    )
}

/// Ends a call that an earlier run left, unless it may go on. Says whether it goes on only because
/// it was found to have had no effect.
pub(super) async fn take_up(ticket: &mut Ticket) -> Result<bool, Exit> {
    let registry = &ticket.context.scope().rules.registry;
    if let Some(start) = &ticket.progress.start {
        let command = registry.get(ticket.node.call().intended_name());
        if !command.is_some_and(|command| may_run_again(command, start)) {
            let finding = match command {
                Some(command) => reconcile_own(ticket, command).await?,
                None => Finding::Unknown,
            };
            return match finding {
                Finding::DidNotHappen if !is_overtaken(ticket) => {
                    ticket.start_afresh()?;
                    Ok(true)
                }
                Finding::DidNotHappen => Err(did_not_happen().into()),
                Finding::Happened(output) => Err(output.into()),
                Finding::Unknown => {
                    Err(CommandOutput::failed(Failure::Unknown, INTERRUPTED).into())
                }
            };
        }
    }
    if ticket.progress.is_overtaken && !ticket.progress.in_background && !is_still_wanted(ticket) {
        return Err(ticket.progress.excuse(NEW_PROMPT).into());
    }
    Ok(false)
}

fn may_run_again(command: &Command, start: &Start) -> bool {
    // A pass that recorded no nested calls, as in format 1, cannot be run over.
    if command.is_resumable() {
        return start.promise == Some(Promise::Resumable);
    }
    command.is_idempotent()
}

/// Whether the host has approved something in an overtaken call, or has been asked since.
fn is_still_wanted(ticket: &Ticket) -> bool {
    if ticket.progress.outlasts_the_prompt {
        return true;
    }
    let wanted = ticket.context.recorded(|state, facts| {
        let mut open = facts.calls.open_below(state).into_iter().chain([state]);
        facts.calls.has_go_ahead(state) || open.any(|call| call.progress.pending().is_some())
    });
    wanted.unwrap_or(false)
}

/// Whether the user has sent a prompt since the model made this call, or the one above it.
pub(super) fn is_overtaken(ticket: &Ticket) -> bool {
    let outermost = ticket.node.ancestors().last().unwrap_or(&ticket.node);
    let overtaken = ticket.context.recorded(|_, facts| {
        let outermost = facts.calls.get(&outermost.id);
        outermost.is_some_and(|call| call.progress.is_overtaken)
    });
    overtaken.unwrap_or(false)
}

/// A handler can fail after its effect, as when the reply is lost, so `reconcile` has the last word.
pub(super) async fn check_failure(
    ticket: &mut Ticket,
    command: &Command,
    mut output: CommandOutput,
) -> CommandOutput {
    if !output.is_error() || command.0.reconcile.is_none() || command.promise().is_some() {
        return output;
    }
    ticket.under_way = None;
    match reconcile_own(ticket, command).await {
        Ok(Finding::DidNotHappen) => output,
        Ok(Finding::Happened(found)) if !output.fatal => found,
        _ => {
            output.failure = Some(Failure::Unknown);
            output.map_text(|text| format!("{text}\n(It may have taken effect all the same.)"))
        }
    }
}

pub(super) async fn reconcile_own(ticket: &Ticket, command: &Command) -> Result<Finding, Hold> {
    let call = Unsettled {
        node: ticket.node.clone(),
        start: ticket.progress.start.clone().unwrap_or_default(),
    };
    Box::pin(reconcile(&call, command, &ticket.context)).await
}

/// Asks the command what became of a call, unless its handler is known to be running still.
pub(super) async fn reconcile(
    call: &Unsettled,
    command: &Command,
    context: &Context,
) -> Result<Finding, Hold> {
    let Some(find) = &command.0.reconcile else {
        return Ok(Finding::Unknown);
    };
    let key = call.idempotency_key();
    if worker::is_straggling(&key) || context.scope().ledger.is_under_way(&call.node.id) {
        return Ok(Finding::Unknown);
    }
    let Ok(accepted) = command.reader().read(call.arguments()) else {
        return Ok(Finding::Unknown);
    };
    let context = context.for_reconcile(command, &call.node, key);
    let _cancel = context.token().drop_guard_ref();
    let finding = host_code(async { find(accepted.input, context.clone()).await });
    let problem = tokio::select! {
        biased;
        () = context.cancelled() => return Err(Hold::Interrupted),
        found = finding => match found {
            Ok(Ok(Some(output))) => return Ok(Finding::Happened(output)),
            Ok(Ok(None)) => return Ok(Finding::DidNotHappen),
            Ok(Err(error)) => error.to_string(),
            Err(panic) => panic,
        },
        () = context.scope().clock.sleep(context.timeout_of(command)) => "it timed out".to_owned(),
    };
    context.log(format!(
        "`reconcile` failed, so the outcome stays unknown: {problem}"
    ));
    Ok(Finding::Unknown)
}

/// Keeps a call from repeating one whose outcome is unknown, unless that is found out or a person
/// approves. Gives the idempotency key of an earlier call that turns out to have had no effect.
pub(super) async fn guard_repeat(
    ticket: &mut Ticket,
    checked: &mut Checked,
) -> Result<Option<String>, Exit> {
    ticket.replaces.clear();
    let mut key = ticket.inherited_key.clone();
    for earlier in unsettled_twins(ticket, &checked.invocation) {
        let command = checked.invocation.command();
        match Box::pin(reconcile(&earlier, command, &ticket.context)).await? {
            Finding::Happened(output) => {
                ticket.replaces = vec![earlier.node.id.clone()];
                ticket.is_answered_by_earlier_call = true;
                return Err(output.into());
            }
            Finding::DidNotHappen => key = Some(earlier.idempotency_key()),
            Finding::Unknown => add_question(checked, &earlier),
        }
        ticket.replaces.push(earlier.node.id.clone());
    }
    Ok(key)
}

/// The part of [`guard_repeat`] that can be done before the call's turn.
pub(super) fn question_repeat(ticket: &Ticket, checked: &mut Checked) {
    if checked.invocation.command().0.reconcile.is_none() {
        for earlier in unsettled_twins(ticket, &checked.invocation) {
            add_question(checked, &earlier);
        }
    }
}

fn add_question(checked: &mut Checked, earlier: &Unsettled) {
    checked.repeats_unknown_outcome = true;
    checked.questions.push(format!(
        "An earlier call to `{}` with the same arguments ({}) was cut short. Its outcome is \
         unknown, so it may have taken effect. Run it again?",
        checked.invocation.name(),
        earlier.node.id
    ));
}

/// The earlier calls to the same command with the same arguments whose outcome is unknown.
fn unsettled_twins(ticket: &Ticket, call: &Invocation) -> Vec<Unsettled> {
    let command = call.command();
    if command.is_read_only() || command.is_idempotent() && !command.is_resumable() {
        return Vec::new();
    }
    let ledger = &ticket.context.scope().ledger;
    let same_name = ticket.context.recorded(|_, facts| {
        let unsettled = facts.calls.unsettled();
        let same_name = unsettled.filter(|other| other.node.call().intended_name() == call.name());
        same_name.cloned().collect::<Vec<_>>()
    });
    let mut twins = same_name.unwrap_or_default();
    twins.retain(|other| {
        let is_other = other.node.id != ticket.node.id && !ledger.is_under_way(&other.node.id);
        let read = || command.reader().read(other.arguments());
        is_other
            && read().is_ok_and(|read| {
                are_alike(
                    Invocation::accepted(command, read).arguments(),
                    call.arguments(),
                )
            })
    });
    twins
}
