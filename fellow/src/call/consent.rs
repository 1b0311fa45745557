//! The stage at which a call waits for a person, or for the host's result.

use super::{
    check::Checked,
    context::Hold,
    edit,
    likeness::are_alike,
    ticket::{Exit, Ticket},
};
use crate::{
    command::policy::{Approval, Invocation},
    host_code::host_code,
    journal::{Entry, PendingCall, Question, Wait, WaitingFor},
    output::CommandOutput,
};

pub(super) enum Consent {
    Given,
    /// The approver has changed the arguments, so they must be checked again.
    ForOtherArguments,
}

/// Ends or holds a call as the host has said, or has yet to say.
pub(super) fn follow_the_host(ticket: &Ticket) -> Result<(), Exit> {
    let scope = ticket.context.scope();
    match &ticket.progress.wait {
        None | Some(Wait::Approved { .. }) => Ok(()),
        Some(Wait::Denied { reason }) => Err(CommandOutput::denied(reason).into()),
        Some(Wait::Supplied(result)) => Err(CommandOutput::from_host(result).into()),
        Some(Wait::Asked(pending)) if pending.waiting_for() == WaitingFor::Result => {
            match scope.ledger.answers.get(pending.id()) {
                Some(result) => Err(CommandOutput::from_host(result).into()),
                None => Err(Hold::Waits.into()),
            }
        }
        Some(Wait::Asked(_)) if scope.rules.approver.is_none() => Err(Hold::Waits.into()),
        Some(Wait::Asked(_)) => Ok(()),
    }
}

/// Refuses a call that repeats one which waits in the background.
pub(super) fn refuse_twin(ticket: &Ticket, call: &Invocation) -> Result<(), CommandOutput> {
    let shown = ticket.context.recorded(|_, facts| {
        let others = facts
            .calls
            .background()
            .filter(|other| other.node.id != ticket.node.id);
        let alike = others.filter(|other| other.node.call().intended_name() == call.name());
        let shown = alike.filter_map(|other| match &other.progress.wait {
            Some(Wait::Asked(shown) | Wait::Approved { shown, .. }) => Some(shown.clone()),
            _ => None,
        });
        shown.collect::<Vec<_>>()
    });
    let mut shown = shown.iter().flatten();
    let has_twin = shown.any(|other| are_alike(other.arguments(), call.arguments()));
    if ticket.progress.in_background || !has_twin {
        return Ok(());
    }
    Err(CommandOutput::error(
        "not run: the same call already waits for a person's approval. You will be told its result.",
    ))
}

/// Goes on only with the consent that this call, as it now stands, needs.
pub(super) async fn obtain(ticket: &mut Ticket, checked: &Checked) -> Result<Consent, Exit> {
    let mut problem = checked.problem.clone();
    match &ticket.progress.wait {
        Some(Wait::Approved { shown, arguments }) if problem.is_none() => {
            problem = objection(shown, arguments.is_some(), checked).map(str::to_owned);
            if problem.is_none() {
                return Ok(Consent::Given);
            }
        }
        None if checked.questions.is_empty() => return Ok(Consent::Given),
        _ => {}
    }
    Box::pin(ask(ticket, checked, problem)).await
}

/// Why an approval of the call that was shown does not cover the call as it now stands.
fn objection(shown: &PendingCall, is_edited: bool, now: &Checked) -> Option<&'static str> {
    let arguments = now.invocation.arguments();
    if now.has_unseen_default || !is_edited && shown.arguments() != arguments {
        return Some("its arguments or their defaults have changed since it was approved");
    }
    // A question that quotes the arguments is the same question when it quotes the approver's own.
    let requoted = edit::requote(shown.reason(), shown.arguments(), arguments);
    let was_asked = |question: &String| {
        let lines = format!("\n{question}\n");
        let asked = [shown.reason(), &requoted];
        asked
            .iter()
            .any(|asked| format!("\n{asked}\n").contains(&lines))
    };
    if !now.questions.iter().all(was_asked) {
        return Some("there is a question that the approval did not answer");
    }
    None
}

