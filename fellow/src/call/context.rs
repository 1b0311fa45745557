//! What a command can reach while it runs.

use std::{
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tracing::Instrument;

use super::{
    blocking::block_on,
    context_builder::ContextBuilder,
    frame::Frame,
    memory::Memory,
    nested::{self, Audience},
    report,
    rules::Rules,
    side_question::ask_or_recall,
    wait::wait,
};
use crate::{
    client::Client,
    command::{CallArguments, Registry, State},
    config::Config,
    error::{Error, ErrorKind},
    event::Progress,
    journal::{Entry, Time},
    message::{Call, Message},
    output::CommandOutput,
};

/// What a command can reach while it runs: the model, the task, notes and other commands.
///
/// A clone is cheap. For a unit test, use `Context::default()` or [`Context::builder`].
///
/// ```
/// use fellow::{Context, command};
///
/// /// Says what it was asked to do.
/// #[command(read_only)]
/// fn recall(ctx: &Context) -> String {
///     ctx.log("recalling");
///     ctx.task()
/// }
///
/// assert_eq!(recall(&Context::builder().task("Count whales.").build()), "Count whales.");
/// ```
#[derive(Clone)]
pub struct Context {
    pub(super) frame: Arc<Frame>,
    /// What stands in place of the agent's own rules here, if anything does.
    pub(super) other_rules: Option<Arc<Rules>>,
}

impl Context {
    /// Starts a context for a unit test, or for calls without an agent.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// Calls another command, under the same policies, and gives its whole result. `arguments` is
    /// JSON: a text, a `serde_json::Value` or [`Json(value)`](crate::Json).
    ///
    /// In a run the call is recorded like a model's, and never starts twice. It can wait for an
    /// approval if this command, and every one above it, is [resumable](crate::Command::resumable).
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
    pub fn call<A: CallArguments>(
        &self,
        name: &str,
        arguments: A,
    ) -> impl Future<Output = CommandOutput> + Send + use<A> {
        self.make_call(name, arguments.to_string(), Audience::Code)
    }

    /// [`call`](Self::call) for a sync handler. It blocks the thread, so in async code it is an error.
    pub fn call_blocking(&self, name: &str, arguments: impl CallArguments) -> CommandOutput {
        let called = block_on(self, "call", self.call(name, arguments.to_string()));
        called.unwrap_or_else(|error| CommandOutput::error(error.to_string()))
    }

    /// Asks the model a question apart from the conversation. It is retried like any request, and
    /// counts in the run's usage. An answer that was cut off or refused is an error.
    ///
    /// A handler that runs again gets the answer that it got before.
    pub async fn ask(&self, prompt: impl Into<Message>) -> Result<String, Error> {
        let asking = ask_or_recall(prompt.into(), self);
        let asking = asking.instrument(self.span().clone());
        let answer = self.token().run_until_cancelled(asking).await;
        answer.unwrap_or_else(|| Err(Error::new(ErrorKind::Cancelled, "the call was cancelled")))
    }

    /// [`ask`](Self::ask) for a sync handler. It blocks the thread, so in async code it is an error.
    pub fn ask_blocking(&self, prompt: impl Into<Message>) -> Result<String, Error> {
        block_on(self, "ask", self.ask(prompt.into()))?
    }

    /// Waits for this long, which may be months, and holds no task, lease or memory meanwhile.
    ///
    /// The deadline is recorded, the handler is dropped, and the run ends as
    /// [waiting](crate::Stop::Waiting). A [`Worker`](crate::Worker), or a resume after the deadline, runs
    /// the handler again over its recorded calls. No timeout counts the time between.
    ///
    /// It fails unless this command, and every one above it, is [resumable](crate::Command::resumable)
    /// or a sub-agent. It also fails if the host [denies](crate::Conversation::deny) the wait.
    ///
    /// ```
    /// use std::time::Duration;
    /// use fellow::{Context, command, serde_json::json};
    ///
    /// /// Reminds the customer tomorrow.
    /// #[command(resumable)]
    /// async fn remind(ctx: &Context) -> Result<String, fellow::Error> {
    ///     ctx.sleep(Duration::from_hours(24)).await?;
    ///     Ok(ctx.call("mail", json!({"text": "Your invoice is due."})).await.to_string())
    /// }
    /// ```
    pub fn sleep(
        &self,
        duration: Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.sleep_until(Time::now().after(duration).into())
    }

    /// [`sleep`](Self::sleep) until this time. If the handler runs again, the first pass's time holds.
    pub fn sleep_until(
        &self,
        time: SystemTime,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let waiting = wait(None, time.into(), self);
        async move { waiting.await.map(drop) }
    }

    /// Waits, as [`sleep`](Self::sleep) does, for a [signal](crate::Conversation::signal) of this name,
    /// and gives its value. One that came earlier counts. It gives `None` if none is sent in time.
    ///
    /// ```
    /// use std::time::Duration;
    /// use fellow::{Context, command};
    ///
    /// /// Waits for the export to finish.
    /// #[command(resumable)]
    /// async fn await_export(ctx: &Context) -> Result<String, fellow::Error> {
    ///     Ok(match ctx.wait_for("export", Duration::from_hours(6)).await? {
    ///         Some(done) => format!("It has {} rows.", done["rows"]),
    ///         None => "It did not finish in time.".to_owned(),
    ///     })
    /// }
    /// ```
    pub fn wait_for(
        &self,
        signal: &str,
        timeout: Duration,
    ) -> impl Future<Output = Result<Option<Value>, Error>> + Send + use<> {
        wait(Some(signal), Time::now().after(timeout), self)
    }

    /// Tells the host something, as an [`Event::Log`](crate::Event::Log). The model does not see it.
    ///
    /// The text passes the agent's [`map_output`](crate::AgentBuilder::map_output), as a result does.
    pub fn log(&self, text: impl Into<String>) {
        report::log(text.into(), self);
    }

    /// Tells the host how far the command has come, as an [`Event::Progress`](crate::Event::Progress).
    ///
    /// ```
    /// # let ctx = fellow::Context::default();
    /// ctx.progress(3.0, 10.0, "Reading page 4");
    /// ctx.progress(4.0, None, ""); // The total is not known.
    /// ```
    pub fn progress(&self, done: f64, total: impl Into<Option<f64>>, message: impl Into<String>) {
        let progress = Progress {
            done,
            total: total.into(),
            message: message.into(),
        };
        report::progress(progress, self);
    }

    /// Notes that are kept with the conversation.
    pub fn memory(&self) -> Memory<'_> {
        Memory(self)
    }

    /// The client that the run is using. Requests made with it directly are not retried or counted.
    pub fn client(&self) -> Option<Arc<dyn Client>> {
        self.agent().client()
    }

    /// The host's settings.
    pub fn config(&self) -> &Config {
        &self.rules().config
    }

    /// The host's state of this type, if it was supplied.
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        let own = self
            .command()
            .and_then(|command| command.0.own_states.get());
        own.or_else(|| self.rules().states.get())
    }

    /// The text of the latest prompt.
    pub fn task(&self) -> String {
        self.agent().thread(|thread| {
            let prompt = thread.view.task();
            prompt.map(Message::text).unwrap_or_default().into_owned()
        })
    }

    /// The conversation so far, as [`Conversation::messages`](crate::Conversation::messages) gives it.
    /// In a sub-agent, it is the sub-agent's own.
    pub fn messages(&self) -> Vec<Message> {
        let agent = self.agent();
        agent.writer.read(|facts| facts.messages(agent.serves()))
    }

    /// The [id](crate::Conversation::id) under which the conversation is stored, if it is.
    pub fn conversation_id(&self) -> Option<&str> {
        self.run().conversation.id()
    }

    /// The conversation's [metadata](crate::Conversation::metadata), such as its tenant.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        self.run().conversation.metadata()
    }

    /// The call's id, as in events and pending calls. It is unique in its conversation, and the same
    /// after a resume.
    pub fn call_id(&self) -> &str {
        self.node().map_or("", |node| &node.id)
    }

    /// The call's id, made unique among all conversations, since some providers number their calls
    /// from one each time. Give this to a service that takes an idempotency key.
    pub fn idempotency_key(&self) -> String {
        let inherited = self.handling().and_then(|own| own.key.clone());
        inherited.unwrap_or_else(|| match self.node() {
            Some(node) => node.idempotency_key(),
            None => format!("{}-", self.run().uid()),
        })
    }

    /// How many bytes of the result's text will reach the model. Past that, the middle is cut out.
    pub fn max_output(&self) -> usize {
        self.rules().max_output
    }

    /// Whether a policy of the running command keeps it out of this path, which it resolved from
    /// `field` or came across in a folder. See [`Policy::forbids_path`].
    ///
    /// [`Policy::forbids_path`]: crate::policy::Policy::forbids_path
    pub fn forbids_path(&self, field: &str, path: &str) -> bool {
        self.command().is_some_and(|command| {
            let mut policies = self.rules().registry.policies_for(command.name());
            policies.any(|policy| policy.forbids_path(field, path))
        })
    }

    /// Whether the call has timed out, or its run was cancelled or dropped. A sync handler that
    /// takes long should look at this, since nothing else can stop it.
    pub fn is_cancelled(&self) -> bool {
        self.token().is_cancelled()
    }

    /// Completes when [`is_cancelled`](Self::is_cancelled) becomes true.
    pub async fn cancelled(&self) {
        self.token().cancelled().await;
    }

    /// Sets the plan. The model sees it after this reply's results, and no compaction removes it.
    pub fn set_plan(&self, plan: impl Into<String>) {
        if let Err(error) = self.agent().add(Entry::Plan { text: plan.into() }) {
            tracing::warn!(%error, "a plan came too late to be kept");
        }
    }

    /// The plan that was set last.
    pub fn plan(&self) -> Option<String> {
        self.agent().thread(|thread| thread.plan.clone())
    }

    /// Makes a call for [`Registry::call`].
    pub(crate) fn call_in(
        &self,
        registry: &Registry,
        name: &str,
        json: String,
    ) -> BoxFuture<'static, CommandOutput> {
        self.with_registry(registry)
            .make_call(name, json, Audience::OutsideModel)
    }

    fn make_call(
        &self,
        name: &str,
        json: String,
        audience: Audience,
    ) -> BoxFuture<'static, CommandOutput> {
        Box::pin(nested::make(
            Call::new("", name, json),
            audience,
            self.clone(),
        ))
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::builder().build()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("call_id", &self.call_id())
            .finish_non_exhaustive()
    }
}
