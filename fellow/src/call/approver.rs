//! Asks the host's approver about a call, while the run waits in place.

use super::{context::Context, nest::Hold};
use crate::{command::policy::Approval, host_code::host_code, journal::PendingCall};

/// Every timeout stands still meanwhile. It fails if the run is cancelled or stopped first.
pub(super) async fn ask_approver(call: PendingCall, context: &Context) -> Result<Approval, Hold> {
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
        () = run.stop.cancelled(), if context.can_wait() => Err(Hold::Stopped),
    }
}
