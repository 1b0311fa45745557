//! The last stages, for every result: the host's hooks, the size limit, and the record.

use std::fmt::Write;

use super::{
    recover::{self, Finding},
    ticket::Ticket,
};
use crate::{
    command::{
        context::{Context, Hold},
        host_code::host_code,
    },
    conversation::{CallNode, CallState, Caller, Entry, Facts, Unsettled},
    output::{CommandOutput, Failure, NOTHING_TO_SAY},
    text::{excerpt, head_and_tail},
    trace,
};

const PARENT_ENDED: &str = "the call that made it has ended";
const MAX_REPORTED_CALLS: usize = 50;
const MAX_QUOTED: usize = 200;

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
    if output.fatal {
        scope.end_with(name, &output);
    }
    output = present(name, output, is_for_a_model, context).await;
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

/// A result as it may be stored and shown: through the hooks, and cut if a model is to read it.
pub(crate) async fn present(
    name: &str,
    mut output: CommandOutput,
    is_for_a_model: bool,
    context: &Context,
) -> CommandOutput {
    let rules = &context.scope().rules;
    if !rules.hooks.is_empty() {
        output = Box::pin(through_hooks(name, output, context)).await;
    }
    if !is_for_a_model {
        return output;
    }
    // Several providers refuse a result with nothing in it.
    if output.is_blank() {
        output = output.map_text(|_| NOTHING_TO_SAY.to_owned());
    }
    if output.text().len() > rules.max_output {
        output = output.map_text(|text| head_and_tail(&text, rules.max_output).into_owned());
    }
    output
}

async fn through_hooks(name: &str, mut output: CommandOutput, context: &Context) -> CommandOutput {
    let scope = context.scope();
    let was_unknown = output.is_outcome_unknown();
    let hooked = host_code(async {
        for hook in &scope.rules.hooks {
            output = hook.after_call(name, output, context).await;
            output = hook.map_output(name, output);
        }
        output
    });
    let hooked = tokio::select! {
        biased;
        hooked = hooked => hooked.ok(),
        () = scope.clock.sleep(scope.rules.timeout) => None,
    };
    let mut output = hooked.unwrap_or_else(|| {
        CommandOutput::error("the result was withheld, since the host's filter failed")
    });
    // A hook decides what is said of an outcome, but not whether it is known.
    if was_unknown {
        output.failure = Some(Failure::Unknown);
    } else if output.is_outcome_unknown() {
        output.failure = Some(Failure::Error);
    }
    output.map_text(|text| text)
}

/// Adds what a model must know beside the result itself.
fn with_notes(ticket: &Ticket, output: CommandOutput) -> CommandOutput {
    let mut notes = Vec::new();
    if !output.is_denied() {
        notes = ticket
            .context
            .recorded(|state, _| state.all_edits())
            .unwrap_or_default();
    }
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

/// Ends the calls that are still open below this one. If the handler did not get to its own end,
/// the result then says what its calls had done.
async fn end_nested_calls(ticket: &Ticket, output: CommandOutput) -> CommandOutput {
    let context = &ticket.context;
    let started = context.recorded(|state, facts| started_by_handlers(&ticket.node, state, facts));
    for call in started.unwrap_or_default() {
        let name = call.node.call().intended_name();
        let Some(command) = context.scope().rules.registry.get(name) else {
            continue;
        };
        let found = match recover::reconcile(&call, command, context).await {
            Ok(Finding::Happened(found)) => found,
            Ok(Finding::DidNotHappen) => recover::did_not_happen(),
            Ok(Finding::Unknown) | Err(_) => continue,
        };
        let found = present(name, found, false, context).await;
        end_call(context, Entry::finished(&call.node.id, found));
    }
    let rest = context.recorded(|state, facts| facts.calls.withdraw_below(state, PARENT_ENDED));
    for entry in rest.unwrap_or_default() {
        end_call(context, entry);
    }
    if ticket.has_returned || !output.is_error() {
        return output;
    }
    output.map_text(|text| text + &report(context))
}

/// What the calls below this one have done, for the end of a failure's text.
pub(crate) fn report(context: &Context) -> String {
    context.recorded(report_of_nested_calls).unwrap_or_default()
}

/// Records the result of a nested call, unless its own task has just done so.
fn end_call(context: &Context, entry: Entry) {
    if let Entry::CallFinished { message, .. } = &entry {
        let id = message.call_id().map(str::to_owned);
        let _ = context
            .scope()
            .ledger
            .writer
            .add_within(id.as_deref(), None, entry);
    }
}

/// The open calls with side effects below this one, but for a sub-agent's, whose commands are
/// not known here.
fn started_by_handlers(top: &CallNode, state: &CallState, facts: &Facts) -> Vec<Unsettled> {
    let mut started = Vec::new();
    for below in facts.calls.open_below(state) {
        let between = below
            .node
            .ancestors()
            .take_while(|above| above.id != top.id);
        let mut chain = between.chain([&*below.node]);
        if let Some(start) = &below.progress.start
            && start.promise.is_none()
            && chain.all(|call| !matches!(call.caller, Caller::Model(_)))
        {
            started.push(Unsettled {
                node: below.node.clone(),
                start: start.clone(),
            });
        }
    }
    started
}

fn report_of_nested_calls(state: &CallState, facts: &Facts) -> String {
    let children = facts.calls.children(state);
    let ended: Vec<_> = children
        .filter_map(|call| Some((call, call.result.as_ref()?)))
        .collect();
    if ended.is_empty() {
        return String::new();
    }
    // If there are too many, those with side effects matter most.
    let (mut listed, others): (Vec<_>, Vec<_>) = ended
        .into_iter()
        .partition(|(call, _)| call.progress.start.is_some());
    listed.extend(others);
    let left_out = listed.split_off(listed.len().min(MAX_REPORTED_CALLS)).len();
    listed.sort_by_key(|(_, result)| result.position);

    let mut report = "\nThe calls that it had made, with their results:".to_owned();
    for (state, result) in listed {
        let call = state.node.call();
        let arguments = excerpt(call.arguments(), MAX_QUOTED);
        let result = result.value.message.text();
        let result = excerpt(&result, MAX_QUOTED);
        let _ = write!(report, "\n- {} {arguments}: {result}", call.name());
    }
    if left_out > 0 {
        let _ = write!(report, "\n- and {left_out} more");
    }
    report
}
