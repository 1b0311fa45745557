//! Runs a handler under its timeout, and survives whatever it does.

use std::{future::pending, pin::pin, time::Duration};

use futures_util::FutureExt;
use tokio::time::timeout;

use super::{
    blocking,
    concurrency::Slot,
    context::Context,
    frame::Handling,
    nest::{Hold, Nest},
};
use crate::{
    command::{Command, Work, policy::Invocation},
    host_code::{catch_panic, host_code},
    journal::INTERRUPTED,
    metrics,
    output::{CommandOutput, Failure, IntoOutput, Uncertainty},
};

/// How long a cancelled handler has to hand in a result, which then is not lost.
pub(super) const GRACE: Duration = Duration::from_millis(200);

const UNKNOWN: &str = "outcome is unknown";

enum Ran {
    Returned(CommandOutput),
    /// With what to say of it.
    TimedOut(CommandOutput),
    /// With what it handed in, if it was in time.
    Cancelled(Option<CommandOutput>),
    Parked(Hold),
}

/// Runs the handler of the call that `context` belongs to. It fails if the call is left without a
/// result, for a later run to take up.
pub(super) async fn execute(
    call: Invocation,
    slot: Option<Slot>,
    context: &Context,
) -> Result<CommandOutput, Hold> {
    let command = call.command().clone();
    let handlers = context.for_handler(&call);
    let began = metrics::start();
    let ran = run_handler(&command, call, slot, &handlers).await;
    // After an error that only implies a loss, `reconcile` is asked in any case and has the last word.
    let is_left_to_reconcile = matches!(ran, Ran::Returned(_)) && command.0.reconcile.is_some();
    let is_left_to_the_next_run = command.promise().is_some() || command.0.reconcile.is_some();
    let mut output = match ran {
        Ran::Returned(output) | Ran::TimedOut(output) => output,
        Ran::Parked(Hold::Waits) => return Err(Hold::Waits),
        Ran::Cancelled(_) if command.is_resumable() || has_started_calls(context) => {
            return Err(Hold::Interrupted);
        }
        Ran::Cancelled(Some(output)) if !output.is_error() => output,
        // A handler that gives up because it was cancelled may have done part of its work.
        Ran::Cancelled(Some(mut output)) if !is_left_to_the_next_run => {
            output.uncertainty = Uncertainty::None;
            output.failure = Some(Failure::Unknown);
            output.map_text(|text| format!("{text}\n({INTERRUPTED})"))
        }
        Ran::Parked(_) | Ran::Cancelled(_) => return Err(Hold::Interrupted),
    };
    // The effects of a resumable command are those of its calls, unless it says otherwise.
    let is_lost = match std::mem::take(&mut output.uncertainty) {
        Uncertainty::None => false,
        Uncertainty::Implied => !command.is_resumable() && !is_left_to_reconcile,
        Uncertainty::Stated => true,
    };
    if is_lost && !command.is_read_only() {
        output.failure = Some(Failure::Unknown);
        if !output.text().contains(UNKNOWN) {
            output = output
                .map_text(|text| format!("{text}\n(It may have taken effect: its {UNKNOWN}.)"));
        }
    }
    metrics::record_call(command.name(), output.is_error(), began);
    Ok(output)
}

/// Whether a call that the handler made has started, and has no result.
fn has_started_calls(context: &Context) -> bool {
    let found = context.recorded(|call, facts| {
        let open = facts.calls.open_below(call);
        open.iter().any(|call| call.start.is_some())
    });
    found.unwrap_or(false)
}

async fn run_handler(
    command: &Command,
    call: Invocation,
    slot: Option<Slot>,
    context: &Context,
) -> Ran {
    let name = command.name();
    let (Some(handler), Some(handling)) = (&command.0.handler, context.handling()) else {
        return Ran::Returned(CommandOutput::error(format!("`{name}` has no handler")));
    };
    let nest = &handling.nest;
    let cancel_unless_returned = context.token().drop_guard_ref();
    let ran = match catch_panic(|| handler(call.into_input(), context.clone())) {
        Ok(work) => supervise(work.holding(slot), command, nest, context).await,
        Err(panic) => Ran::Returned(panicked(name, &panic)),
    };
    nest.close();
    let has_returned = matches!(ran, Ran::Returned(_));

    // A clone of the context may have made calls on other tasks. Their results should not be lost.
    if has_returned && !nest.is_idle() {
        tokio::select! {
            () = nest.idle() => {}
            () = context.cancelled() => {}
            () = context.time_is_up_for(command) => {}
        }
    }
    if !nest.is_idle() {
        context.token().cancel();
        let _ = timeout(GRACE, nest.idle()).await;
    }
    if has_returned {
        report_calls_left_behind(handling, context);
        cancel_unless_returned.disarm();
    }
    ran
}

fn report_calls_left_behind(handling: &Handling, context: &Context) {
    if let Some(listener) = &context.rules().on_call_left_behind
        && let Some(replay) = &handling.replay
        && handling.command.is_resumable()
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
            Work::Blocking(work) => blocking::run(work, context).await,
        };
        let mut output = match handled {
            Ok(result) => result.into_output(),
            Err(panic) => panicked(name, &panic),
        };
        // It may pass on the result of a nested call, whose kind of failure is not its own.
        if output.is_error() {
            output.failure = Some(Failure::Error);
        }
        output.is_earlier = false;
        output
    });
    // It is dropped before the handler, whose waits can then tell that it has not given them up.
    let _close = CloseOnDrop(nest);
    let limit = context.timeout_of(command);
    let stopped = async {
        if !context.can_wait() {
            return pending().await;
        }
        context.run().reception.stop.cancelled().await;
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
        () = context.time_is_up_for(command) => {
            // A handler that ends at once when it is cancelled can tell how far it came.
            context.token().cancel();
            let last = if is_blocking { None } else { handling.now_or_never() };
            let mut text = format!("`{name}` timed out after {limit:?}{}", fate(command, is_blocking));
            if let Some(last) = last && last.is_error() {
                text = format!("{text} {}", last.error_message());
            }
            Ran::TimedOut(cut_short(text))
        }
    }
}

/// What has become of a handler that timed out.
fn fate(command: &Command, is_blocking: bool) -> &'static str {
    if is_blocking {
        ". It cannot be stopped and may still be running, so its outcome is unknown."
    } else if command.is_read_only() {
        " and was stopped."
    } else if command.is_resumable() {
        " and was stopped. It may have done part of its work."
    } else {
        " and was stopped. It may have done part of its work, so its outcome is unknown."
    }
}

fn panicked(name: &str, message: &str) -> CommandOutput {
    cut_short(format!("`{name}` panicked: {message}"))
}

/// The result of a handler that did not get to say whether it had an effect.
fn cut_short(text: String) -> CommandOutput {
    let mut output = CommandOutput::error(text);
    output.uncertainty = Uncertainty::Implied;
    output
}

struct CloseOnDrop<'a>(&'a Nest);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}
