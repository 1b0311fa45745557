//! The calls that a handler or the host's own code makes.

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use futures_util::future::BoxFuture;

use super::{
    context::{Context, Hold, MAX_DEPTH, Replay, Replayed},
    stages::travel,
    ticket::Ticket,
};
use crate::{
    command::{Command, Registry},
    journal::{CallNode, Caller},
    message::Call,
    output::{CommandOutput, Failure},
    text::excerpt,
};

const MAX_QUOTED: usize = 1_000;

impl Context {
    /// Calls another command, under the same policies, and gives its whole result. `arguments` is
    /// JSON, as text or as a `serde_json::Value`.
    ///
    /// In a run the call is recorded like a model's, and never starts twice. It can wait for an
    /// approval if this command, and every one above it, is [resumable](Command::resumable).
    /// Calls nest at most 8 deep, and a read-only command can call only read-only ones.
    ///
    /// ```
    /// use fellow::{Context, command, serde_json::json};
    ///
    /// /// Refunds order 7, and tells the customer.
    /// #[command(resumable)]
    /// async fn settle(ctx: &Context) -> String {
    ///     let refund = ctx.call("refund", json!({"order": 7})).await;
    ///     ctx.call("mail", json!({"text": refund.text()})).await.text().to_owned()
    /// }
    /// ```
    pub fn call<A: fmt::Display>(
        &self,
        name: &str,
        arguments: A,
    ) -> impl Future<Output = CommandOutput> + Send + use<A> {
        self.call_as(Caller::Code, name, arguments.to_string())
    }

    /// [`call`](Self::call) for a sync handler. It blocks the thread, so in async code it is an error.
    pub fn call_blocking(&self, name: &str, arguments: impl fmt::Display) -> CommandOutput {
        let called = self.block_on("call", self.call(name, arguments.to_string()));
        called.unwrap_or_else(|error| CommandOutput::error(error.to_string()))
    }

    fn call_as(
        &self,
        caller: Caller,
        name: &str,
        json: String,
    ) -> BoxFuture<'static, CommandOutput> {
        let call = Call::new("", name, json);
        let context = self.clone();
        Box::pin(async move { context.make(call, caller).await })
    }

    async fn make(&self, call: Call, caller: Caller) -> CommandOutput {
        let name = call.name().to_owned();
        let handler = self.frame.handler.as_ref();
        let counted = handler.and_then(|handler| handler.nest.enter());
        let is_recorded = handler.is_some() && self.is_recorded();
        if is_recorded && counted.is_none() {
            return CommandOutput::error(format!(
                "not run: the call that made this call to `{name}` has ended"
            ));
        }

        let replay = handler.and_then(|handler| handler.replay.as_ref());
        let replayed = match replay {
            Some(replay) => replay.call(&call).await,
            None => None,
        };
        let travelled = match replayed {
            Some(Replayed::Result(output)) => return output,
            Some(Replayed::Open(node)) => travel(Ticket::new(node, self, true), None).await,
            Some(Replayed::Answer(_)) | None => {
                let refusal = self.refusal_of(&call, replay).await;
                let node = self.new_node(call, caller);
                travel(Ticket::new(node, self, is_recorded), refusal).await
            }
        };
        let hold = match travelled {
            Ok(output) => return output,
            Err(hold) => hold,
        };
        // A handler that can run again is parked, and must not act on the lack of a result.
        if let Some(counted) = counted
            && self.repeatable_handler().is_some()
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

    /// Why a call that this handler has not made before must not run.
    async fn refusal_of(&self, call: &Call, replay: Option<&Replay>) -> Option<CommandOutput> {
        if self.depth() >= MAX_DEPTH {
            return Some(CommandOutput::error(format!(
                "not run: calls are nested more than {MAX_DEPTH} deep"
            )));
        }
        let outer = &self.frame.handler.as_ref()?.command;
        let name = call.intended_name();
        let called = self.scope().rules.registry.get(name)?;
        if !outer.is_resumable() || called.is_read_only() {
            return None;
        }
        let earlier = replay?.left_behind(name).await?;
        Some(differs(outer, earlier.call(), call))
    }

    fn new_node(&self, call: Call, caller: Caller) -> Arc<CallNode> {
        self.scope().conversation().read(|facts| {
            let mut id = self.next_id();
            while facts.calls.is_used(&id) {
                id = self.next_id();
            }
            Arc::new(CallNode::new(
                call.with_id(id),
                caller,
                self.node(),
                &facts.uid,
            ))
        })
    }

    fn next_id(&self) -> String {
        let is_in_a_call = self.call_id() != self.scope().agent_id().unwrap_or_default();
        if !is_in_a_call {
            return format!("direct{}", self.scope().direct_calls.fetch_add(1, Relaxed));
        }
        let number = self.frame.calls_made.fetch_add(1, Relaxed) + 1;
        match self.frame.handler {
            Some(_) => format!("{}.{number}", self.call_id()),
            None => format!("{}.check{number}", self.call_id()),
        }
    }

    /// Runs `work` as a call of this handler, and parks the handler if that is held.
    pub(crate) async fn run_or_park<T>(
        &self,
        work: impl Future<Output = Result<T, Hold>>,
    ) -> Option<T> {
        let counted = self.frame.handler.as_ref()?.nest.enter()?;
        match work.await {
            Ok(value) => Some(value),
            Err(hold) => {
                counted.hold(hold).await;
                None
            }
        }
    }
}

fn differs(outer: &Command, earlier: &Call, now: &Call) -> CommandOutput {
    CommandOutput::error(format!(
        "not run: `{}` is running again, and its call to `{}` differs from the recorded one, so the \
         effect could happen twice. Keep times and random ids out of the arguments.\nBefore: {}\nNow: {}",
        outer.name(),
        now.name(),
        excerpt(earlier.raw_arguments(), MAX_QUOTED),
        excerpt(now.raw_arguments(), MAX_QUOTED),
    ))
}

impl Registry {
    /// Runs one call with no model, through the same checks and policies as a model's.
    ///
    /// `arguments` is JSON, as text or as a `serde_json::Value`. It cannot fail or panic: every
    /// failure is a result that starts `[ERROR]`. A policy's ask is a denial, unless the context
    /// has an [approver](crate::ContextBuilder::approver).
    pub fn call<A: fmt::Display>(
        &self,
        name: &str,
        arguments: A,
        context: &Context,
    ) -> impl Future<Output = CommandOutput> + Send + use<A> {
        let context = context.with_registry(self);
        context.call_as(Caller::OutsideModel, name, arguments.to_string())
    }
}
