//! What to do next with a call: a pure function of the journal, its command and the findings.

use super::{
    check::Checked,
    consent,
    findings::{Asking, Attempt, Finding, Findings},
    nest::Hold,
    reconcile::did_not_happen,
};
use crate::{
    command::Command,
    conversation::NEW_PROMPT,
    journal::{
        CallState, Calls, INTERRUPTED, Overtaken, PendingCall, Promise, Question, Stage, Start,
        Unsettled, WaitingFor,
    },
    output::{CommandOutput, Failure},
};

/// How often in a row an approver's edited arguments may fail before the call is denied.
const MAX_EDITS: usize = 3;

pub(super) enum Step {
    /// Read the arguments, and run the policies.
    Check,
    /// Record this question for a person.
    Ask(Question),
    /// Wait in place for the approver's answer.
    AwaitApprover(PendingCall),
    /// Record that the host is to give the result for these arguments.
    AskForResult(String),
    /// Ask the command what became of this start, which may be an earlier call's.
    Reconcile(Unsettled),
    /// Take back a start that had no effect, so that the call needs its consent as any other.
    StartAfresh,
    /// Make the start durable. The call takes the place of these earlier ones.
    Start(Start, Vec<String>),
    Run,
    /// Record what the handler gave.
    Deliver,
    /// Record this result.
    Finish(CommandOutput),
    /// Record the result of this earlier call, which was found to have happened.
    TakeResult(String, CommandOutput),
    /// Leave the call to a later run.
    Hold(Hold),
}

/// `command` is `None` if the agent has none for the call.
pub(super) fn next(
    call: &CallState,
    command: Option<&Command>,
    findings: &Findings,
    calls: &Calls,
) -> Step {
    if let Some(refusal) = &findings.refusal {
        return Step::Finish(refusal.clone());
    }
    let may_start_afresh = || !findings.is_rerun && !calls.is_overtaken(call);
    match (&findings.attempt, &call.start) {
        (Attempt::Ready, _) => return Step::Run,
        (Attempt::Ended { output, .. }, Some(_)) if output.is_outcome_unknown() => {
            return after_loss(call, findings, may_start_afresh(), Step::Deliver);
        }
        (Attempt::Ended { output, .. }, _) => {
            return after_handler(call, command, output, findings);
        }
        (Attempt::NotYet, Some(start)) if !may_run_again(command, start) => {
            let unknown = Step::Finish(CommandOutput::failed(Failure::Unknown, INTERRUPTED));
            return after_loss(call, findings, may_start_afresh(), unknown);
        }
        (Attempt::NotYet, _) => {}
    }
    if is_unwanted(call, calls) {
        return Step::Finish(call.excuse(NEW_PROMPT));
    }
    if let Some(step) = follow_the_host(call, findings) {
        return step;
    }
    match &findings.checked {
        Some(checked) => after_check(call, checked, findings),
        None if findings.edits > MAX_EDITS => Step::Finish(CommandOutput::denied(
            "the approver's arguments could not be used",
        )),
        None => Step::Check,
    }
}

fn may_run_again(command: Option<&Command>, start: &Start) -> bool {
    match command {
        // A pass that recorded no nested calls, as in format 1, cannot be run over.
        Some(command) if command.is_resumable() => start.promise == Some(Promise::Resumable),
        Some(command) => command.is_idempotent(),
        None => false,
    }
}

/// The step for a call that was cut short. It is `unknown` unless `reconcile` knows better.
fn after_loss(
    call: &CallState,
    findings: &Findings,
    may_start_afresh: bool,
    unknown: Step,
) -> Step {
    match &findings.own {
        None => reconcile_own(call),
        Some(Finding::Happened(output)) => Step::Finish(output.clone()),
        Some(Finding::DidNotHappen) if may_start_afresh => Step::StartAfresh,
        Some(Finding::DidNotHappen) => Step::Finish(did_not_happen()),
        Some(Finding::Unknown) => unknown,
        Some(Finding::Cancelled) => Step::Hold(Hold::Interrupted),
    }
}

/// A handler can fail after its effect, as when the reply is lost, so `reconcile` has the last word.
fn after_handler(
    call: &CallState,
    command: Option<&Command>,
    output: &CommandOutput,
    findings: &Findings,
) -> Step {
    let can_find_out =
        |command: &Command| command.0.reconcile.is_some() && command.promise().is_none();
    if !output.is_error() || !command.is_some_and(can_find_out) {
        return Step::Deliver;
    }
    match &findings.own {
        None => reconcile_own(call),
        Some(Finding::DidNotHappen) => Step::Deliver,
        Some(Finding::Happened(found)) if !output.fatal => Step::Finish(found.clone()),
        Some(_) => {
            let mut output = output.clone();
            output.failure = Some(Failure::Unknown);
            let warn = |text| format!("{text}\n(It may have taken effect all the same.)");
            Step::Finish(output.map_text(warn))
        }
    }
}

