//! The settings for a server, and connecting to it.

use std::{ffi::OsString, fmt, path::PathBuf, sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    address::Address,
    bearer::{Bearer, KeySource, NoToken},
    child::Program,
    connection::{Connection, ServerToOpen},
    endpoint::Endpoint,
    names::{self, Named},
    tools::{Notice, Tools},
};
#[cfg(feature = "mcp-oauth")]
use super::{
    oauth::{Account, OAuth, SignIn},
    session::reason,
};
use crate::{
    command::{Command, Registry},
    error::Error,
    text::excerpt,
};

const MAX_INSTRUCTIONS: usize = 16 << 10;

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
///
/// # Results
///
/// | The server sends | The model gets |
/// | --- | --- |
/// | Text, or an embedded file of text | The texts, one after another. |
/// | A structured result | Its JSON, unless the text repeats it. A script gets it alone, as a value. |
/// | A PNG, JPEG, GIF or WebP image | The image. |
/// | An embedded PDF | The document, under its file's name. |
/// | A link to a resource | Its name, URI and description. |
/// | Audio, another kind of image, other bytes, a block that cannot be read | A note of what was left out. |
/// | Nothing | `[OK]` |
/// | `isError`, or a protocol error | `[ERROR]` and the server's words, with the error's `data`. |
/// | Text with half of a surrogate pair | The text, with U+FFFD in that place. |
/// | Any other answer that cannot be read | `[ERROR]`, at once. |
///
/// The server's progress notifications become `Event::Progress`.
///
/// # Failures
///
/// A call's outcome is unknown if the server dies during it, if a gateway gives up on it, or if the
/// server is Fellow's and does not know the outcome itself. The model gets `[ERROR]`, the operator
/// finds the cause in `CommandOutput::source`, and Fellow never sends the call again by itself. A
/// call that is turned away, as with 401 or 429, has not run.
///
/// A server that hangs gives `[ERROR]` at the timeout. At a timeout, and when a run is cancelled or
/// dropped, the server is sent a cancellation. An HTTP session that has expired is opened again.
#[derive(Clone)]
#[must_use = "a remote does nothing until it is connected"]
pub struct Remote {
    address: Address,
    prefix: String,
    trusted: bool,
    repeatable: bool,
    shakes_hands: bool,
    timeout: Option<Duration>,
    connect_timeout: Duration,
    key_source: Option<Arc<dyn Bearer>>,
    #[cfg(feature = "mcp-oauth")]
    oauth: Option<OAuth>,
    /// A setting for the other transport, which is reported on connecting.
    misplaced: Option<&'static str>,
}

impl Remote {
    /// A server that this program is. It is started without a shell, so on Windows name a script in
    /// full, as `npx.cmd`.
    ///
    /// Of this process's environment it gets only `HOME`, `LANG`, `LC_ALL`, `LOGNAME`, `PATH`,
    /// `SHELL`, `TERM`, `TMPDIR`, `TZ`, `USER` and their Windows counterparts. Pass keys and proxy
    /// settings with [`env`](Self::env). Its stderr goes to `tracing`, at the level `DEBUG`, and
    /// the end of it is quoted if the program fails to start.
    ///
    /// | When | What happens to the program, and to all that it started |
    /// | --- | --- |
    /// | The last of its commands is dropped | Its stdin closes. It gets `SIGTERM` after 3 s, and is killed after 3 s more. |
    /// | The runtime ends, as when `main` returns | Its stdin closes, and it is killed after 1 s. |
    /// | The host is killed, or calls `process::exit` | Its stdin closes. A program that ignores this lives on. |
    pub fn stdio(program: impl Into<OsString>) -> Self {
        Self::at(Address::Stdio(Program::new(program.into())))
    }

    /// A server that speaks streamable HTTP at this URL.
    pub fn http(url: impl Into<String>) -> Self {
        Self::at(Address::Http(Endpoint {
            url: url.into(),
            headers: Vec::new(),
            bearer: Arc::new(NoToken),
        }))
    }

