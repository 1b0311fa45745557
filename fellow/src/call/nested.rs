//! The calls that a handler or the host's own code makes.

use std::sync::Arc;

use super::{
    active_call::ActiveCall,
    context::Context,
    frame::{Handling, MAX_DEPTH},
    nest::Hold,
    replay::Replayed,
};
use crate::{
    journal::{CallNode, Entry, NamedCall},
    message::Call,
    output::{CommandOutput, Failure},
    text::excerpt,
};

const MAX_QUOTED: usize = 1_000;

/// Who reads a call's result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    Code,
    /// A model that Fellow does not see, on whose behalf the host makes the call.
    OutsideModel,
}

/// Makes a call from this context, and gives its result.
pub(super) async fn make(call: Call, audience: Audience, from: Context) -> CommandOutput {
    let handler = from.handling().filter(|handler| handler.owns_its_calls);
    let counted = handler.and_then(|handler| handler.nest.enter());
    let name = call.name();
    if handler.is_some() && counted.is_none() && from.is_in_a_run() {
        return CommandOutput::error(format!(
            "not run: the call that made this call to `{name}` has ended"
        ));
    }
    let ended = match handler.filter(|_| counted.is_some()) {
        Some(handler) => make_beneath(handler, &call, audience, &from).await,
        None => make_anew(None, &call, audience, &from).await,
    };
    let hold = match ended {
        Ok(output) => return output,
        Err(hold) => hold,
    };
    // A handler that can run again is parked, and must not act on the lack of a result.
    if let Some(counted) = counted
        && from.replayed_handler().is_some()
    {
        counted.hold(hold).await;
    }
    match hold {
        Hold::Interrupted => CommandOutput::failed(
            Failure::Unknown,
            format!("cancelled: `{name}` had started, and its outcome is unknown"),
        ),
        Hold::Stopped | Hold::Waits => {
            CommandOutput::error(format!("cancelled: `{name}` was not run"))
        }
    }
}

/// Makes a handler's call, unless an earlier pass of that handler has.
async fn make_beneath(
    handler: &Handling,
    call: &Call,
    audience: Audience,
    from: &Context,
) -> Result<CommandOutput, Hold> {
    let replayed = match &handler.replay {
        Some(replay) => replay.call(call).await,
        None => None,
    };
    match replayed {
        Some(Replayed::Result(output)) => Ok(output),
        Some(Replayed::Open(node)) => ActiveCall::new(node, from).run().await,
        Some(Replayed::Answer(_)) | None => make_anew(Some(handler), call, audience, from).await,
    }
}

async fn make_anew(
    handler: Option<&Handling>,
    call: &Call,
    audience: Audience,
    from: &Context,
) -> Result<CommandOutput, Hold> {
    let refusal = refusal_of(call, handler, from).await;
    from.check_may_begin()?;
    let within = match handler {
        Some(_) => from.clone(),
        None => from.aside(),
    };
    let node = record_as_made(call, handler.is_some(), from, &within)?;
    let mut call = ActiveCall::new(node, &within);
    if audience == Audience::OutsideModel {
        call.show_to_a_model();
    }
    if let Some(refusal) = refusal {
        call.refuse(refusal);
    }
    call.run().await
}

fn record_as_made(
    call: &Call,
    is_beneath: bool,
    from: &Context,
    within: &Context,
) -> Result<Arc<CallNode>, Hold> {
    let parent = from.node().filter(|_| is_beneath).map(Arc::as_ref);
    let mut writing = within.writer().lock();
    let mut id = from.next_call_id();
    while writing.facts().calls.is_used(&id) {
        id = from.next_call_id();
    }
    let made = Entry::CallMade {
        id: id.clone(),
        parent: parent.map(|parent| parent.id.clone()),
        call: Some(Box::new(NamedCall::of(call))),
        aside: !is_beneath,
    };
    writing.add(parent, None, made).map_err(|_| Hold::Stopped)?;
    let made = writing.facts().calls.open_by_id(&id);
    made.map(|call| call.node.clone()).ok_or(Hold::Stopped)
}

/// Why a call that has not been made before must not run.
async fn refusal_of(
    call: &Call,
    handler: Option<&Handling>,
    from: &Context,
) -> Option<CommandOutput> {
    if from.depth() >= MAX_DEPTH {
        return Some(CommandOutput::error(format!(
            "not run: calls are nested more than {MAX_DEPTH} deep"
        )));
    }
    let handler = handler?;
    let name = call.intended_name();
    let called = from.rules().registry.get(name)?;
    if !handler.command.is_resumable() || called.is_read_only() {
        return None;
    }
    let earlier = handler.replay.as_ref()?.left_behind(name).await?;
    Some(CommandOutput::error(format!(
        "not run: `{}` is running again, and its call to `{}` differs from the recorded one, so the \
         effect could happen twice. Keep times and random ids out of the arguments.\nBefore: {}\nNow: {}",
        handler.command.name(),
        call.name(),
        excerpt(earlier.call().raw_arguments(), MAX_QUOTED),
        excerpt(call.raw_arguments(), MAX_QUOTED),
    )))
}
