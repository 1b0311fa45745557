//! Ends the calls that are open below a call which ends, and reports what they have done.

use std::{fmt::Write, sync::Arc};

use super::{
    context::Context,
    present::present,
    recover::{self, Finding},
    ticket::Ticket,
};
use crate::{
    journal::{CallNode, CallProgress, CallState, Entry, Facts, Unsettled, Wait},
    output::CommandOutput,
    text::excerpt,
};

const PARENT_ENDED: &str = "the call that made it has ended";
const MAX_REPORTED_CALLS: usize = 50;
const MAX_QUOTED: usize = 200;

/// If the handler did not get to its own end, its result then says what its calls had done.
pub(super) async fn end_nested_calls(ticket: &Ticket, output: CommandOutput) -> CommandOutput {
    let context = &ticket.context;
    let open = context.recorded(|state, facts| {
        let open = facts.calls.open_below(state).into_iter();
        open.map(|call| (call.node.clone(), call.progress.clone()))
            .collect::<Vec<_>>()
    });
    for (node, progress) in open.unwrap_or_default() {
        let within = context_of(&node, ticket);
        if let Some(found) = known_result(&node, progress, &within).await {
            let found = present(node.call().name(), found, false, &within).await;
            end_call(context, Entry::finished(&node.id, found));
        }
    }

    let report = report(context);
    let rest = context.recorded(|state, facts| facts.calls.withdraw_below(state, PARENT_ENDED));
    for entry in rest.unwrap_or_default() {
        end_call(context, entry);
    }
    if ticket.has_returned || !output.is_error() {
        return output;
    }
    output.map_text(|text| text + &report)
}

/// A context with the commands, state and hooks of the agent that made this call below the ticket's.
fn context_of(call: &CallNode, ticket: &Ticket) -> Context {
    let between = call.ancestors();
    let between = between.take_while(|above| above.id != ticket.node.id);
    let chain: Vec<_> = between.chain([&*ticket.node]).collect();
    let mut context = ticket.context.clone();
    for above in chain.into_iter().rev() {
        let registry = &context.scope().rules.registry;
        let command = registry.get(above.call().intended_name());
        if let Some(agent) = command.and_then(|command| command.sub_agent()) {
            context = context.within_agent(&agent.rules);
        }
    }
    context
}

/// The result of an open call, if the host has given it or its command can find it out.
async fn known_result(
    node: &Arc<CallNode>,
    progress: CallProgress,
    context: &Context,
) -> Option<CommandOutput> {
    if let Some(Wait::Supplied(result)) = &progress.wait {
        return Some(CommandOutput::from_host(result));
    }
    let call = Unsettled {
        node: node.clone(),
        start: progress.start?,
    };
    if call.start.promise.is_some() {
        return None;
    }
    let registry = &context.scope().rules.registry;
    let command = registry.get(node.call().intended_name())?;
    match recover::reconcile(&call, command, context).await.ok()? {
        Finding::Happened(found) => Some(found),
        Finding::DidNotHappen => Some(recover::did_not_happen()),
        Finding::Unknown => None,
    }
}

/// Records the result of a nested call, unless its own task has just done so.
fn end_call(context: &Context, entry: Entry) {
    if let Entry::CallFinished { message, .. } = &entry {
        let id = message.call_id().map(str::to_owned);
        let writer = &context.scope().ledger.writer;
        let _ = writer.add_within(id.as_deref(), None, entry);
    }
}

/// What the calls below this one have done, for the end of a failure's text.
pub(crate) fn report(context: &Context) -> String {
    context.recorded(report_of_calls_below).unwrap_or_default()
}

fn report_of_calls_below(state: &CallState, facts: &Facts) -> String {
    let mut calls: Vec<_> = made_below(state, facts).into_iter().enumerate().collect();
    if calls.is_empty() {
        return String::new();
    }
    // If there are too many, those with side effects matter most.
    calls.sort_by_key(|(_, call)| call.progress.start.is_none());
    let left_out = calls.len().saturating_sub(MAX_REPORTED_CALLS);
    calls.truncate(MAX_REPORTED_CALLS);
    calls.sort_by_key(|(order, _)| *order);

    let mut report = "\nThe calls that it had made, with their results:".to_owned();
    for (_, state) in calls {
        let call = state.node.call();
        let arguments = excerpt(call.arguments(), MAX_QUOTED);
        let result = match &state.result {
            Some(result) => result.value.to_output(),
            None => state.progress.excuse(PARENT_ENDED),
        };
        let result = excerpt(result.text(), MAX_QUOTED);
        let _ = write!(report, "\n- {} {arguments}: {result}", call.name());
    }
    if left_out > 0 {
        let _ = write!(report, "\n- and {left_out} more");
    }
    report
}

/// The calls that this one has made, and at any depth those of the ones that have no result.
fn made_below<'a>(state: &'a CallState, facts: &'a Facts) -> Vec<&'a CallState> {
    let mut made = Vec::new();
    for child in facts.calls.children(state) {
        if child.progress.is_made {
            made.push(child);
            made.extend(made_below(child, facts));
        }
    }
    made
}