async fn ask(
    ticket: &mut Ticket,
    checked: &Checked,
    problem: Option<String>,
) -> Result<Consent, Exit> {
    let context = ticket.context.clone();
    let can_wait = context.frame.can_wait;
    let has_approver = context.scope().rules.approver.is_some();
    if !can_wait && !has_approver {
        return Err(nobody_to_ask(ticket).into());
    }
    let is_the_root_models = can_wait && ticket.node.parent.is_none();
    let in_background =
        ticket.progress.in_background || checked.is_for_background && is_the_root_models;
    let question = Question {
        problem,
        in_background,
        ..question_about(ticket, checked)
    };
    let shown = record_question(ticket, &question)?;
    if in_background || !has_approver {
        return Err(Hold::Waits.into());
    }

    ticket.flush().await?;
    ticket.wait_for_reader().await?;
    let (answer, by) = ask_approver(ticket, shown.clone()).await?.split();
    let id = ticket.id();
    let arguments = match answer {
        Approval::Approve => None,
        Approval::WithArguments(arguments) => Some(arguments),
        Approval::Deny(reason) => {
            let denial = CommandOutput::denied(&reason);
            context.record(|| Entry::ApprovalDenied { id, reason, by })?;
            return Err(denial.into());
        }
        _ if can_wait => return Err(Hold::Waits.into()),
        _ => return Err(nobody_to_ask(ticket).into()),
    };
    context.record(|| Entry::ApprovalGiven {
        id,
        by,
        arguments: arguments.clone(),
    })?;
    let consent = match arguments {
        None => Consent::Given,
        Some(_) => Consent::ForOtherArguments,
    };
    ticket.progress.edited = question.edited;
    ticket.progress.wait = Some(Wait::Approved { shown, arguments });
    Ok(consent)
}

pub(super) fn question_about(ticket: &Ticket, checked: &Checked) -> Question {
    let call = &checked.invocation;
    let mut question = Question {
        id: ticket.id(),
        arguments: call.arguments().to_string(),
        reason: checked.questions.join("\n"),
        repeats_unknown_outcome: checked.repeats_unknown_outcome,
        ..Question::default()
    };
    if checked.is_edited {
        question.edited = Some(call.json().to_owned());
    }
    // A call that was asked about is not let through only because no policy asks any more.
    if let Some(Wait::Asked(shown) | Wait::Approved { shown, .. }) = &ticket.progress.wait
        && checked.questions.is_empty()
    {
        question.reason = shown.reason().to_owned();
    }
    question
}

/// Records the question, unless the call already waits with the same one.
pub(super) fn record_question(ticket: &Ticket, question: &Question) -> Result<PendingCall, Hold> {
    let new = PendingCall::new(&ticket.node, question, WaitingFor::Approval, 0);
    if let Some(open) = ticket.progress.pending()
        && open.arguments() == new.arguments()
        && open.reason() == new.reason()
    {
        return Ok(open.clone());
    }
    let context = &ticket.context;
    context.record(|| Entry::ApprovalAsked(Box::new(question.clone())))?;
    let recorded = context.recorded(|state, _| state.progress.pending().cloned());
    Ok(recorded.flatten().unwrap_or(new))
}

/// Asks the approver, with every timeout stopped.
async fn ask_approver(ticket: &Ticket, call: PendingCall) -> Result<Approval, Hold> {
    let scope = ticket.context.scope();
    let Some(approver) = &scope.rules.approver else {
        return Ok(Approval::Later);
    };
    let asking = scope.clock.paused(async {
        let mut _turn = None;
        if scope.ledger.keeps_calls {
            _turn = Some(scope.ledger.approvers_turn.lock().await);
        }
        host_code(async { approver(call).await }).await
    });
    tokio::select! {
        biased;
        answer = ticket.unless_cancelled(asking) => {
            Ok(answer?.unwrap_or_else(|panic| Approval::deny(format!("the approver panicked: {panic}"))))
        }
        () = scope.ledger.stop.cancelled(), if ticket.context.frame.can_wait => Err(Hold::Stopped),
    }
}

fn nobody_to_ask(ticket: &Ticket) -> CommandOutput {
    let name = ticket.node.call().name();
    let hint = why_it_cannot_wait(ticket);
    CommandOutput::denied(&format!(
        "`{name}` needs approval, and nobody can be asked here{hint}"
    ))
}

fn why_it_cannot_wait(ticket: &Ticket) -> &'static str {
    if !ticket.context.is_recorded() {
        return "";
    }
    ". A nested call can wait only if every command above it is `resumable` or a sub-agent"
}

/// Leaves a call that has no handler to the host.
pub(super) fn ask_for_result(ticket: &Ticket, call: &Invocation) -> Exit {
    if !ticket.context.frame.can_wait {
        let name = call.name();
        let hint = why_it_cannot_wait(ticket);
        return Exit::Result(CommandOutput::error(format!(
            "not run: `{name}` is answered by the host, so only a run that can wait may call it{hint}"
        )));
    }
    let asked = ticket.context.record(|| Entry::ResultAsked {
        id: ticket.id(),
        arguments: call.arguments().to_string(),
    });
    Exit::Held(asked.err().unwrap_or(Hold::Waits))
}
