//! A context, and where it stands in the tree of calls.

use std::{
    fmt,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use tokio::runtime;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    nest::{Hold, Nest},
    replay::Replay,
    rules::Rules,
    scope::Scope,
};
use crate::{
    client::Client,
    command::{Command, Registry, State},
    config::Config,
    journal::{CallNode, CallState, Entry, Facts},
    message::Message,
    trace,
};

/// How deep calls may nest, through [`Context::call`] and sub-agents.
pub(crate) const MAX_DEPTH: usize = 8;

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
    scope: Arc<Scope>,
    pub(in crate::call) frame: Arc<Frame>,
}

pub(in crate::call) struct Frame {
    /// `None` outside any call.
    pub(in crate::call) node: Option<Arc<CallNode>>,
    depth: usize,
    token: CancellationToken,
    span: Span,
    /// The runtime on which the call runs, if this is a call or a run.
    pub(super) runtime: Option<runtime::Handle>,
    /// Whether the journal has this call. It has none outside a run, or of a policy or a hook.
    pub(in crate::call) is_recorded: bool,
    /// Whether a call from here, or this call before its handler runs, can wait for a later run.
    pub(in crate::call) can_wait: bool,
    /// Whether this call, or one that it was made from, has promised to change nothing.
    pub(in crate::call) is_read_only: bool,
    pub(in crate::call) calls_made: AtomicU64,
    pub(in crate::call) handler: Option<Handling>,
}

/// What a context has while its call's handler, or its `reconcile`, runs.
pub(in crate::call) struct Handling {
    pub(in crate::call) command: Command,
    pub(in crate::call) nest: Nest,
    pub(in crate::call) replay: Option<Replay>,
    /// An earlier call's idempotency key, if this call takes its place.
    key: Option<String>,
}

impl Context {
    /// The client that the run is using. Requests made with it directly are not retried or counted.
    pub fn client(&self) -> Option<Arc<dyn Client>> {
        self.scope.host.client()
    }

    /// The host's settings.
    pub fn config(&self) -> &Config {
        &self.scope.rules.config
    }

    /// The host's state of this type, if it was supplied.
    pub fn state<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        let own = self
            .command()
            .and_then(|command| command.0.own_states.get());
        own.or_else(|| self.scope.rules.states.get())
    }

    /// The text of the latest prompt.
    pub fn task(&self) -> String {
        self.scope.thread(|thread| {
            let prompt = thread.view.task();
            prompt.map(Message::text).unwrap_or_default().into_owned()
        })
    }

    /// The conversation so far, as [`Conversation::messages`](crate::Conversation::messages) gives it.
    /// In a sub-agent, it is the sub-agent's own.
    pub fn messages(&self) -> Vec<Message> {
        let agent = self.scope.agent_id();
        self.scope
            .conversation()
            .read(|facts| facts.messages(agent))
    }

    /// The call's id, as in events and pending calls. It is unique in its conversation, and the same
    /// after a resume.
    pub fn call_id(&self) -> &str {
        self.frame.node.as_ref().map_or("", |node| &node.id)
    }

    /// The call's id, made unique among all conversations, since some providers number their calls
    /// from one each time. Give this to a service that takes an idempotency key.
    pub fn idempotency_key(&self) -> String {
        let inherited = self.frame.handler.as_ref().and_then(|own| own.key.clone());
        inherited.unwrap_or_else(|| match &self.frame.node {
            Some(node) => node.idempotency_key(),
            None => format!("{}-", self.scope.lineage),
        })
    }

    /// How many bytes of the result's text will reach the model. Past that, the middle is cut out.
    pub fn max_output(&self) -> usize {
        self.scope.rules.max_output
    }

    /// Whether a policy of the running command keeps it out of this path, which it resolved from
    /// `field` or came across in a folder. See [`Policy::forbids_path`].
    ///
    /// [`Policy::forbids_path`]: crate::policy::Policy::forbids_path
    pub fn forbids_path(&self, field: &str, path: &str) -> bool {
        self.command().is_some_and(|command| {
            let mut policies = self.scope.rules.registry.policies_for(command.name());
            policies.any(|policy| policy.forbids_path(field, path))
        })
    }

    /// Whether the call has timed out, or its run was cancelled or dropped. A sync handler that
    /// takes long should look at this, since nothing else can stop it.
    pub fn is_cancelled(&self) -> bool {
        self.frame.token.is_cancelled()
    }

    /// Completes when [`is_cancelled`](Self::is_cancelled) becomes true.
    pub async fn cancelled(&self) {
        self.frame.token.cancelled().await;
    }

    /// Sets the plan. The model sees it after this reply's results, and no compaction removes it.
    pub fn set_plan(&self, plan: impl Into<String>) {
        if let Err(error) = self.scope.add(Entry::Plan { text: plan.into() }) {
            tracing::warn!(%error, "a plan came too late to be kept");
        }
    }

    /// The plan that was set last.
    pub fn plan(&self) -> Option<String> {
        self.scope.thread(|thread| thread.plan.clone())
    }
}

impl Context {
    /// The context from which a run, or a host, makes its calls. A sub-agent's run is within the
    /// `outer` call: it has that one's depth, and its promise to change nothing.
    pub(crate) fn for_run(scope: Scope, token: CancellationToken, outer: Option<&Self>) -> Self {
        let outer = outer.map(|outer| &*outer.frame);
        let is_recorded = scope.ledger.keeps_calls;
        let frame = Frame {
            node: scope.agent.clone(),
            depth: outer.map_or(0, |outer| outer.depth),
            token,
            span: Span::none(),
            runtime: if is_recorded {
                runtime::Handle::try_current().ok()
            } else {
                None
            },
            is_recorded,
            can_wait: outer.map_or(is_recorded, |outer| outer.can_wait),
            is_read_only: outer.is_some_and(|outer| outer.is_read_only),
            calls_made: AtomicU64::new(0),
            handler: None,
        };
        Self {
            scope: Arc::new(scope),
            frame: Arc::new(frame),
        }
    }

