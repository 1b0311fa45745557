//! The host that the suite starts for each of its scenarios.

use std::env;

use fellow::{
    Error, ErrorKind, Registry,
    mcp::{MemoryTokenStore, OAuth, Remote},
};
use serde_json::{Value, json};

use crate::{authority::consent, call};

const MAX_SIGN_INS: usize = 3;

#[tokio::test]
#[ignore = "is started by the conformance suite"]
async fn play_a_scenario() -> Result<(), Error> {
    let context = env::var("MCP_CONFORMANCE_CONTEXT");
    let context = context.map_or(Value::Null, |json| json.parse().unwrap());
    let mut oauth = OAuth::new(MemoryTokenStore::new())
        .client_metadata_url("https://conformance-test.local/client-metadata.json");
    if let Some(id) = context["client_id"].as_str() {
        oauth = oauth.client_id(id);
    }
    if let Some(secret) = context["client_secret"].as_str() {
        oauth = oauth.client_secret(secret);
    }
    let revision = env::var("MCP_CONFORMANCE_PROTOCOL_VERSION").unwrap();
    let remote = Remote::http(env::args().next_back().unwrap())
        .handshake(revision.as_str() < "2026-07-28")
        .oauth(oauth);

    for _ in 0..MAX_SIGN_INS {
        match use_tools(&remote, &context).await {
            Err(error) if error.kind() == ErrorKind::Authentication => {}
            done => return done,
        }
        let sign_in = remote.sign_in("http://127.0.0.1/back").await?;
        sign_in.finish(&consent(sign_in.url()).await).await?;
    }
    use_tools(&remote, &context).await
}

async fn use_tools(remote: &Remote, context: &Value) -> Result<(), Error> {
    let tools = match remote.clone().connect(&Registry::new()).await {
        // The scenarios about the first request have such a server.
        Err(error) if error.message().ends_with("offers no tools") => return Ok(()),
        connected => connected?,
    };
    for (name, arguments) in calls(&tools, context) {
        let output = call(&tools, &name, arguments).await;
        println!("{name}: {output}");
        if output.text().ends_with("needs a valid token") {
            return Err(Error::new(ErrorKind::Authentication, output.text()));
        }
    }
    Ok(())
}

/// The calls that the scenario asks for, or else one of each tool.
fn calls(tools: &Registry, context: &Value) -> Vec<(String, Value)> {
    if let Some(calls) = context["toolCalls"].as_array() {
        let name = |call: &Value| call["name"].as_str().unwrap().to_owned();
        let calls = calls.iter();
        return calls.map(|c| (name(c), c["arguments"].clone())).collect();
    }
    let call = |tool: &fellow::Command| {
        let arguments = match tool.name() {
            "add_numbers" => json!({"a": 2, "b": 3}),
            "valid_tool" => json!({"region": "north"}),
            _ => json!({}),
        };
        (tool.name().to_owned(), arguments)
    };
    tools.iter().map(call).collect()
}