fn reconcile_own(call: &CallState) -> Step {
    Step::Reconcile(Unsettled {
        node: call.node.clone(),
        start: call.start.clone().unwrap_or_default(),
    })
}

/// Whether a prompt has overtaken the call, and the host has neither approved something in it nor
/// been asked since.
fn is_unwanted(call: &CallState, calls: &Calls) -> bool {
    if call.overtaken != Overtaken::Yes || call.in_background || calls.has_go_ahead(call) {
        return false;
    }
    let mut open = calls.open_below(call).into_iter().chain([call]);
    !open.any(|open| open.pending().is_some())
}

/// Ends or holds a call as the host has said, or has yet to say.
fn follow_the_host(call: &CallState, findings: &Findings) -> Option<Step> {
    let from_host = |result| Step::Finish(CommandOutput::from_host(result));
    let waits = Step::Hold(Hold::Waits);
    match &call.stage {
        Stage::Denied(reason) => Some(Step::Finish(CommandOutput::denied(reason))),
        Stage::Supplied(result) => Some(from_host(result)),
        Stage::Asked(pending) if pending.waiting_for() == WaitingFor::Result => {
            Some(findings.answer.as_ref().map_or(waits, from_host))
        }
        Stage::Asked(_) if !findings.has_approver => Some(waits),
        _ => None,
    }
}

/// The step for a call that is valid, and that no policy denies.
fn after_check(call: &CallState, checked: &Checked, findings: &Findings) -> Step {
    // The consent for a call that has started was given then.
    if let Some(start) = &call.start {
        return carry_out(call, checked, findings, start.key.clone(), Vec::new());
    }
    if let Some(twin) = checked.twins.get(findings.earlier.len())
        && !matches!(
            findings.earlier.last(),
            Some((_, Finding::Happened(_) | Finding::Cancelled))
        )
    {
        return Step::Reconcile(twin.clone());
    }
    let mut key = findings.inherited_key.clone();
    let mut unknown = Vec::new();
    for (twin, finding) in &findings.earlier {
        match finding {
            Finding::Happened(output) => {
                return Step::TakeResult(twin.node.id.clone(), output.clone());
            }
            Finding::DidNotHappen => key = Some(twin.idempotency_key()),
            Finding::Unknown => unknown.push(twin),
            Finding::Cancelled => return Step::Hold(Hold::Interrupted),
        }
    }
    if let Some(question) = consent::missing(call, checked, &unknown, findings) {
        return seek_consent(call, question, findings);
    }
    let replaces = findings
        .earlier
        .iter()
        .map(|(twin, _)| twin.node.id.clone());
    carry_out(call, checked, findings, key, replaces.collect())
}

fn seek_consent(call: &CallState, question: Question, findings: &Findings) -> Step {
    let nobody_to_ask = || {
        let name = call.node.call().name();
        let hint = why_it_cannot_wait(call);
        Step::Finish(CommandOutput::denied(&format!(
            "`{name}` needs approval, and nobody can be asked here{hint}"
        )))
    };
    if !findings.can_wait && !findings.has_approver {
        return nobody_to_ask();
    }
    let is_recorded =
        |pending: &&PendingCall| findings.asking != Asking::NotYet || pending.asks(&question);
    match call.pending().filter(is_recorded) {
        None => Step::Ask(question),
        Some(_) if question.in_background => Step::Hold(Hold::Waits),
        Some(pending) if findings.asking != Asking::Deferred => {
            Step::AwaitApprover(pending.clone())
        }
        Some(_) if findings.can_wait => Step::Hold(Hold::Waits),
        Some(_) => nobody_to_ask(),
    }
}

/// The step for a call that has all the consent that it needs.
fn carry_out(
    call: &CallState,
    checked: &Checked,
    findings: &Findings,
    key: Option<String>,
    replaces: Vec<String>,
) -> Step {
    let invocation = &checked.invocation;
    let command = invocation.command();
    if command.is_answered_by_host() {
        if findings.can_wait {
            return Step::AskForResult(invocation.arguments().to_string());
        }
        let name = command.name();
        let hint = why_it_cannot_wait(call);
        return Step::Finish(CommandOutput::error(format!(
            "not run: `{name}` is answered by the host, so only a run that can wait may call it{hint}"
        )));
    }
    if command.is_read_only() {
        return Step::Run;
    }
    let mut start = Start {
        arguments: None,
        promise: command.promise(),
        key,
    };
    if invocation.json() != call.node.call().raw_arguments() {
        start.arguments = Some(invocation.json().to_owned());
    }
    Step::Start(start, replaces)
}

fn why_it_cannot_wait(call: &CallState) -> &'static str {
    if call.node.is_outside_a_models_call() {
        return "";
    }
    ". A nested call can wait only if every command above it is `resumable` or a sub-agent"
}
