//! The last stages, for every result: the host's hooks, the size limit, and the record.

use super::{context::Hold, present::present, ticket::Ticket, withdraw::end_nested_calls};
use crate::{
    journal::{Caller, Entry},
    output::CommandOutput,
    trace,
};

pub(super) async fn finish(
    ticket: &Ticket,
    mut output: CommandOutput,
) -> Result<CommandOutput, Hold> {
    let context = &ticket.context;
    let scope = context.scope();
    let name = ticket.node.call().name();
    if context.recorded(|state, _| !state.children.is_empty()) == Some(true) {
        output = Box::pin(end_nested_calls(ticket, output)).await;
    }
    let is_for_a_model = ticket.node.caller != Caller::Code;
    if is_for_a_model {
        output = with_notes(ticket, output);
    }
    let is_fatal = output.fatal;
    let cause = output.cause.clone();
    output = present(name, output, is_for_a_model, context).await;
    if is_fatal {
        scope.end_with(name, output.error_message(), cause);
    }
    let content = scope.rules.trace_content;
    trace::record_result(context.span(), output.text(), output.is_error(), content);

    context.record(|| Entry::finished(&ticket.node.id, output.clone()))?;
    if ticket.is_answered_by_earlier_call {
        for id in ticket.replaces.iter().cloned() {
            let settled = scope.ledger.writer.add(None, Entry::OutcomeSettled { id });
            settled.map_err(|_| Hold::Stopped)?;
        }
    }
    if context.is_recorded() && ticket.progress.start.is_some() {
        scope.ledger.writer.owe_sync();
    }
    // A run waits for the store before its own next step. A handler would not.
    if !matches!(ticket.node.caller, Caller::Model(_)) {
        ticket.flush().await?;
    }
    Ok(output)
}

/// Adds what a model must know beside the result itself.
fn with_notes(ticket: &Ticket, output: CommandOutput) -> CommandOutput {
    let mut notes = ticket
        .context
        .recorded(|state, _| state.all_edits())
        .unwrap_or_default();
    if ticket.is_answered_by_earlier_call {
        notes.push(
            "This was not run again: it is the result of the call that was cut short.".into(),
        );
    }
    if notes.is_empty() {
        return output;
    }
    output.map_text(|text| format!("{text}\n({})", notes.join(" ")))
}
