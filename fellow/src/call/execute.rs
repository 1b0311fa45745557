//! Runs a handler under its timeout, and survives whatever it does.

use std::{any::Any, future::pending, pin::pin, time::Duration};

use futures_util::FutureExt;
use tokio::time::timeout;

use super::{
    context::{Context, Hold, Nest},
    worker,
};
use crate::{
    command::{Command, Work},
    host_code::{catch_panic, host_code},
    output::{CommandOutput, Failure, IntoOutput},
};

/// How long a cancelled handler has to hand in a result, which then is not lost.
const GRACE: Duration = Duration::from_millis(200);

pub(super) enum Ran {
    Returned(CommandOutput),
    /// With what to say of it.
    TimedOut(String),
    /// With what it handed in, if it was in time.
    Cancelled(Option<CommandOutput>),
    Parked(Hold),
}

pub(super) async fn execute(
    command: &Command,
    input: Box<dyn Any + Send>,
    context: &Context,
) -> Ran {
    let name = command.name();
    let (Some(handler), Some(handling)) = (&command.0.handler, &context.frame.handler) else {
        return Ran::Returned(CommandOutput::error(format!("`{name}` has no handler")));
    };
    let nest = &handling.nest;
    let _close = CloseOnDrop(nest);
    let cancel_unless_returned = context.token().drop_guard_ref();
    let ran = match catch_panic(|| handler(input, context.clone())) {
        Ok(work) => supervise(work, command, nest, context).await,
        Err(panic) => Ran::Returned(panicked(name, &panic)),
    };
    nest.close();
    let has_returned = matches!(ran, Ran::Returned(_));

    // A clone of the context may have made calls on other tasks. Their results should not be lost.
    if has_returned && !nest.is_idle() {
        tokio::select! {
            () = nest.idle() => {}
            () = context.cancelled() => {}
            () = context.scope().clock.sleep(context.timeout_of(command)) => {}
        }
    }
    if !nest.is_idle() {
        context.token().cancel();
        let _ = timeout(GRACE, nest.idle()).await;
    }
    if has_returned {
        report_calls_left_behind(command, context);
        cancel_unless_returned.disarm();
    }
    ran
}

fn report_calls_left_behind(command: &Command, context: &Context) {
    let handler = context.frame.handler.as_ref();
    if let Some(listener) = &context.scope().rules.on_call_left_behind
        && let Some(replay) = handler.and_then(|handler| handler.replay.as_ref())
        && command.is_resumable()
    {
        for node in replay.unclaimed_calls() {
            listener(node.call());
        }
    }
}

async fn supervise(work: Work, command: &Command, nest: &Nest, context: &Context) -> Ran {
    let name = command.name();
    let is_blocking = matches!(work, Work::Blocking(_));
    let mut handling = pin!(async {
        let handled = match work {
            Work::Async(future) => host_code(future).await,
            Work::Blocking(work) => worker::run(work, context).await,
        };
        let mut output = match handled {
            Ok(result) => result.into_output(),
            Err(panic) => panicked(name, &panic),
        };
        // It may pass on the result of a nested call, whose kind of failure is not its own.
        if output.is_error() {
            output.failure = Some(Failure::Error);
        }
        output
    });
    let limit = context.timeout_of(command);
    let stopped = async {
        if !context.frame.can_wait {
            return pending().await;
        }
        context.scope().ledger.stop.cancelled().await;
        nest.idle().await;
    };

    tokio::select! {
        biased;
        output = &mut handling => {
            if context.is_cancelled() { Ran::Cancelled(Some(output)) } else { Ran::Returned(output) }
        }
        hold = nest.held() => Ran::Parked(hold),
        () = context.cancelled() => tokio::select! {
            biased;
            output = timeout(GRACE, handling) => Ran::Cancelled(output.ok()),
            hold = nest.held() => Ran::Parked(hold),
            () = nest.idle(), if command.is_resumable() => Ran::Parked(Hold::Stopped),
        },
        () = stopped => Ran::Parked(Hold::Stopped),
        () = context.scope().clock.sleep(limit) => {
            // A handler that ends at once when it is cancelled can tell how far it came.
            context.token().cancel();
            let last = if is_blocking { None } else { handling.now_or_never() };
            let mut text = format!("`{name}` timed out after {limit:?}{}", fate(command, is_blocking));
            if let Some(last) = last && last.is_error() {
                text = format!("{text} {}", last.error_message());
            }
            Ran::TimedOut(text)
        }
    }
}

/// What has become of a handler that timed out.
fn fate(command: &Command, is_blocking: bool) -> &'static str {
    if is_blocking {
        ". It cannot be stopped and may still be running, so its outcome is unknown."
    } else if command.is_read_only() {
        " and was stopped."
    } else if command.promise().is_some() {
        " and was stopped. It may have done part of its work."
    } else {
        " and was stopped. It may have done part of its work, so its outcome is unknown."
    }
}

fn panicked(name: &str, message: &str) -> CommandOutput {
    CommandOutput::error(format!("`{name}` panicked: {message}"))
}

struct CloseOnDrop<'a>(&'a Nest);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}
