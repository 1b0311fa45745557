//! Asks a command what became of a call whose outcome is unknown.

use super::{blocking, context::Context, findings::Finding};
use crate::{command::Command, host_code::host_code, journal::Effect, output::CommandOutput};

pub(super) fn did_not_happen() -> CommandOutput {
    CommandOutput::error(
        "not done: the call was cut short, and a check found that it had no effect.",
    )
}

/// For a call that had no effect of its own, but is not void.
pub(super) fn cut_short_after_calls() -> CommandOutput {
    CommandOutput::error("not finished: the call was cut short after it had made other calls.")
}

/// The command is not asked while the call's handler is known to be running still.
pub(super) async fn reconcile(call: &Effect, command: &Command, context: &Context) -> Finding {
    let Some(find) = &command.0.reconcile else {
        return Finding::Unknown;
    };
    if context.rules().stand_in.is_some() {
        return Finding::Unknown;
    }
    let key = call.idempotency_key();
    if blocking::is_straggling(&key) || context.run().is_under_way(&call.node) {
        return Finding::Unknown;
    }
    let Ok(accepted) = command.reader().read(call.arguments()) else {
        return Finding::Unknown;
    };
    let context = context.for_reconcile(command, &call.node, key);
    let _cancel = context.token().drop_guard_ref();
    let finding = host_code(async { find(accepted.input, context.clone()).await });
    let problem = tokio::select! {
        biased;
        () = context.cancelled() => return Finding::Cancelled,
        found = finding => match found {
            Ok(Ok(Some(output))) => return Finding::Happened(output),
            Ok(Ok(None)) => return Finding::DidNotHappen,
            Ok(Err(error)) => error.to_string(),
            Err(panic) => panic,
        },
        () = context.time_is_up_for(command) => "it timed out".to_owned(),
    };
    context.log(format!(
        "`reconcile` failed, so the outcome stays unknown: {problem}"
    ));
    Finding::Unknown
}
