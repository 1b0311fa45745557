//! The calls that a handler or the host's own code makes.

use std::sync::Arc;

use super::{
    active_call::ActiveCall,
    context::Context,
    frame::{Handling, MAX_DEPTH, Privacy},
    nest::Hold,
    replay::Replayed,
    withdraw::{abandon, note_as_unread},
};
use crate::{
    command::Command,
    journal::{CallNode, Entry, NamedCall, Stage},
    message::Call,
    output::{CommandOutput, Failure},
    text::excerpt,
};

const MAX_QUOTED: usize = 1_000;
pub(super) const GIVEN_UP: &str = "the code that made it stopped waiting for it";

/// Who reads a call's result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    Code,
    /// A model that Fellow does not see, on whose behalf the host calls a registry of its own.
    OutsideModel,
}

/// Makes a call from this context, and gives its result.
pub(super) async fn make(call: Call, audience: Audience, from: Context) -> CommandOutput {
    let handler = from.handling().filter(|handler| handler.owns_its_calls);
    let counted = handler.and_then(|handler| handler.nest.enter());
    let name = call.name();
    if handler.is_some() && counted.is_none() && from.run().is_a_run() {
        return CommandOutput::error(format!(
            "not run: the call that made this call to `{name}` has ended"
        ));
    }
    let nested = Nested {
        call: &call,
        audience,
        handler: handler.filter(|_| counted.is_some()),
        from: &from,
    };
    let hold = match nested.make().await {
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

struct Nested<'a> {
    call: &'a Call,
    audience: Audience,
    /// The handler that the call is beneath, unless it is made aside.
    handler: Option<&'a Handling>,
    from: &'a Context,
}

impl Nested<'_> {
    /// Makes the call, unless an earlier pass of its handler has.
    async fn make(&self) -> Result<CommandOutput, Hold> {
        let replayed = match self.handler.and_then(|handler| handler.replay.as_ref()) {
            Some(replay) => replay.call(self.call, self.command()).await,
            None => None,
        };
        let mut within = match self.handler {
            Some(_) => self.from.clone(),
            None => self.from.aside(),
        };
        if self.audience == Audience::OutsideModel {
            within = within.with_privacy(Privacy::AllBeneath);
        } else if self.replaced().is_some() {
            within = within.with_privacy(Privacy::ThisCall);
        }
        let (node, refusal) = match replayed {
            Some(Replayed::Result(output)) => return Ok(output),
            // A crash may have come between its first entry and the record of its refusal.
            Some(Replayed::Open(node)) if self.is_only_made(&node) => (node, self.refusal().await),
            Some(Replayed::Open(node)) => (node, None),
            Some(Replayed::Answer(_)) | None => {
                let refusal = self.refusal().await;
                self.from.check_may_begin()?;
                self.end_dropped_calls();
                (self.record_as_made(&within)?, refusal)
            }
        };

        let mut unfinished = Unfinished {
            node: Some(node.clone()),
            handler: self.handler,
            context: &within,
        };
        let mut call = ActiveCall::new(node.clone(), &within);
        if self.audience == Audience::OutsideModel {
            call.show_to_a_model();
        }
        if let Some(command) = self.command() {
            call.serve_as(command);
        }
        if let Some(judged) = self
            .replaced()
            .and(self.handler)
            .and_then(|handler| handler.judged.as_ref())
        {
            call.note_as_judged(judged);
        }
        if let Some(refusal) = refusal {
            call.refuse(refusal);
        }
        let ended = call.run().await;
        if ended.is_ok() || self.handler.is_some() {
            unfinished.node = None;
        }
        match ended {
            // Its caller is not parked, and must not read that the call did not run.
            Err(Hold::Waits)
                if self.from.replayed_handler().is_none() && self.has_started(&node) =>
            {
                Err(Hold::Interrupted)
            }
            ended => ended,
        }
    }

    fn has_started(&self, node: &CallNode) -> bool {
        self.from.writer().read(|facts| {
            let call = facts.calls.open(node.index);
            call.is_some_and(|call| call.start.is_some())
        })
    }

    /// The command that the handler overrides, if this is a call of the handler's own name.
    fn replaced(&self) -> Option<&Command> {
        let outer = &self.handler?.command;
        let is_own_name = self.audience == Audience::Code && outer.name() == self.call.name();
        outer.0.replaced.as_ref().filter(|_| is_own_name)
    }

    fn command(&self) -> Option<&Command> {
        let registry = &self.from.rules().registry;
        self.replaced()
            .or_else(|| registry.get(self.call.intended_name()))
    }

    fn is_only_made(&self, node: &CallNode) -> bool {
        self.from.writer().read(|facts| {
            let call = facts.calls.open(node.index);
            call.is_some_and(|call| matches!(call.stage, Stage::Made))
        })
    }

    fn is_an_effect(&self) -> bool {
        self.command()
            .is_some_and(|command| !command.is_read_only())
    }

    /// A handler that has given up on a started call, as at a timeout of its own, may now try it
    /// again. So that call becomes a doubt first.
    fn end_dropped_calls(&self) {
        let Some(handler) = self.handler.filter(|_| self.is_an_effect()) else {
            return;
        };
        for dropped in handler.nest.take_dropped() {
            if self.has_started(&dropped) {
                abandon(&dropped, GIVEN_UP, self.from);
            }
        }
    }

    fn record_as_made(&self, within: &Context) -> Result<Arc<CallNode>, Hold> {
        let from = self.from;
        let parent = match self.handler {
            Some(_) => from.node().map(Arc::as_ref),
            None => from.agent().serves(),
        };
        record_as_made(self.call, parent, self.handler.is_none(), from, within)
    }

    /// Why a call that has not been made before must not run.
    async fn refusal(&self) -> Option<CommandOutput> {
        if self.from.depth() >= MAX_DEPTH {
            return Some(CommandOutput::error(format!(
                "not run: calls are nested more than {MAX_DEPTH} deep"
            )));
        }
        let handler = self.handler?;
        let replay = handler.replay.as_ref().filter(|_| self.is_an_effect())?;
        let earlier = if handler.command.is_resumable() {
            replay.left_behind(self.call.intended_name()).await?
        } else {
            // An idempotent handler may skip work that is done. But if that work's command is gone,
            // this call may be the same work under a new name.
            replay.orphan(&self.from.rules().registry)?
        };
        let mut refusal = format!(
            "not run: `{}` is running again, and this call differs from the recorded one, so the effect \
             could happen twice. Keep times and random ids out of the arguments, and give a renamed \
             command its former name with `was`.\nBefore: {} {}\nNow: {} {}",
            handler.command.name(),
            earlier.call.name(),
            excerpt(earlier.call.raw_arguments(), MAX_QUOTED),
            self.call.name(),
            excerpt(self.call.raw_arguments(), MAX_QUOTED),
        );
        if let Some(result) = earlier.result {
            refusal += "\nThe recorded call gave: ";
            refusal += &excerpt(result.text(), MAX_QUOTED);
        }
        Some(CommandOutput::error(refusal))
    }
}

