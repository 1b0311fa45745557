//! Runs that end before their task is done.

use serde_json::json;

use crate::{project::Project, server::Script};

#[tokio::test]
async fn a_model_that_never_says_end_leaves_the_run_unfinished() {
    let mut project = Project::new();
    let _model = project.model([Script::text("I am stuck.")]).await;
    let config = "introduction_prompt: Say END when done.";
    let ran = project.with(config, &["--task", "Go."]).await.exits(4);
    ran.prints("Stopped: unfinished").prints("To go on");
    project.fellow(&["runs"]).await.prints("unfinished");
    let ran = project.fellow(&["--continue", "--json"]).await.exits(4);
    assert_eq!(
        ran.json_lines().last().unwrap()["outcome"]["stop"],
        "unfinished"
    );
    let _model = project.model([Script::text("END")]).await;
    project.fellow(&["--continue"]).await.exits(0);
}

#[tokio::test]
async fn max_cost_holds_for_the_whole_run_until_it_is_raised() {
    let mut project = Project::new();
    let list = |depth| Script::call("list_files", json!({"max_depth": depth}));
    let model = project
        .model([list(1), list(2), list(3), Script::text("Done.")])
        .await;
    // Each reply has five tokens of output, and so costs a dollar.
    let config = "ai_client: {config: {model: own}}\nmax_cost: 1.5\n\
                  prices: {own: {input: 0, output: 200000, cache_read: 0, cache_write: 0}}";
    let ran = project.with(config, &["--task", "Go."]).await.exits(4);
    ran.prints("Cost: $2.0000").prints("--max_cost");
    project.fellow(&["--continue"]).await.exits(4);
    assert_eq!(model.received().len(), 2);
    project
        .fellow(&["--continue", "--max-cost", "$3"])
        .await
        .exits(4);
    project.fellow(&["--continue"]).await.exits(4);
    assert_eq!(model.received().len(), 3);
    project
        .fellow(&["--continue", "--max_cost", "9"])
        .await
        .exits(0);
}

#[tokio::test]
async fn a_max_cost_that_cannot_be_honoured_is_an_error() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    let unpriced = ["--task", "Go.", "--model", "unheard-of", "--max_cost", "1"];
    project
        .fellow(&unpriced)
        .await
        .fails("`prices` in the config");
    project
        .fellow(&["--task", "Go.", "--max_cost", "NaN"])
        .await
        .exits(2);
    project
        .with("max_cost: -1", &["--task", "Go."])
        .await
        .fails("line 1, at `max_cost`");
    project
        .with("max_cost: $5", &["--task", "Go."])
        .await
        .fails("without quotes or a unit");
    assert!(model.received().is_empty());
}
