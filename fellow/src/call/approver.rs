//! Asks the host's approver about a call, while the run waits in place.

use std::future::pending;

use super::{
    context::Context,
    findings::{Asking, Findings},
    nest::Hold,
};
use crate::{
    command::policy::Approval,
    conversation::check_edit,
    host_code::host_code,
    journal::{CallState, Entry, Facts, PendingCall},
};

/// Records the approver's answer, unless a decision from elsewhere or the deadline comes first.
pub(super) async fn await_approver(
    call: &PendingCall,
    findings: &mut Findings,
    context: &Context,
) -> Result<(), Hold> {
    let is_over = |facts: &Facts| {
        let open = facts.calls.open_by_id(call.call_id());
        open.and_then(CallState::pending)
            .is_none_or(|now| now.id() != call.id())
    };
    let expired = async {
        match call.deadline() {
            Some(deadline) => deadline.reached().await,
            None => pending().await,
        }
    };
    let (answer, by) = tokio::select! {
        biased;
        () = context.writer().until(is_over) => return Ok(()),
        () = expired => return Ok(()),
        answer = ask_approver(call.clone(), context) => answer?.split(),
    };

    let mut writing = context.writer().lock();
    if is_over(writing.facts()) {
        return Ok(());
    }
    let id = call.call_id().to_owned();
    let entry = match answer {
        Approval::Approve => {
            findings.asking = Asking::Approved;
            Entry::ApprovalGiven {
                id,
                by,
                arguments: None,
            }
        }
        Approval::WithArguments(arguments) => match check_edit(&arguments) {
            Ok(()) => {
                findings.edits += 1;
                findings.checked = None;
                let arguments = Some(arguments);
                Entry::ApprovalGiven { id, by, arguments }
            }
            Err(reason) => Entry::ApprovalDenied { id, reason, by },
        },
        Approval::Deny(reason) => Entry::ApprovalDenied { id, reason, by },
        _ => {
            findings.asking = Asking::Deferred;
            return Ok(());
        }
    };
    writing.add(None, None, entry).map_err(|_| Hold::Stopped)
}

/// Every timeout stands still meanwhile. It fails if the run is cancelled or stopped first.
async fn ask_approver(call: PendingCall, context: &Context) -> Result<Approval, Hold> {
    let run = context.run();
    let Some(approver) = &context.rules().approver else {
        return Ok(Approval::Later);
    };
    let asking = run.clock.paused(async {
        let mut _turn = None;
        if let Some(turn) = &run.approvers_turn {
            _turn = Some(turn.lock().await);
        }
        host_code(async { approver(call).await }).await
    });
    tokio::select! {
        biased;
        answer = context.token().run_until_cancelled(asking) => {
            let panicked = |panic| Approval::deny(format!("the approver panicked: {panic}"));
            Ok(answer.ok_or(Hold::Stopped)?.unwrap_or_else(panicked))
        }
        () = run.reception.stop.cancelled(), if context.can_wait() => Err(Hold::Stopped),
    }
}
