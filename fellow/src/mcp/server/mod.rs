//! Commands, as a server's tools.

mod asked;
mod call;
mod caller;
mod handler;
mod http;
mod incoming;
mod parked;
mod result;

use std::sync::Arc;

use rmcp::{
    ServiceExt,
    model::{ServerCapabilities, ServerConfig},
    service::{QuitReason, ServerInitializeError},
};

pub use self::{
    caller::Caller,
    http::{HttpBody, HttpService},
};
use super::{identity::identity, lines};
use crate::{
    call::ContextBuilder,
    command::{Purpose, Registry},
    error::{Error, ErrorKind},
};
use handler::{Handler, Offer};

/// Serves commands as MCP tools, under their registry's policies.
///
/// A policy's ask goes to the client's user as an elicitation, and is a denial if the client cannot
/// ask.
///
/// ```no_run
/// /// Tells the time.
/// #[fellow::command(read_only)]
/// fn clock() -> &'static str {
///     "noon"
/// }
///
/// #[tokio::main]
/// async fn main() -> Result<(), fellow::Error> {
///     fellow::mcp::Server::new(fellow::commands![clock]).stdio().await
/// }
/// ```
///
/// # Calls and results
///
/// - An unknown tool is a protocol error, and a call that fails sets `isError`.
/// - Calls run as they arrive, so those that a client sends at once overlap. A client's
///   cancellation reaches the command.
/// - A `Json` result is also served as structured content, after `map_output`. A value that is not
///   an object is put under `result`.
/// - If that result's type has `JsonSchema`, the tool announces it as its output schema, and the
///   structured content is never cut. Clients check it against the schema, so your `map_output`
///   must leave it valid.
/// - Images are served as images, and documents as embedded resources.
/// - `ctx.progress` reaches a client that has asked for progress, each time that `done` increases.
/// - A command's `memory()` lasts as long as the client's connection or session. Revision
///   2026-07-28 has no sessions over HTTP, so there it lasts for one call.
///
/// # Approvals in revision 2026-07-28
///
/// The client answers an elicitation by repeating its request. The call waits in memory meanwhile,
/// so nothing runs twice, and the answer must reach the same process. An answer counts once, and
/// only with the same tool and arguments. A client that comes back without the answer is asked
/// again.
#[derive(Debug, Clone)]
#[must_use = "a server does nothing until it is served"]
pub struct Server {
    registry: Registry,
    context: ContextBuilder,
    info: ServerConfig,
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Server {
    /// A server of these commands.
    pub fn new(commands: impl Into<Registry>) -> Self {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        Self {
            registry: commands.into().with_purpose(Purpose::Listed),
            context: ContextBuilder::default(),
            info: ServerConfig::new(capabilities).with_server_info(identity()),
            hosts: Vec::new(),
            origins: Vec::new(),
        }
    }

    /// Sets what the commands can reach: state, config, a model, the mapping of results. If it has
    /// an [approver](ContextBuilder::approver), that one is asked in place of the client.
    pub fn context(mut self, context: ContextBuilder) -> Self {
        self.context = context;
        self
    }

    /// Sets the name and the version that clients show. The default is Fellow's own.
    pub fn identity(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        self.info.server_info.name = name.into();
        self.info.server_info.version = version.into();
        self
    }

    /// Tells the client's model how the tools are meant to be used.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.info.instructions = Some(instructions.into());
        self
    }

    /// Over HTTP, accepts this `Host`, as `example.com` or `example.com:8443`. Otherwise only
    /// loopback names are accepted.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Over HTTP, accepts requests from pages of this origin, as `https://app.example.com`.
    /// Otherwise only the service's own origin on loopback is accepted.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Serves on stdin and stdout until stdin closes. Nothing else may write to stdout meanwhile.
    ///
    /// Calls that are still running when stdin closes get 5 s, and are then cancelled.
    pub async fn stdio(self) -> Result<(), Error> {
        let context = self.context.clone().build();
        let states = &context.rules().states;
        self.registry
            .iter()
            .try_for_each(|command| command.check_needs(states))?;
        let handler = Handler::new(self.offer()?);

        let failed = || {
            Error::new(
                ErrorKind::Network,
                "the connection to the MCP client failed",
            )
        };
        let (stdin, stdout) = rmcp::transport::stdio_pipes();
        let (messages, _) = lines::rewritten(stdin, incoming::guard_line);
        let service = match handler.serve((messages, stdout)).await {
            Ok(service) => service,
            Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
            Err(cause) => return Err(failed().with_source(cause.to_string())),
        };
        match service.waiting().await {
            Ok(QuitReason::JoinError(cause)) | Err(cause) => Err(failed().with_source(cause)),
            Ok(_) => Ok(()),
        }
    }

    /// A service for streamable HTTP, which the host mounts at a path of its own.
    ///
    /// ```no_run
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// # let registry = fellow::Registry::new();
    /// let app = axum::Router::new().route_service("/mcp", fellow::mcp::Server::new(registry).http()?);
    /// axum::serve(tokio::net::TcpListener::bind("127.0.0.1:8000").await?, app).await?;
    /// # Ok(()) }
    /// ```
    pub fn http(self) -> Result<HttpService, Error> {
        let config = http::config(&self.hosts, &self.origins)?;
        Ok(HttpService::new(self.offer()?, config))
    }

    fn offer(self) -> Result<Arc<Offer>, Error> {
        self.registry.check()?;
        let Self {
            registry,
            context,
            info,
            ..
        } = self;
        Ok(Arc::new(Offer {
            registry,
            context,
            info,
            parked: Default::default(),
            asked: Default::default(),
        }))
    }
}
