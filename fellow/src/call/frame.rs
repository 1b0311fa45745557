//! Where a context stands in the tree of calls, and how one context follows from another.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::Value;
use tokio::runtime;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    context::Context,
    nest::{Hold, Nest},
    replay::Replay,
    rules::Rules,
    run_state::RunState,
};
use crate::{
    agent::AgentState,
    command::{Command, Registry, policy::Invocation},
    event::Feed,
    journal::{CallNode, CallState, Entry, Facts, Journal, SharedJournal, Writer},
    trace,
};

/// How deep calls may nest, through [`Context::call`] and sub-agents.
pub(crate) const MAX_DEPTH: usize = 8;

pub(super) struct Frame {
    agent: Arc<AgentState>,
    /// Where this call, and those beneath it, are recorded. Outside a run, each call of the host's has
    /// a journal of its own, which ends with it.
    writer: Arc<Writer>,
    /// `None` outside any call.
    node: Option<Arc<CallNode>>,
    depth: usize,
    token: CancellationToken,
    span: Span,
    /// The runtime on which the call runs, if this is a call or a run.
    runtime: Option<runtime::Handle>,
    /// Whether a call from here, or this call before its handler runs, can wait for a later run.
    can_wait: bool,
    /// Whether this call, or one that it was made from, has promised to change nothing.
    is_read_only: bool,
    privacy: Privacy,
    calls_made: AtomicU64,
    handling: Option<Handling>,
}

/// Which calls are of commands that their agent does not have under that name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Privacy {
    None,
    /// This call is of the command that an override has replaced.
    ThisCall,
    /// The host has called a registry of its own.
    AllBeneath,
}

/// What a context has while its call's handler, or its `reconcile`, runs.
pub(super) struct Handling {
    pub(super) command: Command,
    pub(super) nest: Nest,
    pub(super) replay: Option<Box<Replay>>,
    /// An earlier call's idempotency key, if this call takes its place.
    pub(super) key: Option<String>,
    /// False for `reconcile`, whose calls are not beneath the call that it asks about.
    pub(super) owns_its_calls: bool,
    /// For an override, its own arguments, which its policies have let through.
    pub(super) judged: Option<Arc<Value>>,
}

impl Frame {
    /// The frame of an agent that is within no call.
    fn of(agent: Arc<AgentState>) -> Self {
        Self {
            writer: agent.writer.clone(),
            token: agent.run.reception.cancel.clone(),
            agent,
            node: None,
            depth: 0,
            span: Span::none(),
            runtime: None,
            can_wait: false,
            is_read_only: false,
            privacy: Privacy::None,
            calls_made: AtomicU64::new(0),
            handling: None,
        }
    }

    /// A copy for another context of the same call. It has no handler, and has made no calls yet.
    fn alike(&self) -> Self {
        Self {
            agent: self.agent.clone(),
            writer: self.writer.clone(),
            node: self.node.clone(),
            token: self.token.clone(),
            span: self.span.clone(),
            runtime: self.runtime.clone(),
            calls_made: AtomicU64::new(0),
            handling: None,
            ..*self
        }
    }
}

impl Context {
    fn of(frame: Frame) -> Self {
        Self {
            frame: Arc::new(frame),
            other_rules: None,
        }
    }

    fn with_frame(&self, frame: Frame) -> Self {
        Self {
            frame: Arc::new(frame),
            other_rules: self.other_rules.clone(),
        }
    }

    /// The context from which a host makes calls without a run.
    pub(super) fn for_host(agent: AgentState) -> Self {
        Self::of(Frame::of(Arc::new(agent)))
    }

    /// The context from which the root agent of a run makes its calls.
    pub(crate) fn for_run(agent: Arc<AgentState>) -> Self {
        Self::of(Frame {
            runtime: runtime::Handle::try_current().ok(),
            can_wait: true,
            ..Frame::of(agent)
        })
    }

    /// The context from which the sub-agent that serves this call makes its own.
    pub(crate) fn for_sub_agent(&self, agent: AgentState) -> Self {
        Self::of(Frame {
            agent: Arc::new(agent),
            token: self.frame.token.child_token(),
            span: Span::none(),
            ..self.frame.alike()
        })
    }

