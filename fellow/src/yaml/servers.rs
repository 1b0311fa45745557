//! Connects to the MCP servers that a config names.

use std::path::Path;

use super::{assignment::Assignment, catalog::Catalog, variables::Variables};
use crate::{
    config::{Config, McpServer, Transport},
    error::{Error, cause_chain},
    mcp::Remote,
    text_file,
};

const ONE_KIND: &str = "a server has either `command`, with `args`, `env` and `cwd`, or `url`, with \
                        `headers`; and its `type` must agree";

impl Catalog {
    /// Connects to the config's `mcp_servers`, and adds their tools. It starts the programs that
    /// the config names, so the config must be one that you trust.
    pub async fn connect(mut self, config: &Config) -> Result<Self, Error> {
        for (name, server) in &config.mcp_servers {
            let mistake = |problem: String| config.origin.mistake(&["mcp_servers", name], problem);
            let remote = remote(server, &self.variables).map_err(mistake)?;
            let tools = remote
                .prefix(name)
                .trusted(server.trusted)
                .connect(&self.commands)
                .await;
            let tools = tools.map_err(|error| {
                Error::new(error.kind(), mistake(cause_chain(&error)).message())
            })?;
            let names = tools.iter().map(|tool| tool.name().into()).collect();
            self.servers.insert(name.clone(), names);
            self.commands.merge(tools);
        }
        Ok(self)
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
