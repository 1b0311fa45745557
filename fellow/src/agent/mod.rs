//! The loop: decide from the journal what is next, do it, append what happened.

mod builder;
mod calls;
mod compaction;
mod decide;
mod driver;
mod event;
mod model;
mod outcome;
mod run;
mod settings;
mod stream;
mod sub_agent;
mod typed;
mod unusable;

use std::{fmt, sync::Arc};

pub use builder::AgentBuilder;
pub use event::Event;
pub use outcome::{Outcome, Stop};
pub use run::Run;
use run::Start;
use settings::Settings;
pub use stream::Events;

use crate::{client::Client, command::Registry, conversation::Conversation, message::Message};

/// A model with commands, and the loop that lets it use them.
///
/// It holds no conversation, so one agent serves any number of runs at once. A clone is cheap.
///
/// ```
/// use fellow::{Agent, command, commands, testing::ScriptedClient};
///
/// /// Tells the time.
/// #[command(read_only)]
/// fn clock() -> &'static str {
///     "noon"
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let client = ScriptedClient::new().call("clock", "{}").text("It is noon.");
/// let agent = Agent::builder(client).commands(commands![clock]).build()?;
/// assert_eq!(agent.run("What time is it?").await?.text(), "It is noon.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Agent(Arc<Settings>);

impl Agent {
    /// Starts an agent that asks this model.
    pub fn builder(client: impl Client) -> AgentBuilder {
        AgentBuilder(Settings::new(Arc::new(client)))
    }

    /// A run that starts with this prompt, in a new conversation unless it is
    /// [given one](Run::conversation).
    pub fn run(&self, prompt: impl Into<Message>) -> Run {
        Run::new(self, Start::Prompt(prompt.into()))
    }

    /// A run that goes on from wherever the conversation stopped: after a decision, a limit, an
    /// error or a crash. If it had finished, that outcome is given again.
    pub fn resume(&self, conversation: &Conversation) -> Run {
        Run::new(self, Start::Resume).conversation(conversation)
    }

    /// Like [`resume`](Self::resume), but for at most one reply and its calls, so that a workflow
    /// engine can drive the run. While there is more to do, it stops with [`Stop::Stepped`].
    pub fn step(&self, conversation: &Conversation) -> Run {
        Run::new(self, Start::Step).conversation(conversation)
    }

    /// The commands that the model can call, with their policies.
    pub fn commands(&self) -> &Registry {
        &self.0.rules.registry
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