    /// A context for one request of a server. It shares the notes of this one, but is cancelled
    /// alone, and a question in it stops no other request's clock.
    #[cfg(feature = "mcp")]
    pub(crate) fn for_request(&self, rules: Rules) -> Self {
        let run = self.run();
        let run = RunState::outside_a_run(&run.conversation, run.direct_calls.clone());
        let mut settings = (*self.agent().settings).clone();
        settings.rules = rules;
        Self::for_host(AgentState::of_run(Arc::new(settings), Arc::new(run)))
    }

    /// The context in which a call that is made from this one is checked, and its result is hooked.
    pub(super) fn for_call(&self, node: Arc<CallNode>) -> Self {
        let rules = self.rules();
        let description = || {
            let command = rules.registry.get(node.call().name());
            command.map(Command::description)
        };
        let span = || trace::call_span(node.call(), description, rules.trace_content);
        self.with_frame(Frame {
            span: self.frame.span.in_scope(span),
            node: Some(node),
            depth: self.frame.depth + 1,
            runtime: runtime::Handle::try_current().ok(),
            ..self.frame.alike()
        })
    }

    /// The context for one go of this call's handler, which can be cancelled alone.
    pub(super) fn for_handler(&self, call: &Invocation) -> Self {
        let command = call.command();
        let replaced = command.0.replaced.as_ref();
        let earlier = self.recorded(|call, facts| {
            let key = call.start.as_ref().and_then(|start| start.key.clone());
            (Replay::of(call, facts).map(Box::new), key)
        });
        let (replay, key) = earlier.unwrap_or_default();
        self.with_frame(Frame {
            token: self.frame.token.child_token(),
            can_wait: self.frame.can_wait && command.is_resumable(),
            is_read_only: self.frame.is_read_only || command.is_read_only(),
            privacy: match self.frame.privacy {
                Privacy::ThisCall => Privacy::None,
                privacy => privacy,
            },
            handling: Some(Handling {
                command: command.clone(),
                nest: Nest::default(),
                replay,
                key,
                owns_its_calls: true,
                judged: replaced.map(|_| Arc::new(call.arguments().clone())),
            }),
            ..self.frame.alike()
        })
    }

    /// The context in which `command` finds out what became of the call with this node and key.
    pub(super) fn for_reconcile(
        &self,
        command: &Command,
        node: &Arc<CallNode>,
        key: String,
    ) -> Self {
        self.with_frame(Frame {
            node: Some(node.clone()),
            token: self.frame.token.child_token(),
            can_wait: false,
            is_read_only: true,
            handling: Some(Handling {
                command: command.clone(),
                nest: Nest::default(),
                replay: None,
                key: Some(key),
                owns_its_calls: false,
                judged: None,
            }),
            ..self.frame.alike()
        })
    }

    /// The context for a call that is beneath no other, as one of a policy or a hook is.
    pub(super) fn aside(&self) -> Self {
        let mut writer = self.writer().clone();
        if !self.run().is_a_run() && Arc::ptr_eq(&writer, &self.run().writer) {
            let journal = Journal::with_uid(self.run().uid().to_string());
            writer = Writer::new(SharedJournal::in_memory(journal));
        }
        self.with_frame(Frame {
            writer,
            can_wait: false,
            ..self.frame.alike()
        })
    }

    /// The context for a call of a command that is not the agent's own of that name.
    pub(super) fn with_privacy(&self, privacy: Privacy) -> Self {
        self.with_frame(Frame {
            privacy: privacy.max(self.frame.privacy),
            ..self.frame.alike()
        })
    }

    /// The same context, in which these are the commands.
    pub(crate) fn with_registry(&self, registry: &Registry) -> Self {
        self.with_rules(Rules {
            registry: registry.clone(),
            ..self.rules().clone()
        })
    }

    /// The same context, under the rules that a sub-agent with these of its own would have here.
    pub(super) fn within_agent(&self, own: &Rules) -> Self {
        let mut rules = own.clone();
        rules.inherit(self.rules());
        self.with_rules(rules)
    }

    pub(super) fn with_rules(&self, rules: Rules) -> Self {
        Self {
            frame: self.frame.clone(),
            other_rules: Some(Arc::new(rules)),
        }
    }

    /// Reads what the journal has of this call, while the call is open.
    pub(super) fn recorded<T>(&self, read: impl FnOnce(&CallState, &Facts) -> T) -> Option<T> {
        let index = self.node()?.index;
        self.writer()
            .read(|facts| Some(read(facts.calls.open(index)?, facts)))
    }

