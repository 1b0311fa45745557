//! The example's real binary, against real servers that `.ci/suites/temporal` starts.
#![cfg(unix)]

#[path = "../../src/glue.rs"]
mod glue;
#[path = "../../../../fellow/tests/support/server.rs"]
mod server;
mod stage;

use std::time::Duration;

use serde_json::json;
use server::{Ending, Script};
use stage::{Stage, until};
use temporalio_client::{Client, ClientOptions, WorkflowStartOptions};
use temporalio_common::RetryPolicy;
use tokio::process::Command;

fn note(text: impl ToString) -> Script {
    Script::call("note", json!({"text": text.to_string()}))
}

fn announce(text: &str) -> Script {
    Script::call("announce", json!({ "text": text }))
}

fn never_answers() -> Script {
    Script::ok("")
        .header("content-type", "text/event-stream")
        .ending(Ending::KeepAliveForever)
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/run runs it"]
async fn a_killed_worker_is_replaced_and_an_approval_outlasts_both() {
    let replies = [
        note("one"),
        never_answers(),
        note("two"),
        announce("v2"),
        Script::text("Done."),
    ];
    let stage = Stage::new(replies).await;
    let mut first = stage.worker();
    stage.run("start", &["Release it."]).await;
    stage.until_request(2).await;
    let mut second = stage.worker();
    first.kill().await.unwrap();

    let call = stage.until_waiting().await;
    let shown = stage.run("show", &[]).await;
    assert!(
        shown.contains(&format!("Waiting: {call} ")) && !shown.contains("[ERROR]"),
        "{shown}"
    );
    second.kill().await.unwrap();
    let _restarted = [stage.worker(), stage.worker()];
    assert_eq!(stage.file("announcements.txt"), None);
    stage.run("approve", &[&call]).await;

    assert_eq!(stage.run("wait", &[]).await, "finished\n");
    assert_eq!(
        stage.said().await,
        ["Release it.", "Noted.", "Noted.", "Announced.", "Done."]
    );
    assert_eq!(stage.file("notes.txt").unwrap(), "one\ntwo\n");
    assert_eq!(stage.file("announcements.txt").unwrap(), "v2\n");
    assert_eq!(stage.model.received().len(), 5);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/run runs it"]
async fn a_retried_activity_adds_its_prompt_once_and_the_next_run_adds_it_again() {
    let stage = Stage::new([never_answers(), Script::text("Hi."), Script::text("Yes?")]).await;
    let mut first = stage.worker();
    stage.run("start", &["Hello."]).await;
    stage.until_request(1).await;
    first.kill().await.unwrap();
    let _second = stage.worker();
    assert_eq!(stage.run("wait", &[]).await, "finished\n");
    assert_eq!(stage.said().await, ["Hello.", "Hi."]);

    stage.run("start", &["Hello."]).await;
    stage.run("wait", &[]).await;
    assert_eq!(stage.said().await, ["Hello.", "Hi.", "Hello.", "Yes?"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/run runs it"]
async fn a_retried_workflow_adds_its_prompt_once() {
    let stage = Stage::new([Script::new(401, ""), Script::text("Hi.")]).await;
    let _worker = stage.worker();
    let (connection, client) = ClientOptions::load_from_config(Default::default()).unwrap();
    let temporal = Client::connect(connection, client).await.unwrap();
    let task = glue::Task {
        prompt: Some("Hello.".into()),
        decisions: Vec::new(),
        max_steps: 10,
    };
    let options =
        WorkflowStartOptions::new(&stage.id, &stage.id).retry_policy(RetryPolicy::default());
    temporal
        .start_workflow(glue::AgentRun::run, task, options.build())
        .await
        .unwrap();

    assert_eq!(stage.run("wait", &[]).await, "finished\n");
    assert_eq!(stage.said().await, ["Hello.", "Hi."]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/run runs it"]
async fn the_first_decision_counts_even_if_no_worker_is_there() {
    let stage = Stage::new([announce("v2"), Script::text("I may not.")]).await;
    let mut first = stage.worker();
    stage.run("start", &["Release it."]).await;
    let call = stage.until_waiting().await;
    first.kill().await.unwrap();

    let mistyped = stage.try_run("approve", &["nope"]).await;
    assert!(String::from_utf8_lossy(&mistyped.stderr).contains(r#"no call "nope" waits"#));
    let of_another_question = json!({"approve": {"call": call, "revision": 7}}).to_string();
    stage
        .temporal(&[
            "signal",
            "--name",
            "decide",
            "--input",
            &of_another_question,
        ])
        .await;
    let denial = json!({"deny": {"call": call, "reason": "not on a Friday"}}).to_string();
    stage
        .temporal(&["signal", "--name", "decide", "--input", &denial])
        .await;
    stage.run("approve", &[&call]).await;

    let _second = stage.worker();
    assert_eq!(stage.run("wait", &[]).await, "finished\n");
    assert!(stage.model.last().last_text().contains("not on a Friday"));
    assert_eq!(stage.file("announcements.txt"), None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/run runs it"]
async fn a_long_run_continues_as_new_and_keeps_to_its_limit() {
    let notes = (1..50).map(|number| note(format!("{number} {}", "x".repeat(5000))));
    let stage = Stage::new(notes.chain([announce("v2")])).await;
    let _worker = stage.worker();
    stage.run("start", &["Count.", "50"]).await;
    stage.run("approve", &[&stage.until_waiting().await]).await;
    assert_eq!(stage.run("wait", &[]).await, "reached the step limit\n");
    assert_eq!(stage.model.received().len(), 50);
    assert_eq!(stage.file("notes.txt").unwrap().lines().count(), 49);
    assert_eq!(stage.file("announcements.txt").unwrap(), "v2\n");
    assert_eq!(
        stage
            .said()
            .await
            .iter()
            .filter(|text| *text == "Count.")
            .count(),
        1
    );

    let history = stage.temporal(&["show"]).await;
    let started = &history["events"][0]["workflowExecutionStartedEventAttributes"];
    let earlier = started["continuedExecutionRunId"]
        .as_str()
        .expect("it continued as new");
    let info = &stage.temporal(&["describe", "--run-id", earlier]).await["workflowExecutionInfo"];
    let bytes: usize = info["historySizeBytes"].as_str().unwrap().parse().unwrap();
    println!(
        "the first run's history: {} events, {bytes} bytes",
        info["historyLength"]
    );
    assert!(
        bytes < 100_000,
        "40 notes of 5,000 bytes are not in a history of {bytes}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/run runs it"]
async fn heartbeats_keep_a_slow_step_alive_until_its_workflow_is_cancelled() {
    let stage = Stage::new([never_answers(), Script::text("Back.")]).await;
    let _worker = stage.worker();
    stage.run("start", &["Think."]).await;
    stage.until_request(1).await;
    tokio::time::sleep(Duration::from_secs(15)).await;
    assert_eq!(
        stage.temporal(&["describe"]).await["pendingActivities"][0]["attempt"],
        1
    );

    stage.temporal(&["cancel"]).await;
    let status =
        async || stage.temporal(&["describe"]).await["workflowExecutionInfo"]["status"].take();
    until("the cancellation", async || {
        status().await == "WORKFLOW_EXECUTION_STATUS_CANCELED"
    })
    .await;
    // This finds the conversation busy until the cancelled step has let go.
    stage.run("start", &["Never mind."]).await;
    stage.run("wait", &[]).await;
    assert_eq!(stage.said().await, ["Think.", "Never mind.", "Back."]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/run runs it"]
async fn a_worker_that_is_interrupted_hands_its_step_on() {
    let stage = Stage::new([never_answers(), Script::text("Hi.")]).await;
    let mut first = stage.worker();
    stage.run("start", &["Hello."]).await;
    stage.until_request(1).await;
    let interrupt = format!("kill -s INT {}", first.id().unwrap());
    assert!(
        Command::new("sh")
            .args(["-c", &interrupt])
            .status()
            .await
            .unwrap()
            .success()
    );
    assert!(first.wait().await.unwrap().success());

    let _second = stage.worker();
    assert_eq!(stage.run("wait", &[]).await, "finished\n");
    assert_eq!(stage.said().await, ["Hello.", "Hi."]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/run runs it"]
async fn an_error_that_no_retry_mends_fails_the_workflow_and_loses_nothing() {
    let refusal = Script::new(401, json!({"error": {"message": "the key is wrong"}}));
    let stage = Stage::new([note("one"), refusal, Script::text("Done.")]).await;
    let _worker = stage.worker();
    stage.run("start", &["Go."]).await;
    let failed = String::from_utf8(stage.try_run("wait", &[]).await.stderr).unwrap();
    assert!(failed.contains("the key is wrong"), "{failed}");

    let resume = ["--type", "AgentRun", "--input", r#"{"max_steps": 10}"#];
    stage
        .temporal(&[&["start", "--task-queue", &stage.id], &resume[..]].concat())
        .await;
    assert_eq!(stage.run("wait", &[]).await, "finished\n");
    assert_eq!(stage.said().await, ["Go.", "Noted.", "Done."]);
}
