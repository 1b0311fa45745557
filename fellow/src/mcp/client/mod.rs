//! A server's tools, as commands.

mod address;
mod child;
mod connection;
mod endpoint;
mod http;
mod incoming;
mod names;
mod process;
mod progress;
mod result;
mod session;

use std::{ffi::OsString, fmt, path::PathBuf, sync::Arc, time::Duration};

use rmcp::model::Tool;
use serde_json::Value;

use crate::{
    command::{Command, Registry},
    error::Error,
};
use address::Address;
use child::Program;
use connection::{Connection, ServerToOpen};
use endpoint::Endpoint;

/// An MCP server whose tools are to become commands.
///
/// ```no_run
/// use fellow::{Registry, mcp::Remote};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let mut registry = Registry::new();
/// let git = Remote::stdio("uvx").args(["mcp-server-git"]).connect(&registry).await?;
/// registry.merge(git);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a remote does nothing until it is connected"]
pub struct Remote {
    address: Address,
    prefix: String,
    trusted: bool,
    timeout: Option<Duration>,
    connect_timeout: Duration,
    /// A setting for the other transport, which is reported on connecting.
    misplaced: Option<&'static str>,
}

impl Remote {
    /// A server that this program is, started without a shell.
    ///
    /// Of this process's environment it gets only what programs need in order to run, such as `PATH`
    /// and `HOME`, and so no keys. Its stderr goes to `tracing`, at the level `DEBUG`.
    pub fn stdio(program: impl Into<OsString>) -> Self {
        Self::at(Address::Stdio(Program::new(program.into())))
    }

    /// A server that speaks streamable HTTP at this URL.
    pub fn http(url: impl Into<String>) -> Self {
        Self::at(Address::Http(Endpoint {
            url: url.into(),
            headers: Vec::new(),
            token: None,
        }))
    }

    fn at(address: Address) -> Self {
        Self {
            address,
            prefix: String::new(),
            trusted: false,
            timeout: None,
            connect_timeout: Duration::from_secs(60),
            misplaced: None,
        }
    }

    /// Adds arguments for the program.
    pub fn args(self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.edit_program("args", |program| {
            program.args.extend(args.into_iter().map(Into::into))
        })
    }

    /// Sets an environment variable for the program.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.edit_program("env", |program| {
            program.env.push((name.into(), value.into()))
        })
    }

    /// Sets the folder in which the program runs.
    pub fn current_dir(self, folder: impl Into<PathBuf>) -> Self {
        self.edit_program("current_dir", |program| {
            program.folder = Some(folder.into())
        })
    }

    fn edit_program(mut self, setting: &'static str, edit: impl FnOnce(&mut Program)) -> Self {
        match &mut self.address {
            Address::Stdio(program) => edit(program),
            Address::Http(_) => self.misplaced = Some(setting),
        }
        self
    }

    /// Sets a header for every HTTP request, such as `Authorization`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        match &mut self.address {
            Address::Http(endpoint) => endpoint.headers.push((name.into(), value.into())),
            Address::Stdio(_) => self.misplaced = Some("header"),
        }
        self
    }

    /// Asks `source` for a bearer token before each HTTP request. It is for short-lived keys, and
    /// does its own caching. Its failure is an authentication error.
    ///
    /// ```no_run
    /// # async fn current_token() -> std::io::Result<String> { Ok(String::new()) }
    /// let wiki = fellow::mcp::Remote::http("https://wiki.example.com/mcp").api_key_with(current_token);
    /// ```
    pub fn api_key_with<F, E>(mut self, source: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        match &mut self.address {
            Address::Http(endpoint) => {
                endpoint.token = Some(Arc::new(move || {
                    let token = source();
                    Box::pin(async move { token.await.map_err(Into::into) })
                }));
            }
            Address::Stdio(_) => self.misplaced = Some("api_key_with"),
        }
        self
    }

    /// Names each command `{prefix}_{tool}`. Messages then call the server by this name too.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Whether to believe the server when it calls a tool [read-only](Command::read_only) or
    /// [idempotent](Command::idempotent). By default every tool is taken to have side effects.
    pub fn trusted(mut self, trusted: bool) -> Self {
        self.trusted = trusted;
        self
    }

    /// Sets the [`timeout`](Command::timeout) of each command.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Sets how long the server may take to start and to list its tools. The default is a minute.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Connects, and gives the server's tools under names that nothing in `beside` has.
    ///
    /// A name that is taken, or that providers would refuse, is made legal and gets a hash of itself
    /// as a suffix. The connection, and a program that was started for it, last as long as any of
    /// the commands. A program that has ended is started again for the next call.
    pub async fn connect(self, beside: &Registry) -> Result<Registry, Error> {
        let label = self.label();
        if let Some(setting) = self.misplaced {
            let kind = match self.address {
                Address::Stdio(_) => "a program",
                Address::Http(_) => "a URL",
            };
            return Err(Error::setup(format!(
                "{label} is {kind}, and so takes no `{setting}`"
            )));
        }
        let (connection, tools) = Connection::open(ServerToOpen {
            address: self.address.clone(),
            label,
            timeout: self.connect_timeout,
        })
        .await?;

        let connection = Arc::new(connection);
        let named = names::assign(tools, &self.prefix, beside).into_iter();
        let commands = named.map(|(name, tool)| self.command(name, tool, connection.clone()));
        // One such tool would otherwise keep an agent from being built with any of the others.
        let is_usable = |command: &Command| {
            command
                .check()
                .inspect_err(|flaw| tracing::warn!("left out an MCP tool: {flaw}"))
                .is_ok()
        };
        Ok(commands.filter(is_usable).collect())
    }

    fn command(&self, name: String, tool: Tool, connection: Arc<Connection>) -> Command {
        let description = tool
            .description
            .map(String::from)
            .or(tool.title)
            .unwrap_or_default();
        let schema = Value::Object(Arc::unwrap_or_clone(tool.input_schema));
        let hints = match tool.annotations {
            Some(hints) if self.trusted => hints,
            _ => Default::default(),
        };
        let mut command = Command::from_schema(name, description, schema, move |arguments, ctx| {
            let connection = connection.clone();
            let tool = tool.name.clone();
            async move { connection.call(tool, arguments, &ctx).await }
        });
        if hints.read_only_hint == Some(true) {
            command = command.read_only();
        }
        if hints.is_idempotent() {
            command = command.idempotent();
        }
        self.timeout.into_iter().fold(command, Command::timeout)
    }

    /// What messages call the server. Arguments, paths and queries may hold keys, so it has none.
    fn label(&self) -> String {
        let name = match &self.address {
            _ if !self.prefix.is_empty() => Some(self.prefix.clone()),
            Address::Stdio(program) => Some(program.path.display().to_string()),
            Address::Http(endpoint) => endpoint.origin(),
        };
        name.map_or_else(
            || "the MCP server".to_owned(),
            |name| format!("the MCP server `{name}`"),
        )
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Remote").field(&self.label()).finish()
    }
}
