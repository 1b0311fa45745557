//! Connects to the MCP servers that a config names.

use std::{env, path::Path};

use super::{assignment::Assignment, catalog::Catalog, variables::Variables};
use crate::{
    config::{Config, McpServer, Transport},
    error::{Error, ErrorKind, cause_chain},
    mcp::Remote,
    text_file,
};

const ONE_KIND: &str = "a server has either `command`, with `args`, `env` and `cwd`, or `url`, with \
                        `headers`; and its `type` must agree";

/// As much of a server's name as is sure to be at the start of its tools' names.
const KEPT_NAME_CHARACTERS: usize = 50;

impl Catalog {
    /// Connects to those of the config's `mcp_servers` that it enables under `commands`, and adds
    /// their tools. It starts the programs that the config names, so the config must be one that
    /// you trust.
    pub async fn connect(mut self, config: &Config) -> Result<Self, Error> {
        for (name, server) in &config.mcp_servers {
            if !self.is_enabled(name, config) {
                self.servers.entry(name.clone()).or_default();
            } else if server.disabled {
                let problem = "this server is disabled, but `commands` lists it or a tool of it";
                return Err(config
                    .origin
                    .mistake(&["mcp_servers", name, "disabled"], problem));
            } else {
                self.add_server(name, server, config).await?;
            }
        }
        Ok(self)
    }

    /// Whether `commands` has the server's name, or one that a tool of it may have.
    pub(crate) fn is_enabled(&self, server: &str, config: &Config) -> bool {
        let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let start: String = plain(&format!("{server}_"))
            .chars()
            .take(KEPT_NAME_CHARACTERS)
            .collect();
        let is_other =
            |name: &str| self.commands.get(name).is_some() || config.mcp_servers.contains_key(name);
        let mut listed = config.commands.0.keys();
        listed.any(|name| name == server || !is_other(name) && plain(name).starts_with(&start))
    }

    pub(crate) async fn add_server(
        &mut self,
        name: &str,
        server: &McpServer,
        config: &Config,
    ) -> Result<(), Error> {
        for key in &server.ignored_keys {
            let path = ["mcp_servers", name, key];
            let notice = config
                .origin
                .mistake(&path, "this key is another client's, and is ignored");
            tracing::warn!("{notice}");
            self.notices.push(notice.to_string());
        }
        let remote = self
            .remote(name, server, config)?
            .prefix(name)
            .trusted(server.trusted);
        let tools = remote
            .connect_with_details(&self.commands)
            .await
            .map_err(|error| {
                let mut problem = cause_chain(&error);
                if error.kind() == ErrorKind::Authentication && self.signs_in_to(server) {
                    problem += &format!(". To sign in, run `fellow mcp login {name}`");
                }
                let mistake = config.origin.mistake(&["mcp_servers", name], problem);
                Error::new(error.kind(), mistake.message())
            })?;
        for notice in tools.notices() {
            tracing::warn!("{notice}");
            self.notices
                .push(format!("In the server `{name}`, {notice}"));
        }
        let instructions = tools.instructions().filter(|_| server.instructions);
        self.instructions.extend(instructions.map(String::from));
        let names = tools
            .commands()
            .iter()
            .map(|tool| tool.name().into())
            .collect();
        self.servers.insert(name.to_owned(), names);
        self.commands.merge(tools.into_commands());
        Ok(())
    }

    pub(crate) fn remote(
        &self,
        name: &str,
        server: &McpServer,
        config: &Config,
    ) -> Result<Remote, Error> {
        remote(server, &self.variables)
            .and_then(|remote| self.with_oauth(remote, server))
            .map_err(|problem| config.origin.mistake(&["mcp_servers", name], problem))
    }

    #[cfg(not(feature = "mcp-oauth"))]
    fn signs_in_to(&self, _: &McpServer) -> bool {
        false
    }

    #[cfg(not(feature = "mcp-oauth"))]
    fn with_oauth(&self, remote: Remote, server: &McpServer) -> Result<Remote, String> {
        match server.oauth {
            Some(_) => Err("`oauth` needs the feature `mcp-oauth`".into()),
            None => Ok(remote),
        }
    }
}

fn remote(server: &McpServer, variables: &Variables) -> Result<Remote, String> {
    let has_program_keys = !server.args.is_empty()
        || !server.env.is_empty()
        || server.cwd.is_some()
        || server.env_file.is_some();
    match (&server.command, &server.url, server.transport) {
        (_, _, Some(Transport::Sse)) => Err(
            "the old SSE transport is not supported: use `type: http`, with the server's URL for \
             streamable HTTP, which often ends in /mcp"
                .into(),
        ),
        (Some(command), None, None | Some(Transport::Stdio)) if server.headers.is_empty() => {
            program(command, server, variables)
        }
        (None, Some(url), None | Some(Transport::Http)) if !has_program_keys => {
            let mut remote = Remote::http(variables.expand(url)?);
            for (name, value) in &server.headers {
                remote = remote.header(name, variables.expand(value)?);
            }
            Ok(remote)
        }
        _ => Err(ONE_KIND.into()),
    }
}

fn program(command: &str, server: &McpServer, variables: &Variables) -> Result<Remote, String> {
    let mut remote = Remote::stdio(variables.expand_path(command)?);
    // The server may be Fellow itself, which must find the same trust, runs and keys.
    for name in ["FELLOW_CACHE_DIR", "FELLOW_CONFIG_DIR", "FELLOW_DATA_DIR"] {
        if let Some(folder) = env::var_os(name) {
            remote = remote.env(name, folder);
        }
    }
    for argument in &server.args {
        remote = remote.args([variables.expand(argument)?]);
    }
    if let Some(folder) = &server.cwd {
        let folder = variables.expand_path(folder)?;
        if !Path::is_dir(&folder) {
            return Err(format!("its `cwd`, {}, is not a folder", folder.display()));
        }
        remote = remote.current_dir(folder);
    }
    if let Some(file) = &server.env_file {
        let text =
            text_file::read(&variables.expand_path(file)?).map_err(|error| error.to_string())?;
        for Assignment { key, value, .. } in text.lines().filter_map(Assignment::parse) {
            remote = remote.env(key, value);
        }
    }
    for (name, value) in &server.env {
        remote = remote.env(name, variables.expand(value)?);
    }
    Ok(remote)
}
