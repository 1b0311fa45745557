//! Sets up one run.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::{Agent, Events, Outcome, Settings, driver, event::Emitter, typed::TypedOutput};
use crate::{
    command::{Context, policy::Approval},
    conversation::{Conversation, PendingCall},
    error::Error,
    message::Message,
};

/// A run that has not started. Await it for the [`Outcome`], or [`stream`](Self::stream) it.
///
/// Its settings hold for this run alone. Dropping a run that has started cancels its calls, and
/// leaves the conversation as a crash would: [`Agent::resume`] goes on from there.
#[must_use = "a run does nothing until it is awaited or streamed"]
pub struct Run<T = ()> {
    pub(super) order: Order,
    output: PhantomData<fn() -> T>,
}

/// All that the driver needs in order to carry out a run.
pub(super) struct Order {
    pub(super) settings: Arc<Settings>,
    pub(super) start: Start,
    pub(super) conversation: Option<Conversation>,
    pub(super) cancel_on: Vec<BoxFuture<'static, ()>>,
    /// The call that this run serves, if it is a sub-agent's.
    pub(super) parent: Option<Context>,
    /// A mistake in the set-up, which is reported when the run starts.
    pub(super) mistake: Option<Error>,
}

pub(super) enum Start {
    Prompt(Message),
    Resume,
    Step,
}

impl Run {
    pub(super) fn new(agent: &Agent, start: Start) -> Self {
        let (conversation, cancel_on, parent, mistake) = Default::default();
        let order = Order {
            settings: agent.0.clone(),
            start,
            conversation,
            cancel_on,
            parent,
            mistake,
        };
        Self {
            order,
            output: PhantomData,
        }
    }

    /// Makes the run end with a value of this type, which [`Outcome::into_output`] gives.
    ///
    /// The model is offered one more command, `final_answer`, through which to send it. A value
    /// that is not valid goes back to the model to be corrected, at most three times.
    ///
    /// ```
    /// # use fellow::{Agent, testing::ScriptedClient};
    /// #[fellow::input]
    /// struct Invoice {
    ///     /// The total, in cents
    ///     total: u64,
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
    /// # let agent = Agent::builder(ScriptedClient::new().call("final_answer", r#"{"total":950}"#)).build()?;
    /// let invoice = agent.run("Read: total $9.50").output::<Invoice>().await?.into_output()?;
    /// assert_eq!(invoice.total, 950);
    /// # Ok(()) }
    /// ```
    pub fn output<T: DeserializeOwned + JsonSchema + Send + 'static>(mut self) -> Run<T> {
        let settings = self.settings();
        settings.output = Some(TypedOutput::of::<T>(&settings.rules.registry));
        Run {
            order: self.order,
            output: PhantomData,
        }
    }
}

impl<T> Run<T> {
    pub(super) fn settings(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.order.settings)
    }

    /// Runs in this conversation. A new prompt denies any calls that are pending there.
    pub fn conversation(mut self, conversation: &Conversation) -> Self {
        self.order.conversation = Some(conversation.clone());
        self
    }

    /// Supplies the [`State`](crate::State) of this type, such as the current user. It hides the
    /// agent's of the same type.
    pub fn state<S: Send + Sync + 'static>(mut self, state: S) -> Self {
        self.settings().rules.states.insert(state);
        self
    }

    /// Replaces the agent's instructions.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.settings().set_instructions(instructions.into());
        self
    }

    /// Lets the model see and call only these of the agent's commands.
    pub fn only(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        match self.order.settings.rules.registry.subset(names) {
            Ok(subset) => self.settings().rules.registry = subset,
            Err(unknown) => self.order.mistake = Some(unknown),
        }
        self
    }

    /// Replaces the agent's [`max_steps`](crate::AgentBuilder::max_steps).
    pub fn max_steps(mut self, steps: usize) -> Self {
        self.settings().max_steps = steps;
        self
    }

    /// Replaces the agent's [`max_tokens`](crate::AgentBuilder::max_tokens).
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.settings().max_tokens = Some(tokens);
        self
    }

    /// Replaces the agent's [`max_time`](crate::AgentBuilder::max_time).
    pub fn max_time(mut self, time: Duration) -> Self {
        self.settings().max_time = Some(time);
        self
    }

    /// Replaces the agent's [`approver`](crate::AgentBuilder::approver).
    pub fn approver<F, Fut>(mut self, approver: F) -> Self
    where
        F: Fn(PendingCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: Into<Approval>> + Send + 'static,
    {
        self.settings().rules.set_approver(approver);
        self
    }

    /// Stops the run as [cancelled](crate::Stop::Cancelled) when this future completes, such as
    /// `tokio::signal::ctrl_c()` or a cancellation token's `cancelled_owned()`.
    pub fn cancel_on(mut self, signal: impl Future + Send + 'static) -> Self {
        self.order
            .cancel_on
            .push(Box::pin(async move { drop(signal.await) }));
        self
    }

    /// Gives the run as a stream of events. It makes progress only while the stream is polled.
    pub fn stream(self) -> Events {
        Events::new(self.order)
    }
}

impl<T: 'static> IntoFuture for Run<T> {
    type Output = Result<Outcome<T>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let outcome =
                driver::run(self.order, Emitter::default(), CancellationToken::new()).await?;
            Ok(outcome.typed())
        })
    }
}

impl<T> fmt::Debug for Run<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("agent", &self.order.settings)
            .field("conversation", &self.order.conversation)
            .finish_non_exhaustive()
    }
}
