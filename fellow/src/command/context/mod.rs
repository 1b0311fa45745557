//! What a command can reach while it runs.

mod builder;
mod memory;
mod scope;

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::runtime;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

pub use builder::ContextBuilder;
pub use memory::Memory;
pub(crate) use scope::{Host, Rules, Scope};

use super::{Command, CommandOutput, Registry, State, pipeline};
use crate::{
    client::Client,
    config::Config,
    conversation::Entry,
    error::{Error, ErrorKind},
    message::{Call, Message},
    trace,
};

/// How deep calls may nest, through [`Context::call`] and sub-agents.
pub(crate) const MAX_DEPTH: usize = 8;

/// What a command can reach while it runs: the model, the task, notes and other commands.
///
/// A clone is cheap. For a unit test, use `Context::default()` or [`Context::builder`].
#[derive(Clone)]
pub struct Context {
    scope: Arc<Scope>,
    call: Arc<CallState>,
}

struct CallState {
    id: String,
    depth: usize,
    token: CancellationToken,
    span: Span,
    nested_calls: AtomicU64,
    /// Whether this call, or one that it was made from, has promised to change nothing.
    read_only: AtomicBool,
    /// Set when the handler is about to run.
    command: OnceLock<Command>,
    /// Set when the handler has a thread of its own, on which it may block.
    runtime: OnceLock<runtime::Handle>,
}

impl Context {
    /// Starts a context for a unit test, or for calls without an agent.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// The client that the run is using. Requests made with it directly are not retried or counted.
    pub fn client(&self) -> Option<Arc<dyn Client>> {
        self.scope.host.client()
    }

    /// Asks the model a question apart from the conversation. It is retried like any request, and
    /// counts in the run's usage.
    pub async fn ask(&self, prompt: impl Into<Message>) -> Result<String, Error> {
        let asking = self
            .scope
            .host
            .ask(prompt.into())
            .instrument(self.call.span.clone());
        let answer = self.call.token.run_until_cancelled(asking).await;
        answer.unwrap_or_else(|| Err(Error::new(ErrorKind::Cancelled, "the call was cancelled")))
    }

    /// [`ask`](Self::ask) for a sync handler. It blocks the thread.
    pub fn ask_blocking(&self, prompt: impl Into<Message>) -> Result<String, Error> {
        self.block_on(self.ask(prompt.into()))?
    }

    /// Calls another command, under the same policies. `arguments` is JSON, as text or as a
    /// `serde_json::Value`.
    ///
    /// Calls nest at most 8 deep, and a read-only command can call only read-only ones. A policy's
    /// ask goes to the approver, and is a denial if there is none.
    pub fn call<A: fmt::Display>(
        &self,
        name: &str,
        arguments: A,
    ) -> impl Future<Output = CommandOutput> + Send + use<A> {
        let id = match self.call.id.as_str() {
            "" => format!(
                "direct{}",
                self.scope.direct_calls.fetch_add(1, Relaxed) + 1
            ),
            outer => format!(
                "{outer}.{}",
                self.call.nested_calls.fetch_add(1, Relaxed) + 1
            ),
        };
        let call = Call::new(id, name, arguments.to_string());
        let context = self.for_call(&call);
        let calling: futures_util::future::BoxFuture<'static, _> =
            Box::pin(pipeline::call(call, context));
        calling
    }

    /// [`call`](Self::call) for a sync handler. It blocks the thread.
    pub fn call_blocking(&self, name: &str, arguments: impl fmt::Display) -> CommandOutput {
        let called = self.block_on(self.call(name, arguments.to_string()));
        called.unwrap_or_else(|error| CommandOutput::error(error.to_string()))
    }

    fn block_on<T: Send>(&self, future: impl Future<Output = T> + Send) -> Result<T, Error> {
        if let Some(runtime) = self.call.runtime.get() {
            return Ok(runtime.block_on(future));
        }
        // A unit test calls the fn directly, perhaps on a runtime's thread, where nothing may block.
        let on_own_runtime = || {
            runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map(|own| own.block_on(future))
        };
        std::thread::scope(|scope| scope.spawn(on_own_runtime).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .map_err(|error| Error::setup("cannot start a runtime").with_source(error))
    }

    /// The host's settings.
    pub fn config(&self) -> &Config {
        &self.scope.rules.config
    }

    /// The host's state of this type, if it was supplied.
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        let own = self
            .call
            .command
            .get()
            .and_then(|command| command.0.own_states.get());
        own.or_else(|| self.scope.rules.states.get())
    }

    /// The text of the latest prompt, or the config's task if that prompt only says to work on it.
    pub fn task(&self) -> String {
        self.scope.conversation.read(|facts| {
            let prompt = facts.view.task().map(Message::text).unwrap_or_default();
            self.config()
                .task_behind(&prompt)
                .unwrap_or(&prompt)
                .to_owned()
        })
    }

