//! A context outside any run.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Context, Host, Rules, Scope};
use crate::{
    client::{Client, Request},
    command::{CommandOutput, Registry, policy::Approval},
    config::Config,
    conversation::{Conversation, PendingCall},
    error::Error,
    message::Message,
};

/// Makes a [`Context`] for a unit test, or for calls without an agent.
#[derive(Clone, Default)]
#[must_use]
pub struct ContextBuilder {
    rules: Rules,
    host: Standalone,
    messages: Vec<Message>,
}

type Logger = dyn Fn(&str) + Send + Sync;

#[derive(Clone, Default)]
struct Standalone {
    client: Option<Arc<dyn Client>>,
    on_log: Option<Arc<Logger>>,
}

impl ContextBuilder {
    /// Sets the model that answers [`Context::ask`]. Without an agent, a request is tried once.
    pub fn client(mut self, client: impl Client) -> Self {
        self.host.client = Some(Arc::new(client));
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
        self.rules.map_output = Some(Arc::new(map));
        self
    }

    /// Sets how many bytes of a result's text are kept. The default is 32 KB.
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.rules.max_output = bytes;
        self
    }

    /// Sets who hears [`Context::log`].
    pub fn on_log(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.host.on_log = Some(Arc::new(listener));
        self
    }

    /// The context, with a conversation of its own in memory.
    pub fn build(self) -> Context {
        let scope = Scope::new(
            self.rules,
            Conversation::from_messages(self.messages),
            Arc::new(self.host),
        );
        Context::for_run(scope, CancellationToken::new(), None)
    }
}

#[async_trait]
impl Host for Standalone {
    fn client(&self) -> Option<Arc<dyn Client>> {
        self.client.clone()
    }

    async fn ask(&self, question: Message) -> Result<String, Error> {
        let missing =
            || Error::setup("there is no model to ask: this context was built without a client");
        let client = self.client.as_ref().ok_or_else(missing)?;
        let reply = client.complete(Request::new(&[question])).await?;
        Ok(reply.message().text().into_owned())
    }

    fn log(&self, _: &str, text: String) {
        if let Some(listener) = &self.on_log {
            listener(&text);
        }
    }
}

impl fmt::Debug for ContextBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextBuilder").finish_non_exhaustive()
    }
}