    fn at(address: Address) -> Self {
        Self {
            address,
            prefix: String::new(),
            trusted: false,
            repeatable: false,
            shakes_hands: true,
            timeout: None,
            connect_timeout: Duration::from_secs(60),
            key_source: None,
            #[cfg(feature = "mcp-oauth")]
            oauth: None,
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

    /// Sets a header for every HTTP request, such as `Authorization`. Only a 307 or 308 redirect
    /// within the same origin is followed, so no other server gets it.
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
        self.key_source = Some(Arc::new(KeySource(source)));
        self.only_for_http("api_key_with")
    }

    /// Sends the tokens of a user who has [signed in](Self::sign_in), and renews them.
    ///
    /// If the server wants a sign-in, connecting fails with an
    /// [`Authentication`](crate::ErrorKind::Authentication) error. One that does not is unaffected.
    ///
    /// A token is renewed shortly before it expires, or when the server rejects it, and the request
    /// is then sent again. A call that needs a new sign-in gives `[ERROR] not run`, and the
    /// commands work again as soon as the user has signed in.
    #[cfg(feature = "mcp-oauth")]
    pub fn oauth(mut self, oauth: OAuth) -> Self {
        self.oauth = Some(oauth);
        self.only_for_http("oauth")
    }

    fn only_for_http(mut self, setting: &'static str) -> Self {
        if let Address::Stdio(_) = self.address {
            self.misplaced = Some(setting);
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
    ///
    /// The server says so with `readOnlyHint` and `idempotentHint`. Calls of such tools may run
    /// again after a crash, and read-only ones run side by side.
    pub fn trusted(mut self, trusted: bool) -> Self {
        self.trusted = trusted;
        self
    }

    /// Whether every tool is [repeatable](Command::repeatable), as those of a browser are. By default,
    /// a call that follows one with an unknown outcome waits for an approval.
    pub fn repeatable(mut self, repeatable: bool) -> Self {
        self.repeatable = repeatable;
        self
    }

    /// Whether to open with the `initialize` handshake, as by default. If the server refuses it,
    /// Fellow turns to revision 2026-07-28. With `false`, Fellow speaks that revision from its
    /// first request, and an older server cannot be used.
    pub fn handshake(mut self, handshake: bool) -> Self {
        self.shakes_hands = handshake;
        self
    }

    /// Sets the [`timeout`](Command::timeout) of each command. The default is the agent's
    /// `call_timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Sets how long the server may take to start and to list its tools. The default is a minute.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Connects, reads every page of the server's list of tools, and gives the tools as commands
    /// under names that nothing in `beside` has.
    ///
    /// A tool keeps its name if that is free and has 1 to 64 letters, digits, `_` or `-`. Otherwise
    /// its other characters are replaced and a hash of the name is appended, so that `a.b` becomes
    /// `a_b_108bf50c`. A name therefore does not depend on what else the server lists. A policy for
    /// a name also guards each tool that could not have that name.
    ///
    /// A tool is left out if it is malformed, or if its schema cannot be offered or enforced. Each
    /// tool that is renamed or left out gets a `tracing` warning. To show those to a user, or to
    /// get the server's instructions, call [`connect_with_details`](Self::connect_with_details).
    ///
    /// The connection, and a program that was started for it, last as long as any of the commands.
    /// A program that has ended is started again for the next call. A 401 or a 403 while connecting
    /// is an [`Authentication`](crate::ErrorKind::Authentication) error.
    pub async fn connect(self, beside: &Registry) -> Result<Registry, Error> {
        let tools = self.connect_with_details(beside).await?;
        for notice in tools.notices() {
            tracing::warn!("{notice}");
        }
        Ok(tools.into_commands())
    }

    /// Like [`connect`](Self::connect), but also gives the server's instructions, and a notice for
    /// each tool that was renamed or left out.
    pub async fn connect_with_details(self, beside: &Registry) -> Result<Tools, Error> {
        let (connection, listing) = Connection::open(self.server()?).await?;
        let connection = Arc::new(connection);
        let mut commands = Registry::new();
        let mut notices = listing.left_out;
        let tools = listing.tools.into_values().collect();
        for named in names::assign(tools, &self.prefix, beside) {
            let tool = named.tool.name.clone();
            let renaming = named.renaming();
            let command = self.command(named, connection.clone());
            // One such tool would otherwise keep an agent from being built with any of the others.
            if let Err(flaw) = command.check() {
                notices.push(Notice::left_out(tool, flaw.message()));
                continue;
            }
            notices.extend(renaming);
            commands.add(command);
        }
        let instructions = listing.instructions.unwrap_or_default();
        Ok(Tools {
            instructions: self.introduce(instructions.trim(), &notices),
            commands,
            notices,
        })
    }

    /// Begins a sign-in. The user's browser will come back to `redirect_uri`, which you serve.
    ///
    /// It asks for the scopes that the server wants, with any that it has missed in earlier calls.
    #[cfg(feature = "mcp-oauth")]
    pub async fn sign_in(&self, redirect_uri: &str) -> Result<SignIn, Error> {
        let account = self.account()?;
        // A server that refuses to connect says where to sign in, and the account notes that.
        if let Err(error) = Connection::open(self.server()?).await
            && !matches!(
                error.kind(),
                crate::ErrorKind::Authentication | crate::ErrorKind::Setup
            )
        {
            return Err(error);
        }
        let started = SignIn::start(account, redirect_uri).await;
        started.map_err(|error| {
            let label = self.label();
            let why = reason(&error);
            Error::new(error.kind(), format!("cannot sign in to {label}: {why}"))
        })
    }

    /// Deletes this server's tokens from the store. They are not revoked at the server.
    #[cfg(feature = "mcp-oauth")]
    pub async fn sign_out(&self) -> Result<(), Error> {
        self.account()?.sign_out().await
    }

    #[cfg(feature = "mcp-oauth")]
    fn account(&self) -> Result<Account, Error> {
        let label = self.label();
        let (Address::Http(endpoint), Some(oauth)) = (&self.address, &self.oauth) else {
            let needs = "needs a URL and `oauth` to sign in to";
            return Err(Error::setup(format!("{label} {needs}")));
        };
        let mut headers = endpoint.headers.iter();
        let has_header = headers.any(|(name, _)| name.trim().eq_ignore_ascii_case("authorization"));
        if has_header || self.key_source.is_some() {
            return Err(Error::setup(format!(
                "{label} has `oauth`, and so takes no `Authorization` header or `api_key_with`"
            )));
        }
        Ok(Account::new(oauth.clone(), endpoint.checked_url(&label)?))
    }

    fn bearer(&self) -> Result<Option<Arc<dyn Bearer>>, Error> {
        #[cfg(feature = "mcp-oauth")]
        if self.oauth.is_some() {
            return Ok(Some(Arc::new(self.account()?)));
        }
        Ok(self.key_source.clone())
    }

    fn server(&self) -> Result<ServerToOpen, Error> {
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
        let mut address = self.address.clone();
        if let (Address::Http(endpoint), Some(bearer)) = (&mut address, self.bearer()?) {
            endpoint.bearer = bearer;
        }
        Ok(ServerToOpen {
            address,
            label,
            shakes_hands: self.shakes_hands,
            timeout: self.connect_timeout,
        })
    }

    /// The server's instructions speak of its tools by its own names, so the model needs ours too.
    fn introduce(&self, instructions: &str, notices: &[Notice]) -> Option<String> {
        if instructions.is_empty() {
            return None;
        }
        let mut text = format!("Advice from {} on its tools.", self.label());
        if !self.prefix.is_empty() {
            text += &format!(" Their names here start with `{}_`.", self.prefix);
        }
        for notice in notices {
            if let Some(command) = notice.command()
                && instructions.contains(notice.tool())
            {
                text += &format!(" `{}` is called `{command}`.", notice.tool());
            }
        }
        text.extend(["\n", instructions]);
        Some(excerpt(&text, MAX_INSTRUCTIONS).into_owned())
    }

    fn command(&self, named: Named, connection: Arc<Connection>) -> Command {
        let Named { name, wanted, tool } = named;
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
        if let Some(schema) = tool.output_schema {
            command = command.with_output_schema(Value::Object(Arc::unwrap_or_clone(schema)));
        }
        if command.name() != wanted {
            command = command.denied_the_name(wanted);
        }
        if self.repeatable {
            command = command.repeatable();
        }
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
