//! Ends the calls that are open below a call which ends.

use super::{
    context::Context,
    findings::Finding,
    present::present,
    reconcile::{cut_short_after_calls, did_not_happen, reconcile},
};
use crate::{
    journal::{CallNode, CallState, Entry, Promise, Remarks, Stage, report::excused},
    output::CommandOutput,
};

const PARENT_ENDED: &str = "the call that made it has ended";

/// Each gets the best result that can be had: the host's, that of its `reconcile`, or an excuse.
pub(super) async fn end_nested_calls(outer: &CallNode, context: &Context) {
    let open = context.recorded(|call, facts| {
        let open = facts.calls.open_below(call).into_iter();
        open.map(|below| below.node.clone()).collect::<Vec<_>>()
    });
    for node in open.unwrap_or_default() {
        let within = context_of(&node, outer, context);
        let Some(found) = known_result(&node, &within).await else {
            // The calls below it have ended before it, so this is its own excuse alone.
            abandon(&node, PARENT_ENDED, context);
            continue;
        };
        let has_happened = !found.is_error();
        let found = present(node.call().name(), found, false, &within).await;
        let remarks = Remarks {
            took_effect: Some(has_happened).filter(|_| found.is_error() == has_happened),
            ..Remarks::default()
        };
        let entry = Entry::finished_with(&node.id, found, remarks);
        // This fails if the call's own task has just recorded its result.
        let _ = context.writer().lock().add(Some(&node), None, entry);
        note_as_unread(&node, context);
    }
}

/// Records that the result of a call will not reach its handler, if that call has taken effect.
pub(super) fn note_as_unread(node: &CallNode, context: &Context) {
    let mut writing = context.writer().lock();
    let facts = writing.facts();
    let succeeded = facts
        .calls
        .get(node.index)
        .and_then(CallState::successful_effect);
    if succeeded.is_some() && facts.account.get(node.index).is_none() {
        let id = node.id.clone();
        // This fails if the run has ended. The handler is then cut short, which names the effect.
        let _ = writing.add(None, None, Entry::ResultUnread { id });
    }
}

/// Ends a call that nothing will take up again, with those below it, unless it has ended.
pub(super) fn abandon(node: &CallNode, why: &str, context: &Context) {
    let mut writing = context.writer().lock();
    let calls = &writing.facts().calls;
    let Some(call) = calls.open(node.index).filter(|call| call.is_made()) else {
        return;
    };
    let open = calls.to_withdraw(call).into_iter();
    for index in open.map(|call| call.node.index).collect::<Vec<_>>() {
        let facts = writing.facts();
        if let Some(call) = facts.calls.open(index) {
            let entry = excused(call, why, &facts.account, context.rules().max_output);
            // This fails if the run has ended, and the next run then ends the call.
            let _ = writing.add(None, None, entry);
        }
    }
}

/// A context with the commands, state and hooks of the agent that made this call below `outer`.
fn context_of(call: &CallNode, outer: &CallNode, context: &Context) -> Context {
    let between = call.ancestors();
    let between = between.take_while(|above| above.index != outer.index);
    let chain: Vec<_> = between.chain([outer]).collect();
    let mut context = context.clone();
    for above in chain.into_iter().rev() {
        let registry = &context.rules().registry;
        let command = registry.serving(above.call().intended_name());
        if let Some(agent) = command.and_then(|command| command.sub_agent()) {
            context = context.within_agent(&agent.rules);
        }
    }
    context
}

/// The result of an open call, if the host has given it or its command can find it out.
async fn known_result(node: &CallNode, context: &Context) -> Option<CommandOutput> {
    let (supplied, started, is_partial) = context.writer().read(|facts| {
        let call = facts.calls.open(node.index)?;
        let supplied = match &call.stage {
            Stage::Supplied(result) => Some(CommandOutput::from_host(result)),
            _ => None,
        };
        // The effects of a resumable command are those of its calls.
        let effect = call
            .effect()
            .filter(|effect| effect.start.promise != Some(Promise::Resumable));
        Some((supplied, effect, facts.has_effects_beneath(call)))
    })?;
    if supplied.is_some() {
        return supplied;
    }
    let started = started.filter(|effect| !effect.start.private)?;
    let command = context
        .rules()
        .registry
        .serving(node.call().intended_name())?;
    match reconcile(&started, command, context).await {
        Finding::Happened(found) => Some(found),
        Finding::DidNotHappen if is_partial => Some(cut_short_after_calls()),
        Finding::DidNotHappen => Some(did_not_happen()),
        Finding::Unknown | Finding::Cancelled => None,
    }
}
