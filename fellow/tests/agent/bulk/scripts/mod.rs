//! Scripts.

mod calls;
mod declarations;
mod job;
mod limits;
mod passes;
mod reruns;
mod values;

use fellow::{AgentBuilder, Scripts, testing::ScriptedClient};
use serde_json::json;

use crate::fixtures::*;

/// A model that runs these scripts, one after the other.
fn writing(scripts: &[&str]) -> ScriptedClient {
    let run = |client: ScriptedClient, code| client.call("run_script", json!({"code": code}));
    scripts.iter().fold(script(), run).text("Done.")
}

/// The clerk, with a model that runs these scripts.
fn scripter(scripts: &[&str], effects: &Effects) -> AgentBuilder {
    clerk(writing(scripts), effects).scripts(Scripts::new())
}

/// The results of a run that needs nobody.
async fn results_of(agent: AgentBuilder) -> Vec<String> {
    let outcome = agent.build().unwrap().run("Go.").await.unwrap();
    assert_eq!(outcome.text(), "Done.", "{:?}", outcome.pending());
    results(outcome.conversation())
}

async fn result_of(code: &str) -> String {
    results_of(scripter(&[code], &Effects::default()))
        .await
        .remove(0)
}
