//! The commands that the tests serve, and a client that sends bare requests.

use std::sync::{Arc, Mutex};

use fellow::{
    CommandOutput, Context, ContextBuilder, Image, Registry, State, command, commands,
    mcp::Server,
    policy::{Decision, Invocation, RequireUserConfirmation},
};
use serde_json::{Value, json};

use crate::Site;

/// What the commands have done.
#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<Vec<String>>>);

impl Ledger {
    fn note(&self, deed: impl Into<String>) {
        self.0.lock().unwrap().push(deed.into());
    }

    pub(crate) fn deeds(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn context(&self) -> ContextBuilder {
        Context::builder().state(self.clone())
    }

    pub(crate) fn server(&self) -> Server {
        Server::new(registry()).context(self.context())
    }
}

#[fellow::input]
struct Amount {
    /// How many cents
    cents: u32,
}

/// Adds the tax.
#[command(read_only)]
fn gross(args: Amount) -> String {
    (args.cents * 2).to_string()
}

/// Shows the logo.
#[command(idempotent)]
fn logo() -> CommandOutput {
    CommandOutput::new("The logo.").with_image(Image::new("image/png", [1, 2, 3]))
}

/// Fails.
#[command]
fn fail() -> Result<(), fellow::CommandError> {
    Err(fellow::CommandError::new("sold out").with_source("for the operator"))
}

/// Pays.
#[command]
fn pay(args: Amount, ledger: State<Ledger>) {
    ledger.note(format!("paid {}", args.cents));
}

/// Packs an order, and pays for it in two parts.
#[command]
fn order(ctx: &Context, ledger: State<Ledger>) -> String {
    ledger.note("packed");
    [1, 2]
        .map(|cents| {
            ctx.call_blocking("pay", json!({"cents": cents}))
                .to_string()
        })
        .join(" ")
}

/// Waits to be cancelled.
#[command]
async fn wait(ctx: &Context, ledger: State<Ledger>) {
    ledger.note("waiting");
    ctx.cancelled().await;
    ledger.note("cancelled");
}

pub(crate) fn registry() -> Registry {
    let mut registry = commands![gross, logo, fail, pay, order, wait];
    registry.policy_for("pay", RequireUserConfirmation::new("Pay?"));
    registry.policy(
        |call: &Invocation, _: &Context| match call.arguments()["cents"].as_u64() {
            Some(1000..) => Decision::deny("too much"),
            _ => Decision::Allow,
        },
    );
    registry
}

/// A call in the form of revision 2026-07-28, from a client with these capabilities.
pub(crate) fn request(url: &str, mut params: Value, can: Value) -> reqwest::RequestBuilder {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": can,
    });
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    client
        .post(url)
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", params["name"].as_str().unwrap())
        .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
}

/// The response to a call from a client that can show forms.
pub(crate) async fn send(site: &Site, params: Value) -> Value {
    response(request(&site.url, params, json!({"elicitation": {}}))).await
}

pub(crate) async fn response(request: reqwest::RequestBuilder) -> Value {
    let body = request.send().await.unwrap().text().await.unwrap();
    let event = body
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("data:"));
    serde_json::from_str(event.unwrap_or(&body)).unwrap_or_else(|_| panic!("{body}"))
}
