//! What connecting to a server gives.

use std::fmt;

use crate::{command::Registry, text::excerpt};

const MAX_QUOTED_NAME: usize = 100;

/// A server's tools as commands, with its instructions, and with what became of the tools that could
/// not be taken as they are.
///
/// ```no_run
/// use fellow::{Agent, AgentBuilder, Error, Registry, mcp::Remote};
///
/// async fn with_wiki(agent: AgentBuilder) -> Result<Agent, Error> {
///     let wiki = Remote::http("https://wiki.example.com/mcp").connect_with_details(&Registry::new()).await?;
///     for notice in wiki.notices() {
///         eprintln!("{notice}");
///     }
///     let instructions = format!("Be brief.\n\n{}", wiki.instructions().unwrap_or_default());
///     agent.instructions(instructions).commands(wiki.into_commands()).build()
/// }
/// ```
#[derive(Debug, Clone)]
pub struct Tools {
    pub(super) commands: Registry,
    pub(super) instructions: Option<String>,
    pub(super) notices: Vec<Notice>,
}

impl Tools {
    /// The tools that can be used.
    pub fn commands(&self) -> &Registry {
        &self.commands
    }

    /// The tools that can be used, for an agent or for another registry.
    pub fn into_commands(self) -> Registry {
        self.commands
    }

    /// The server's advice on how to use its tools, ready to be added to an agent's instructions.
    ///
    /// It starts with a line that names the server and says what its tools are called here. A model
    /// obeys its instructions, so add those only of a server that you trust.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// One notice for each tool that was left out or got another name.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }
}

/// Says that a server's tool was left out or renamed. Its `Display` gives the reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    tool: String,
    command: Option<String>,
    reason: String,
}

impl Notice {
    pub(super) fn left_out(tool: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            tool: tool.into(),
            command: None,
            reason: reason.into(),
        }
    }

    pub(super) fn renamed(tool: &str, command: &str, reason: String) -> Self {
        Self {
            tool: tool.to_owned(),
            command: Some(command.to_owned()),
            reason,
        }
    }

    /// The server's name for the tool. It is empty if the server gave none.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The name of the tool's command, or `None` if the tool was left out.
    pub fn command(&self) -> Option<&str> {
        self.command.as_deref()
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Both come from the server, and must not break a line of a log or steer a terminal.
        let printable = |text: &str| text.replace(char::is_control, " ");
        let tool = printable(&excerpt(&self.tool, MAX_QUOTED_NAME));
        let reason = printable(&self.reason);
        match &self.command {
            Some(command) => write!(f, "the MCP tool `{tool}` is called `{command}`: {reason}"),
            None => write!(f, "the MCP tool `{tool}` is left out: {reason}"),
        }
    }
}
