//! Sets up one run.

use std::{any::type_name, fmt, marker::PhantomData, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{
    engine,
    handle::Agent,
    options::{RunOptions, Start},
    run_states::defaults_of,
    spawned::SpawnedRun,
    stream::Events,
    typed::TypedOutput,
};
use crate::{
    client::{Client, ModelSettings},
    command::policy::Approval,
    conversation::Conversation,
    error::Error,
    event::Outcome,
    journal::PendingCall,
    message::Message,
};

/// A run that has not started. Await it for the [`Outcome`], [`stream`](Self::stream) it, or
/// [`spawn`](Self::spawn) it.
///
/// What you set here holds for this run alone. Its subset of commands, instructions, model settings
/// and limits are recorded, and hold for a resume too. Dropping a run that is being awaited
/// cancels its calls, and leaves the conversation as a crash would: [`Agent::resume`] goes on from
/// there.
///
/// ```
/// # use fellow::{Agent, Conversation, testing::ScriptedClient};
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let agent = Agent::builder(ScriptedClient::new().text("Bonjour.")).build()?;
/// let chat = Conversation::new();
/// let run = agent.run("Say hello.").conversation(&chat).instructions("Speak French.");
/// assert_eq!(run.await?.finished()?, "Bonjour.");
/// # Ok(()) }
/// ```
#[must_use = "a run does nothing until it is awaited, streamed or spawned"]
pub struct Run<T = ()> {
    pub(super) options: RunOptions,
    output: PhantomData<fn() -> T>,
}

impl Agent {
    /// A run that starts with this prompt, in a new conversation unless it is
    /// [given one](Run::conversation).
    pub fn run(&self, prompt: impl Into<Message>) -> Run {
        self.start(Start::Prompt(prompt.into()), Conversation::new())
    }

    /// A run that goes on from wherever the conversation stopped: after a decision, a limit, an
    /// error or a crash. If it had finished, that outcome is given again.
    ///
    /// It is never wider than the run that it continues, unless you say so. If that run had a typed
    /// output, its own client, or its own state in place of the agent's, give this one the same.
    pub fn resume(&self, conversation: &Conversation) -> Run {
        self.start(Start::Resume, conversation.clone())
    }

    /// Like [`resume`](Self::resume), but for at most one reply and its calls, so that a workflow
    /// engine can drive the run. While there is more to do, it stops as
    /// [stepped](crate::Stop::Stepped).
    pub fn step(&self, conversation: &Conversation) -> Run {
        self.start(Start::Step, conversation.clone())
    }

    fn start(&self, start: Start, conversation: Conversation) -> Run {
        Run::new(RunOptions::new(&self.0, start, conversation))
    }
}

impl Run {
    /// Makes the run end with a value of this type, which [`Outcome::into_output`] gives.
    ///
    /// The provider holds the answer to its schema, or else the model is offered one more command,
    /// `final_answer`: see [`OutputMode`](crate::OutputMode). A value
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
        let options = &mut self.options;
        options.output = Some(TypedOutput::of::<T>(&options.settings.rules.registry));
        options.overrides.output = Some(type_name::<T>().to_owned());
        Run::new(self.options)
    }
}

impl<T> Run<T> {
    fn new(options: RunOptions) -> Self {
        Self {
            options,
            output: PhantomData,
        }
    }

    /// The same run, whose outcome gives its output only as text.
    pub(crate) fn untyped(self) -> Run {
        Run::new(self.options)
    }

    /// Runs in this conversation. A new prompt denies the calls that are pending there, but for
    /// those in the background.
    pub fn conversation(mut self, conversation: &Conversation) -> Self {
        self.options.conversation = conversation.clone();
        self
    }

