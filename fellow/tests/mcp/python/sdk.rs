//! Runs programs on the official Python SDK.

use serde_json::Value;
use tokio::process::Command;

/// The SDK's ways to connect, with the revision that each arrives at.
pub(crate) const MODES: [(&str, &str); 2] = [("legacy", "2025-11-25"), ("auto", "2026-07-28")];

pub(crate) fn python() -> String {
    std::env::var("FELLOW_MCP_PYTHON").expect("FELLOW_MCP_PYTHON names a Python that has `mcp`")
}

/// What `client.py` saw as it carried out the plan.
pub(crate) async fn client(plan: Value) -> Value {
    let mut command = Command::new(python());
    command.args(["-c", include_str!("client.py"), &plan.to_string()]);
    let ran = command.env("NO_PROXY", "127.0.0.1").output().await.unwrap();
    assert!(
        ran.status.success(),
        "{}",
        String::from_utf8_lossy(&ran.stderr)
    );
    serde_json::from_slice(&ran.stdout).unwrap()
}

/// Each result's first text, and whether it is marked as an error.
pub(crate) fn results(seen: &Value) -> Vec<(&str, bool)> {
    let all = seen["results"].as_array().unwrap().iter();
    all.map(|one| {
        (
            one["content"][0]["text"].as_str().unwrap(),
            one["isError"] == true,
        )
    })
    .collect()
}