    /// The conversation so far, as [`Conversation::messages`](crate::Conversation::messages) gives it.
    pub fn messages(&self) -> Vec<Message> {
        self.scope.conversation.messages()
    }

    /// The call's id, as in events and pending calls. It is unique in its conversation, and the same
    /// after a resume.
    pub fn call_id(&self) -> &str {
        &self.call.id
    }

    /// The call's id, made unique among all conversations, since some providers number their calls
    /// from one each time. Give this to a service that takes an idempotency key.
    pub fn idempotency_key(&self) -> String {
        self.scope
            .conversation
            .read(|facts| format!("{}-{}", facts.uid, self.call.id))
    }

    /// How many bytes of the result's text will reach the model. Past that, the middle is cut out.
    pub fn max_output(&self) -> usize {
        self.scope.rules.max_output
    }

    /// Whether the call has timed out, or its run was cancelled or dropped. A sync handler that
    /// takes long should look at this, since nothing else can stop it.
    pub fn is_cancelled(&self) -> bool {
        self.call.token.is_cancelled()
    }

    /// Completes when [`is_cancelled`](Self::is_cancelled) becomes true.
    pub async fn cancelled(&self) {
        self.call.token.cancelled().await;
    }

    /// Tells the host something, as an [`Event::Log`](crate::Event::Log). The model does not see it.
    pub fn log(&self, text: impl Into<String>) {
        self.scope.host.log(&self.call.id, text.into());
    }

    /// Notes that are kept with the conversation.
    pub fn memory(&self) -> Memory<'_> {
        Memory(&self.scope.conversation)
    }

    /// Sets the plan. The model sees it after this reply's results, and no compaction removes it.
    pub fn set_plan(&self, plan: impl Into<String>) {
        self.scope
            .conversation
            .add(Entry::Plan { text: plan.into() });
    }

    /// The plan that was set last.
    pub fn plan(&self) -> Option<String> {
        self.scope.conversation.plan()
    }
}

impl Context {
    /// The context from which a run, or a host, makes its calls. A sub-agent's run is within the
    /// `outer` call: it shares that one's clock, its depth and its promise to change nothing.
    pub(crate) fn for_run(
        mut scope: Scope,
        token: CancellationToken,
        outer: Option<&Self>,
    ) -> Self {
        if let Some(outer) = outer {
            (scope.clock, scope.lineage) = (outer.scope.clock.clone(), outer.scope.lineage.clone());
        }
        let (depth, read_only) = (
            outer.map_or(0, Self::depth),
            outer.is_some_and(Self::is_within_read_only_call),
        );
        Self {
            scope: Arc::new(scope),
            call: CallState::new(String::new(), depth, token, Span::none(), read_only),
        }
    }

    /// The context for a call that is made from this one.
    pub(crate) fn for_call(&self, call: &Call) -> Self {
        let rules = &self.scope.rules;
        let description = || rules.registry.get(call.name()).map(Command::description);
        let span = self
            .call
            .span
            .in_scope(|| trace::call_span(call, description, rules.trace_content));
        let (token, read_only) = (
            self.call.token.child_token(),
            self.is_within_read_only_call(),
        );
        let call = CallState::new(
            call.id().to_owned(),
            self.call.depth + 1,
            token,
            span,
            read_only,
        );
        Self {
            scope: self.scope.clone(),
            call,
        }
    }

    pub(super) fn with_registry(&self, registry: &Registry) -> Self {
        let mut scope = Scope::clone(&self.scope);
        scope.rules.registry = registry.clone();
        Self {
            scope: Arc::new(scope),
            call: self.call.clone(),
        }
    }

    /// Notes that this command's handler is about to run.
    pub(super) fn enter(&self, command: &Command) {
        self.call
            .read_only
            .fetch_or(command.is_read_only(), Relaxed);
        self.call.command.get_or_init(|| command.clone());
    }

    pub(super) fn is_within_read_only_call(&self) -> bool {
        self.call.read_only.load(Relaxed)
    }

    pub(super) fn allow_blocking(&self) {
        self.call.runtime.get_or_init(runtime::Handle::current);
    }

    pub(super) fn timeout_of(&self, command: &Command) -> Duration {
        command.0.timeout.unwrap_or(self.scope.rules.timeout)
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.scope
    }

    pub(crate) fn token(&self) -> &CancellationToken {
        &self.call.token
    }

    pub(crate) fn span(&self) -> &Span {
        &self.call.span
    }

    pub(crate) fn depth(&self) -> usize {
        self.call.depth
    }
}

impl CallState {
    fn new(
        id: String,
        depth: usize,
        token: CancellationToken,
        span: Span,
        read_only: bool,
    ) -> Arc<Self> {
        let (nested_calls, command, runtime) = Default::default();
        Arc::new(Self {
            id,
            depth,
            token,
            span,
            nested_calls,
            read_only: read_only.into(),
            command,
            runtime,
        })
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
            .field("call_id", &self.call.id)
            .finish_non_exhaustive()
    }
}
