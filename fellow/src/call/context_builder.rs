//! A context outside any run.

use std::{fmt, sync::Arc};

use super::{context::Context, rules::Rules, run_state::RunState};
use crate::{
    agent::{AgentState, Settings},
    client::Client,
    command::{Hook, Registry, policy::Approval},
    config::Config,
    conversation::Conversation,
    event::Progress,
    journal::PendingCall,
    message::Message,
    output::CommandOutput,
};

/// Makes a [`Context`] for a unit test, or for calls without an agent.
///
/// ```
/// use fellow::{Context, testing::ScriptedClient};
///
/// let context = Context::builder().client(ScriptedClient::new().text("Blue.")).build();
/// assert_eq!(context.ask_blocking("Name a colour.")?, "Blue.");
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ContextBuilder {
    rules: Rules,
    client: Option<Arc<dyn Client>>,
    messages: Vec<Message>,
}

impl ContextBuilder {
    /// Sets the model that answers [`Context::ask`]. Without an agent, a request is tried once.
    pub fn client(mut self, client: impl Client) -> Self {
        self.client = Some(Arc::new(client));
        self
    }

    /// Sets what [`Context::config`] gives.
    pub fn config(mut self, config: Config) -> Self {
        self.rules.config = Arc::new(config);
        self
    }

    /// Adds a prompt, which [`Context::task`] then gives.
    pub fn task(self, task: impl Into<Message>) -> Self {
        self.messages([task.into()])
    }

    /// Adds to what [`Context::messages`] gives.
    pub fn messages(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.messages.extend(messages);
        self
    }

    /// Supplies the [`State`](crate::State) of this type.
    pub fn state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.rules.states.insert(state);
        self
    }

    /// Adds commands that [`Context::call`] can reach.
    pub fn commands(mut self, commands: impl Into<Registry>) -> Self {
        self.rules.registry.merge(commands.into());
        self
    }

    /// Sets who answers a policy's ask, as [`AgentBuilder::approver`](crate::AgentBuilder::approver) does.
    pub fn approver<F, Fut>(mut self, approver: F) -> Self
    where
        F: Fn(PendingCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: Into<Approval>> + Send + 'static,
    {
        self.rules.set_approver(approver);
        self
    }

    /// Changes every result, as [`AgentBuilder::map_output`](crate::AgentBuilder::map_output) does.
    pub fn map_output(
        mut self,
        map: impl Fn(&str, CommandOutput) -> CommandOutput + Send + Sync + 'static,
    ) -> Self {
        self.rules.map_output(map);
        self
    }

    /// Adds a hook, as [`AgentBuilder::hook`](crate::AgentBuilder::hook) does.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.rules.hooks.push(Arc::new(hook));
        self
    }

    /// Sets how many bytes of a result's text are kept. The default is 32 KiB.
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.rules.max_output = bytes;
        self
    }

    /// Sets who hears [`Context::log`].
    pub fn on_log(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.rules.on_log = Some(Arc::new(listener));
        self
    }

    /// Sets who hears [`Context::progress`].
    pub fn on_progress(mut self, listener: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.rules.on_progress = Some(Arc::new(listener));
        self
    }

    /// The context, with a conversation of its own in memory.
    pub fn build(self) -> Context {
        let conversation = Conversation::from_messages(self.messages);
        let run = RunState::outside_a_run(&conversation, Arc::new(1.into()));
        let mut settings = Settings::new(self.client.into_iter().collect(), self.rules);
        settings.max_retries = 0;
        Context::for_host(AgentState::of_run(Arc::new(settings), Arc::new(run)))
    }
}

impl fmt::Debug for ContextBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextBuilder").finish_non_exhaustive()
    }
}
