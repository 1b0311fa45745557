//! The official conformance suite, which `.ci/slow/conformance` installs.
//!
//! The YAML files here list the checks of features that Fellow does not have. The suite fails if any
//! other check fails, or if one of those passes.

mod client;
mod server;

use tokio::process::Command;

use crate::Site;

const REVISIONS: [&str; 2] = ["2025-11-25", "2026-07-28"];

/// Runs what each revision requires, and then these scenarios, which no revision scores.
async fn run_suite(arguments: &[&str], unscored: &[(&str, &str)]) {
    let suite = std::env::var("FELLOW_MCP_CONFORMANCE").expect("run .ci/slow/conformance");
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/conformance");
    let mut failed = Vec::new();
    let mut run = async |selection: [&str; 4]| {
        let mut command = Command::new(&suite);
        let status = command.args(arguments).args(selection).status().await;
        if !status.unwrap().success() {
            failed.push(selection[1].to_owned());
        }
    };
    for revision in REVISIONS {
        let others = format!("{folder}/{revision}.yaml");
        run(["--requirements", revision, "--expected-failures", &others]).await;
    }
    for (scenario, revision) in unscored {
        run(["--scenario", scenario, "--spec-version", revision]).await;
    }
    assert!(failed.is_empty(), "{failed:?}");
}

#[tokio::test]
#[ignore = "needs the conformance suite"]
async fn the_server_conforms() {
    let site = Site::of(server::server()).await;
    let unscored = [
        ("server-session-lifecycle", "2025-11-25"),
        ("server-sse-polling", "2025-11-25"),
        ("http-header-validation", "2026-07-28"),
    ];
    run_suite(&["server", "--url", &site.url], &unscored).await;
}

#[tokio::test]
#[ignore = "needs the conformance suite"]
async fn the_client_conforms() {
    let this = std::env::current_exe().unwrap();
    // The suite appends its server's URL, which the test harness takes as a filter that matches nothing.
    let command = format!(
        "{} --ignored --nocapture --exact conformance::client::play_a_scenario",
        this.display()
    );
    let unscored = [
        ("auth/2025-03-26-oauth-metadata-backcompat", "2025-03-26"),
        ("auth/2025-03-26-oauth-endpoint-fallback", "2025-03-26"),
    ];
    run_suite(&["client", "--command", &command], &unscored).await;
}
