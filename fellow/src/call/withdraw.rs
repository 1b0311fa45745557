//! Ends the calls that are open below a call which ends, and reports what they have done.

use std::fmt::Write;

use super::{
    context::Context,
    findings::Finding,
    present::present,
    reconcile::{did_not_happen, reconcile},
};
use crate::{
    journal::{CallNode, CallState, Entry, Facts, Stage, Unsettled},
    output::CommandOutput,
    text::excerpt,
};

const PARENT_ENDED: &str = "the call that made it has ended";
const MAX_REPORTED_CALLS: usize = 50;
const MAX_QUOTED: usize = 200;

/// Gives the [report] of what the calls below this one have done.
pub(super) async fn end_nested_calls(outer: &CallNode, context: &Context) -> String {
    let open = context.recorded(|call, facts| {
        let open = facts.calls.open_below(call).into_iter();
        open.map(|below| below.node.clone()).collect::<Vec<_>>()
    });
    for node in open.unwrap_or_default() {
        let within = context_of(&node, outer, context);
        if let Some(found) = known_result(&node, &within).await {
            let found = present(node.call().name(), found, false, &within).await;
            // This fails if the call's own task has just recorded its result.
            let _ =
                context
                    .writer()
                    .lock()
                    .add(Some(&node), None, Entry::finished(&node.id, found));
        }
    }

    let report = report(context);
    let mut writing = context.writer().lock();
    let calls = &writing.facts().calls;
    let rest = calls
        .open(outer.index)
        .map(|call| calls.withdraw_below(call, PARENT_ENDED));
    for entry in rest.unwrap_or_default() {
        // This fails if the run has ended, and then so does the result of the outer call.
        let _ = writing.add(None, None, entry);
    }
    report
}

/// A context with the commands, state and hooks of the agent that made this call below `outer`.
fn context_of(call: &CallNode, outer: &CallNode, context: &Context) -> Context {
    let between = call.ancestors();
    let between = between.take_while(|above| above.index != outer.index);
    let chain: Vec<_> = between.chain([outer]).collect();
    let mut context = context.clone();
    for above in chain.into_iter().rev() {
        let registry = &context.rules().registry;
        let command = registry.get(above.call().intended_name());
        if let Some(agent) = command.and_then(|command| command.sub_agent()) {
            context = context.within_agent(&agent.rules);
        }
    }
    context
}

/// The result of an open call, if the host has given it or its command can find it out.
async fn known_result(node: &CallNode, context: &Context) -> Option<CommandOutput> {
    let (supplied, started) = context.writer().read(|facts| {
        let call = facts.calls.open(node.index)?;
        let supplied = match &call.stage {
            Stage::Supplied(result) => Some(CommandOutput::from_host(result)),
            _ => None,
        };
        let start = call.start.clone().filter(|start| start.promise.is_none());
        let node = call.node.clone();
        Some((supplied, start.map(|start| Unsettled { node, start })))
    })?;
    if supplied.is_some() {
        return supplied;
    }
    let command = context.rules().registry.get(node.call().intended_name())?;
    match reconcile(&started?, command, context).await {
        Finding::Happened(found) => Some(found),
        Finding::DidNotHappen => Some(did_not_happen()),
        Finding::Unknown | Finding::Cancelled => None,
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
    calls.sort_by_key(|(_, call)| call.start.is_none());
    let left_out = calls.len().saturating_sub(MAX_REPORTED_CALLS);
    calls.truncate(MAX_REPORTED_CALLS);
    calls.sort_by_key(|(order, _)| *order);

    let mut report = "\nThe calls that it had made, with their results:".to_owned();
    for (_, state) in calls {
        let call = state.node.call();
        let arguments = excerpt(call.arguments(), MAX_QUOTED);
        let result = match state.result() {
            Some(result) => result.value.to_output(),
            None => state.excuse(PARENT_ENDED),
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
        if child.is_made() {
            made.push(child);
            made.extend(made_below(child, facts));
        }
    }
    made
}
