//! Makes a call wait, before it starts, while too many of its kind are running.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    context::Context,
    nest::Hold,
    script_pass::{ScriptPass, script_of},
};
use crate::{command::Command, output::CommandOutput};

pub(super) type Slot = OwnedSemaphorePermit;

pub(super) enum Admission {
    /// With no slot if nothing limits the call.
    Granted(Option<Slot>),
    Refused(CommandOutput),
}

/// A command's own `concurrency` stands in place of its script's limit.
pub(super) async fn admit(command: &Command, context: &Context) -> Result<Admission, Hold> {
    let script = script_of(context);
    let of_the_script = script.as_ref().map(|script| &script.slots);
    let Some(slots) = command.0.slots.as_ref().or(of_the_script) else {
        return Ok(Admission::Granted(None));
    };
    match slots.clone().try_acquire_owned() {
        Ok(slot) => Ok(Admission::Granted(Some(slot))),
        Err(_) => Box::pin(wait_for_slot(slots.clone(), command, context)).await,
    }
}

async fn wait_for_slot(
    slots: Arc<Semaphore>,
    command: &Command,
    context: &Context,
) -> Result<Admission, Hold> {
    let name = command.name();
    let mut above = context.node().into_iter().flat_map(|node| node.ancestors());
    let has_the_same_slots = |name: &str| {
        let command = context.rules().registry.serving(name);
        let theirs = command.and_then(|command| command.0.slots.as_ref());
        theirs.is_some_and(|theirs| Arc::ptr_eq(theirs, &slots))
    };
    if above.any(|above| has_the_same_slots(above.call().intended_name())) {
        return Ok(Admission::Refused(CommandOutput::error(format!(
            "not run: `{name}` is at its `concurrency`, and this call would wait for the one above it"
        ))));
    }

    let pass = context.state::<ScriptPass>();
    let _stalled = pass.as_ref().and_then(|pass| pass.stall(context));
    let script = script_of(context);
    let given_up = async {
        match &script {
            Some(script) => script.given_up.cancelled().await,
            None => std::future::pending().await,
        }
    };
    let waiting = async {
        tokio::select! {
            biased;
            () = given_up => None,
            slot = slots.acquire_owned() => slot.ok(),
        }
    };
    Ok(match unless_stopped(waiting, context).await? {
        Some(slot) => Admission::Granted(Some(slot)),
        None => Admission::Refused(CommandOutput::error("not run: its script has failed")),
    })
}

/// Fails if the run is cancelled or stopped first.
pub(super) async fn unless_stopped<T>(
    waiting: impl Future<Output = T>,
    context: &Context,
) -> Result<T, Hold> {
    tokio::select! {
        biased;
        () = context.cancelled() => Err(Hold::Stopped),
        () = context.run().reception.stop.cancelled(), if context.can_wait() => Err(Hold::Stopped),
        value = waiting => Ok(value),
    }
}