    /// The context in which a call that is made from this one is checked.
    pub(crate) fn for_call(&self, node: Arc<CallNode>, is_recorded: bool) -> Self {
        let rules = &self.scope.rules;
        let description = || {
            rules
                .registry
                .get(node.call().name())
                .map(Command::description)
        };
        let span = || trace::call_span(node.call(), description, rules.trace_content);
        self.with_frame(Frame {
            span: self.frame.span.in_scope(span),
            node: Some(node),
            depth: self.frame.depth + 1,
            token: self.frame.token.clone(),
            runtime: runtime::Handle::try_current().ok(),
            is_recorded,
            can_wait: self.frame.can_wait && is_recorded,
            ..self.frame.part()
        })
    }

    /// The context for one go of this call's handler, which can be cancelled alone.
    pub(in crate::call) fn for_handler(&self, command: &Command, key: Option<String>) -> Self {
        let replay = self.recorded(Replay::of).flatten();
        self.with_frame(Frame {
            can_wait: self.frame.can_wait && command.is_resumable(),
            is_read_only: self.frame.is_read_only || command.is_read_only(),
            ..self.frame.handled_by(command, replay, key)
        })
    }

    /// The context in which `command` finds out what became of the call with this node and key.
    pub(in crate::call) fn for_reconcile(
        &self,
        command: &Command,
        node: &Arc<CallNode>,
        key: String,
    ) -> Self {
        self.with_frame(Frame {
            node: Some(node.clone()),
            is_recorded: false,
            can_wait: false,
            is_read_only: true,
            ..self.frame.handled_by(command, None, Some(key))
        })
    }

    fn with_frame(&self, frame: Frame) -> Self {
        Self {
            scope: self.scope.clone(),
            frame: Arc::new(frame),
        }
    }

    /// The same context, in which these are the commands.
    pub(crate) fn with_registry(&self, registry: &Registry) -> Self {
        self.with_rules(Rules {
            registry: registry.clone(),
            ..self.scope.rules.clone()
        })
    }

    /// The same context, under the rules that a sub-agent with these of its own would have here.
    pub(in crate::call) fn within_agent(&self, own: &Rules) -> Self {
        let mut rules = own.clone();
        rules.inherit(&self.scope.rules);
        self.with_rules(rules)
    }

    fn with_rules(&self, rules: Rules) -> Self {
        let mut scope = Scope::clone(&self.scope);
        scope.rules = rules;
        Self {
            scope: Arc::new(scope),
            frame: self.frame.clone(),
        }
    }

    /// Reads what the journal has of this call, if it has it and the call is open.
    pub(in crate::call) fn recorded<T>(
        &self,
        read: impl FnOnce(&CallState, &Facts) -> T,
    ) -> Option<T> {
        if !self.frame.is_recorded {
            return None;
        }
        let conversation = self.scope.conversation();
        conversation.read(|facts| Some(read(facts.calls.open(self.call_id())?, facts)))
    }

    /// Adds an entry about this call, if the journal has the call.
    pub(in crate::call) fn record(&self, entry: impl FnOnce() -> Entry) -> Result<(), Hold> {
        if !self.frame.is_recorded {
            return Ok(());
        }
        let writer = &self.scope.ledger.writer;
        let added = writer.add_within(Some(self.call_id()), None, entry());
        added.map_err(|_| Hold::Stopped)
    }

    /// The handler that runs here, if it can run again and the journal has its call.
    pub(in crate::call) fn repeatable_handler(&self) -> Option<&Handling> {
        let handler = self.frame.handler.as_ref()?;
        if !self.frame.is_recorded || handler.command.promise().is_none() {
            return None;
        }
        Some(handler)
    }

    /// Whether the run is to stop, and what is done from here could be left to the next.
    pub(crate) fn is_stopping(&self) -> bool {
        self.frame.can_wait && self.scope.ledger.stop.is_cancelled()
    }

    pub(crate) fn is_recorded(&self) -> bool {
        self.frame.is_recorded
    }

    pub(crate) fn node(&self) -> Option<&Arc<CallNode>> {
        self.frame.node.as_ref()
    }

    fn command(&self) -> Option<&Command> {
        Some(&self.frame.handler.as_ref()?.command)
    }

    pub(in crate::call) fn timeout_of(&self, command: &Command) -> Duration {
        command.0.timeout.unwrap_or(self.scope.rules.timeout)
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.scope
    }

    pub(crate) fn token(&self) -> &CancellationToken {
        &self.frame.token
    }

    pub(crate) fn span(&self) -> &Span {
        &self.frame.span
    }

    pub(crate) fn depth(&self) -> usize {
        self.frame.depth
    }
}

impl Frame {
    /// A frame in the same place, with no handler.
    fn part(&self) -> Self {
        Self {
            node: self.node.clone(),
            token: self.token.clone(),
            span: self.span.clone(),
            runtime: self.runtime.clone(),
            calls_made: AtomicU64::new(0),
            handler: None,
            ..*self
        }
    }

    fn handled_by(&self, command: &Command, replay: Option<Replay>, key: Option<String>) -> Self {
        Self {
            token: self.token.child_token(),
            handler: Some(Handling {
                command: command.clone(),
                nest: Nest::default(),
                replay,
                key,
            }),
            ..self.part()
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("call_id", &self.call_id())
            .finish_non_exhaustive()
    }
}
