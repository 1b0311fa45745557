//! What a host can say of a command: its promises, its limits and its state.

use std::{
    any::{Any, TypeId},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use tokio::sync::Semaphore;

use super::{Command, Effect, Finding};
use crate::{
    call::Context,
    command::State,
    output::{CommandError, IntoOutput, Shape},
};

impl Command {
    /// Promises that the command changes nothing. Neighbouring calls then overlap, and one that was
    /// interrupted runs again.
    #[must_use]
    pub fn read_only(self) -> Self {
        self.edit(|definition| definition.effect = Effect::ReadOnly)
    }

    /// Promises that running a call twice does no more than running it once, so that one that was
    /// interrupted runs again.
    #[must_use]
    pub fn idempotent(self) -> Self {
        self.edit(|definition| definition.effect = definition.effect.max(Effect::Idempotent))
    }

    /// Promises that all the handler's side effects go through [`Context::call`], and that it makes
    /// the same calls when it gets the same results.
    ///
    /// It can then run again from the top, over the recorded results of its calls. So it goes on
    /// after a crash, and its calls can wait for an approval. Check the promise with
    /// [`testing::check_resumable`](crate::testing::check_resumable).
    ///
    /// If it fails with no effect beneath it, it has had none, and is not in doubt.
    ///
    /// On a second pass, the handler gets the results in the order in which they were recorded, and
    /// a call that was interrupted is treated as a model's would be. A new effect is held for two
    /// seconds while a recorded one has not been made again, so that the handler's other branches
    /// can catch up. After that it is refused.
    ///
    /// When one of its calls waits and none is running, Fellow drops the handler's future. From
    /// then on, a clone of its [`Context`] can start no call. Stopping or cancelling the run drops
    /// it in the same way and records no result, so a resume runs it again.
    ///
    /// When the command ends, its pending calls are withdrawn. If a call beneath it was cut short,
    /// at any depth, Fellow asks that call's [`reconcile`](Self::reconcile) what became of it. When
    /// a user's new prompt denies a nested call, the commands above it end too, and the model is
    /// told what they had done.
    #[must_use]
    pub fn resumable(self) -> Self {
        self.edit(|definition| definition.is_resumable = true)
    }

    /// Says that the command has effects, but that a second try needs nobody's leave, as for a
    /// click or a fetch. After a call that may have taken effect, the model is told and decides.
    #[must_use]
    pub fn repeatable(self) -> Self {
        self.edit(|definition| definition.is_repeatable = true)
    }

    /// Names the fields of the input that tell one effect from another, such as an order's number.
    /// Spell them as the model does, after any serde `rename`.
    ///
    /// While an earlier call may have taken effect, a call that differs from it in one of these
    /// fields runs with no question asked. A name that is no field of the input is an error when
    /// the agent is built.
    #[must_use]
    pub fn distinct_by(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let fields = fields.into_iter().map(Into::into).collect();
        self.edit(|definition| definition.distinct_by = fields)
    }

    /// Adds a name that the command had in an earlier deploy. Stored calls of that name then count
    /// as calls of this command: it carries out those that are open, and settles those in doubt.
    #[must_use]
    pub fn was(self, former_name: impl Into<String>) -> Self {
        self.edit(|definition| definition.former_names.push(former_name.into()))
    }

    /// Sets how to find out whether a call that was interrupted or timed out took effect.
    ///
    /// `find` gets the call's input, and a context with the call's
    /// [idempotency key](Context::idempotency_key). It gives the result if the effect happened, or
    /// `None` if it did not, and then the call runs again. If it fails, the outcome stays unknown.
    ///
    /// It is also asked after the handler fails. `None` then leaves that failure as the result.
    ///
    /// A call that runs again passes the policies again, and keeps its key. Its approval stands if
    /// nothing that was shown has changed. It runs again at most once in a run, and never after a
    /// new prompt: the model is then told that it did not happen. If the outcome stays unknown,
    /// `find` is asked again when the call is repeated.
    ///
    /// Look the effect up by the idempotency key, and not by an id that a serde default makes,
    /// since `find` gets a new one.
    ///
    /// The fn that `#[command(reconcile = find)]` names may take the command's input struct,
    /// `&Context` and any `State<T>`. It may be a method of the same block, named as `Self::find`,
    /// which gets the command's `#[arg]` parameters by their names. A free fn for a command with
    /// `#[arg]` parameters takes the same parameters as the command, in the same order.
    ///
    /// ```
    /// # use fellow::{Command, Context};
    /// # #[fellow::input] struct Charge { cents: u64 }
    /// # async fn bank_charge(key: String, cents: u64) -> std::io::Result<String> { Ok(key) }
    /// # async fn bank_receipt(key: String) -> std::io::Result<Option<String>> { Ok(None) }
    /// let charge = Command::new("charge", "Charges the card.", |args: Charge, ctx: Context| {
    ///     bank_charge(ctx.idempotency_key(), args.cents)
    /// })
    /// .reconcile(|_: Charge, ctx: Context| bank_receipt(ctx.idempotency_key()));
    /// ```
    #[must_use]
    pub fn reconcile<I, F, Fut, T, E>(self, find: F) -> Self
    where
        I: Send + 'static,
        F: Fn(I, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Option<T>, E>> + Send + 'static,
        T: IntoOutput,
        E: Into<CommandError>,
    {
        const MISMATCH: &str = "its `reconcile` must take the same input as its handler";
        let erased = move |input: Box<dyn Any + Send>, context| -> Finding {
            let finding = input.downcast().map(|input| find(*input, context));
            Box::pin(async move {
                let found = finding.map_err(|_| CommandError::new(MISMATCH))?.await;
                Ok(found.map_err(Into::into)?.map(T::into_output))
            })
        };
        self.edit(|definition| {
            definition.reconcile = Some(Arc::new(erased));
            if definition.input_type != Some(TypeId::of::<I>()) {
                definition.flaw.get_or_insert_with(|| MISMATCH.to_owned());
            }
        })
    }

    /// Sets how long a call may take, in place of the agent's
    /// [`call_timeout`](crate::AgentBuilder::call_timeout).
    ///
    /// An async handler is then dropped. The model is told that the call was stopped, with any
    /// error that the handler returns as soon as [`Context::cancelled`] completes.
    ///
    /// A sync handler cannot be stopped, so its outcome is unknown. Until it returns, calls with
    /// side effects in that conversation get `[ERROR] not run: X is still running`.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        self.edit(|definition| definition.timeout = Some(timeout))
    }

    /// Lets at most this many calls of the command and its clones run at once, in all conversations
    /// of this process. The others wait for their turn, and have not started, so a crash leaves none
    /// of them in doubt. Nor does their timeout run. Zero is an error when the agent
    /// is built.
    #[must_use]
    pub fn concurrency(self, calls: usize) -> Self {
        self.edit(|definition| {
            definition.slots = Some(Arc::new(Semaphore::new(calls.min(Semaphore::MAX_PERMITS))));
            if calls == 0 {
                let flaw = "its `concurrency` must be 1 or more";
                definition.flaw.get_or_insert_with(|| flaw.to_owned());
            }
        })
    }

    /// Keeps the command for [`Context::call`] alone. No model, script or MCP client can see or call
    /// it, and [`Run::only`](crate::Run::only) does not remove it.
    ///
    /// Nor does a config that leaves it out. Its policies still apply. Use it for the step beneath
    /// a command that works on a batch.
    #[must_use]
    pub fn internal(self) -> Self {
        self.edit(|definition| definition.is_internal = true)
    }

    /// Says that every success is JSON of this schema. Scripts and MCP clients are shown it.
    ///
    /// ```
    /// # use fellow::{Command, Context, Json, serde_json::json};
    /// # #[fellow::input] struct Shelf {}
    /// let sizes = Command::new("sizes", "Lists the sizes.", |_: Shelf, _: Context| async { Json([38, 42]) })
    ///     .with_output_schema(json!({"type": "array", "items": {"type": "integer"}}));
    /// ```
    #[must_use]
    pub fn with_output_schema(self, schema: Value) -> Self {
        self.edit(|definition| definition.shape = Shape::described_by(schema))
    }

    /// Supplies a [`State`] to this command alone, ahead of the agent's and the run's. With it, a
    /// library can hand out commands that need no set-up by the host.
    #[must_use]
    pub fn with_state<T: Send + Sync + 'static>(self, state: State<T>) -> Self {
        self.edit(|definition| definition.own_states.share(state))
    }
}