/// Gives a call that is made from `from` an id and its first entry, in the journal of `within`.
pub(super) fn record_as_made(
    call: &Call,
    parent: Option<&CallNode>,
    aside: bool,
    from: &Context,
    within: &Context,
) -> Result<Arc<CallNode>, Hold> {
    let mut writing = within.writer().lock();
    let mut id = from.next_call_id();
    while writing.facts().calls.is_used(&id) {
        id = from.next_call_id();
    }
    let made = Entry::CallMade {
        id: id.clone(),
        parent: parent.map(|parent| parent.id.clone()),
        call: Some(Box::new(NamedCall::of(call))),
        aside,
    };
    writing.add(parent, None, made).map_err(|_| Hold::Stopped)?;
    let made = writing.facts().calls.open_by_id(&id);
    made.map(|call| call.node.clone()).ok_or(Hold::Stopped)
}

/// Looks after a call that is left without a result by the code that made it.
struct Unfinished<'a> {
    node: Option<Arc<CallNode>>,
    handler: Option<&'a Handling>,
    context: &'a Context,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        match (self.node.take(), self.handler) {
            (None, _) => {}
            // The handler itself may be parked, and its next pass then takes the call up.
            (Some(node), Some(handler)) => {
                note_as_unread(&node, self.context);
                handler.nest.note_dropped(node);
            }
            (Some(node), None) => abandon(&node, GIVEN_UP, self.context),
        }
    }
}
