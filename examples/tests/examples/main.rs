//! The example programs, as real processes, against a model on loopback.

mod basics;
#[cfg(all(unix, feature = "postgres", feature = "sqlite"))]
mod billing;
#[cfg(feature = "scripts")]
mod bulk;
#[cfg(feature = "yaml")]
mod cli;
mod coding_agent;
#[cfg(feature = "sqlite")]
mod expenses;
#[cfg(feature = "mcp")]
mod mcp;
#[path = "../../../fellow/tests/support/server.rs"]
mod server;
mod timeline;
mod use_chat;
mod web_host;

use tokio::process::Command;

/// The example at this path, set to use the server as its model.
fn example(path: &str, model: &server::Server) -> Command {
    let mut command = Command::new(path);
    command
        .env("OPENAI_BASE_URL", format!("{}/v1", model.url))
        .env_remove("OPENAI_API_KEY");
    command.kill_on_drop(true);
    command
}