    /// Adds an entry about this call.
    pub(super) fn record(&self, entry: Entry) -> Result<(), Hold> {
        let call = self.node().map(Arc::as_ref);
        let added = self.writer().lock().add(call, None, entry);
        added.map_err(|_| Hold::Stopped)
    }

    /// An id for the next call that is made from here. An earlier run may have used it.
    pub(super) fn next_call_id(&self) -> String {
        let serves = self.agent().serves().map_or("", |call| &call.id);
        if self.call_id() == serves {
            return format!("direct{}", self.run().direct_calls.fetch_add(1, Relaxed));
        }
        let number = self.frame.calls_made.fetch_add(1, Relaxed) + 1;
        match self.frame.handling {
            Some(_) => format!("{}.{number}", self.call_id()),
            None => format!("{}.check{number}", self.call_id()),
        }
    }

    /// The handler that runs here, if a later run can run it again over what is recorded.
    pub(super) fn replayed_handler(&self) -> Option<&Handling> {
        let handling = self.handling()?;
        let can_run_again = handling.owns_its_calls && handling.command.promise().is_some();
        if !can_run_again || self.is_aside() {
            return None;
        }
        Some(handling)
    }

    /// Runs `work` as a call of this handler, and parks the handler if that is held.
    pub(crate) async fn run_or_park<T>(
        &self,
        work: impl Future<Output = Result<T, Hold>>,
    ) -> Option<T> {
        let counted = self.handling()?.nest.enter()?;
        match work.await {
            Ok(value) => Some(value),
            Err(hold) => {
                counted.hold(hold).await;
                None
            }
        }
    }

    /// Whether the run is to stop, and what is done from here could be left to the next.
    pub(crate) fn is_stopping(&self) -> bool {
        self.frame.can_wait && self.run().reception.stop.is_cancelled()
    }

    pub(super) fn check_may_begin(&self) -> Result<(), Hold> {
        if self.is_cancelled() || self.is_stopping() {
            return Err(Hold::Stopped);
        }
        Ok(())
    }

    /// Leaves this call open, since it or one beneath it has an approval that cannot be carried out.
    pub(crate) fn block(&self, reason: &str) -> Hold {
        let in_background = self.recorded(|call, facts| {
            facts
                .calls
                .and_those_above(call)
                .any(|call| call.in_background)
        });
        if let (Some(false), Some(call)) = (in_background, self.node()) {
            self.run().block(call, reason);
        }
        Hold::Waits
    }

    fn is_aside(&self) -> bool {
        self.node().is_some_and(|call| call.is_aside)
    }

    pub(super) fn is_private(&self) -> bool {
        self.frame.privacy != Privacy::None
    }

    /// The feed whose readers hear of this call.
    pub(super) fn feed(&self) -> Option<&Feed> {
        self.run().feed.as_deref().filter(|_| !self.is_aside())
    }

    pub(super) fn timeout_of(&self, command: &Command) -> Duration {
        command.0.timeout.unwrap_or(self.rules().timeout)
    }

    /// Completes when a call of this command that begins now has used its time.
    pub(super) async fn time_is_up_for(&self, command: &Command) {
        self.run().clock.sleep(self.timeout_of(command)).await;
    }

    pub(crate) fn agent(&self) -> &Arc<AgentState> {
        &self.frame.agent
    }

    pub(crate) fn run(&self) -> &RunState {
        &self.frame.agent.run
    }

    pub(crate) fn rules(&self) -> &Rules {
        let other = self.other_rules.as_deref();
        other.unwrap_or(&self.frame.agent.settings.rules)
    }

    pub(crate) fn writer(&self) -> &Arc<Writer> {
        &self.frame.writer
    }

    pub(crate) fn node(&self) -> Option<&Arc<CallNode>> {
        self.frame.node.as_ref()
    }

    pub(super) fn handling(&self) -> Option<&Handling> {
        self.frame.handling.as_ref()
    }

    pub(super) fn command(&self) -> Option<&Command> {
        Some(&self.handling()?.command)
    }

    pub(crate) fn token(&self) -> &CancellationToken {
        &self.frame.token
    }

    pub(super) fn span(&self) -> &Span {
        &self.frame.span
    }

    pub(super) fn runtime(&self) -> Option<&runtime::Handle> {
        self.frame.runtime.as_ref()
    }

    pub(crate) fn depth(&self) -> usize {
        self.frame.depth
    }

    pub(crate) fn can_wait(&self) -> bool {
        self.frame.can_wait
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.frame.is_read_only
    }
}
