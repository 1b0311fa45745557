//! MCP in both directions: against scripted peers, and against the official Python SDK.

mod approvals;
#[cfg(feature = "mcp-oauth")]
mod authority;
#[cfg(target_os = "linux")]
mod child;
mod client;
#[cfg(all(unix, feature = "mcp-oauth"))]
mod conformance;
mod mock;
mod notices;
#[cfg(feature = "mcp-oauth")]
mod oauth;
mod output_schemas;
mod python;
mod results;
mod server;
mod shop;

use std::time::Duration;

use fellow::{CommandOutput, Context, Registry};

const PATIENCE: Duration = Duration::from_secs(60);

async fn eventually(what: &str, condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting)
        .await
        .unwrap_or_else(|_| panic!("never true: {what}"));
}

async fn call(tools: &Registry, name: &str, arguments: impl std::fmt::Display) -> CommandOutput {
    let calling = tools.call(name, arguments, &Context::default());
    tokio::time::timeout(PATIENCE, calling)
        .await
        .expect("the call hangs")
}

fn names(tools: &Registry) -> Vec<&str> {
    tools.iter().map(fellow::Command::name).collect()
}

/// An app on loopback, for as long as this lives.
struct Site {
    url: String,
    task: tokio::task::JoinHandle<std::io::Result<()>>,
}

impl Site {
    async fn start(app: axum::Router) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        Self {
            url,
            task: tokio::spawn(axum::serve(listener, app).into_future()),
        }
    }

    async fn of(server: fellow::mcp::Server) -> Self {
        Self::start(axum::Router::new().route_service("/mcp", server.http().unwrap())).await
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.task.abort();
    }
}