    /// Supplies the [`State`](crate::State) of this type, such as the current user. It hides the
    /// agent's of the same type, and a sub-agent's.
    pub fn state<S: Send + Sync + 'static>(mut self, state: S) -> Self {
        let name = type_name::<S>();
        let options = &mut self.options;
        if let Err(place) = options
            .overrides
            .states
            .binary_search_by_key(&name, String::as_str)
        {
            options.overrides.states.insert(place, name.to_owned());
            if defaults_of(&options.settings.rules).contains(&name) {
                options.overrides.replaced_states.push(name.to_owned());
            }
        }
        options.settings().rules.states.insert_for_the_run(state);
        self
    }

    /// Replaces the agent's instructions.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        let instructions = instructions.into();
        self.options.overrides.instructions = Some(instructions.clone());
        self.options.settings().set_instructions(instructions);
        self
    }

    /// Lets the model see and call only these of the agent's commands.
    pub fn only(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        match self.options.settings.rules.registry.subset(names) {
            Ok(subset) => {
                let names = subset.iter().map(|command| command.name().to_owned());
                self.options.overrides.only = Some(names.collect());
                self.options.settings().rules.restrict_to(subset);
            }
            Err(unknown) => self.options.mistake = Some(unknown),
        }
        self
    }

    /// Asks this client in place of the agent's own and its fallbacks, since the conversation may be
    /// private to it. A client cannot be recorded, so a resume must be given one too.
    pub fn client(mut self, client: impl Client) -> Self {
        self.options.overrides.client = Some(client.model().to_owned());
        self.options.settings().clients = vec![Arc::new(client)];
        self
    }

    /// Sets the temperature, the reply limit, the reasoning effort or the tool choice, in place of
    /// the client's own.
    ///
    /// ```
    /// # let agent = fellow::Agent::builder(fellow::testing::ScriptedClient::new()).build()?;
    /// let run = agent.run("Name a whale.").settings(fellow::ModelSettings::new().with_temperature(0.0));
    /// # Ok::<(), fellow::Error>(())
    /// ```
    pub fn settings(mut self, settings: ModelSettings) -> Self {
        let settings = settings.or(&self.options.overrides.settings);
        self.options.settings().model_settings = settings.clone();
        self.options.overrides.settings = settings;
        self
    }

    /// Gives the result of a pending call to a command that is
    /// [answered by the host](crate::Command::answered_by_host). Unlike with
    /// [`Conversation::answer`], it is stored only after it has passed the agent's hooks.
    pub fn answer(mut self, call_id: impl Into<String>, result: impl Into<Message>) -> Self {
        self.options.answers.insert(call_id.into(), result.into());
        self
    }

    /// Replaces the agent's [`max_steps`](crate::AgentBuilder::max_steps).
    pub fn max_steps(mut self, steps: usize) -> Self {
        self.options.settings().max_steps = steps;
        self.options.overrides.max_steps = Some(steps);
        self
    }

    /// Replaces the agent's [`max_tokens`](crate::AgentBuilder::max_tokens).
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.options.settings().limits.max_tokens = Some(tokens);
        self.options.overrides.max_tokens = Some(tokens);
        self
    }

    /// Replaces the agent's [`max_cost`](crate::AgentBuilder::max_cost).
    pub fn max_cost(mut self, dollars: f64) -> Self {
        if dollars.is_nan() || dollars < 0.0 {
            self.options.mistake = Some(Error::setup("`max_cost` must be zero or more"));
        }
        self.options.settings().limits.max_cost = Some(dollars);
        // JSON has no infinity.
        let recorded = if dollars.is_finite() {
            dollars
        } else {
            f64::MAX
        };
        self.options.overrides.max_cost = Some(recorded);
        self
    }

    /// Replaces the agent's [`max_time`](crate::AgentBuilder::max_time).
    pub fn max_time(mut self, time: Duration) -> Self {
        self.options.settings().max_time = Some(time);
        self.options.overrides.max_time = Some(time);
        self
    }

    /// Replaces the agent's [`approver`](crate::AgentBuilder::approver).
    pub fn approver<F, Fut>(mut self, approver: F) -> Self
    where
        F: Fn(PendingCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: Into<Approval>> + Send + 'static,
    {
        self.options.settings().rules.set_approver(approver);
        self
    }

    /// Stops the run as [cancelled](crate::Stop::Cancelled) when this future completes, such as
    /// `tokio::signal::ctrl_c()` or a cancellation token's `cancelled_owned()`.
    pub fn cancel_on(mut self, signal: impl Future + Send + 'static) -> Self {
        let signal = async move { drop(signal.await) };
        self.options.cancel_on.push(Box::pin(signal));
        self
    }

    /// Gives the run as a stream of events. It starts when the stream is first polled, and is
    /// cancelled when the stream is dropped.
    ///
    /// The model's calls start only once you have taken the events before them, so you can cancel
    /// at [`Event::Call`](crate::Event::Call). A call that is running never waits for you.
    pub fn stream(self) -> Events {
        Events::of_own_run(self.options)
    }

    /// Starts the run on a task of its own, where it goes on whether or not anyone reads it.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, as `tokio::spawn` does.
    pub fn spawn(self) -> SpawnedRun<T> {
        SpawnedRun::start(self.options)
    }
}

impl<T: 'static> IntoFuture for Run<T> {
    type Output = Result<Outcome<T>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let run = self.options.run_state(None);
            let outcome = engine::run(self.options, run).await?;
            Ok(outcome.typed())
        })
    }
}

impl<T> fmt::Debug for Run<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("agent", &self.options.settings)
            .field("conversation", &self.options.conversation)
            .finish_non_exhaustive()
    }
}
