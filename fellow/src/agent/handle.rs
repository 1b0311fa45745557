//! The agent itself.

use std::{fmt, sync::Arc};

use super::settings::Settings;
use crate::command::Registry;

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
/// assert_eq!(agent.run("What time is it?").await?.finished()?, "It is noon.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Agent(pub(super) Arc<Settings>);

impl Agent {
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
