//! Connects to the MCP servers that a config names.

use super::{Catalog, variables::Variables};
use crate::{
    config::{Config, McpServer},
    error::{Error, cause_chain},
    mcp::Remote,
};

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
            self.servers.insert(
                name.clone(),
                tools.iter().map(|tool| tool.name().into()).collect(),
            );
            self.commands.merge(tools);
        }
        Ok(self)
    }
}

fn remote(server: &McpServer, variables: &Variables) -> Result<Remote, String> {
    let McpServer {
        command,
        args,
        env,
        url,
        headers,
        ..
    } = server;
    match (command, url) {
        (Some(command), None) if headers.is_empty() => {
            let args: Vec<_> = args
                .iter()
                .map(|arg| variables.expand(arg))
                .collect::<Result<_, _>>()?;
            env.iter().try_fold(
                Remote::stdio(variables.expand(command)?).args(args),
                |remote, (name, value)| Ok(remote.env(name, variables.expand(value)?)),
            )
        }
        (None, Some(url)) if args.is_empty() && env.is_empty() => headers.iter().try_fold(
            Remote::http(variables.expand(url)?),
            |remote, (name, value)| Ok(remote.header(name, variables.expand(value)?)),
        ),
        _ => Err(
            "a server has either `command`, with `args` and `env`, or `url`, with `headers`".into(),
        ),
    }
}
