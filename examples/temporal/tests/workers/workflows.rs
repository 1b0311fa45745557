//! What Temporal itself holds of a conversation.

use fellow::ConversationStatus::Idle;

use crate::{
    scenarios::await_build,
    server::Script,
    stage::{Scheduler, Stage, until},
};

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/slow/temporal runs it"]
async fn a_wait_is_a_timer_and_holds_no_activity() {
    let stage = Stage::new(
        Scheduler::Temporal,
        [await_build(3600), Script::text("Done.")],
    )
    .await;
    let _worker = stage.worker();
    stage.run("say", &["Wait for the build."]).await;
    stage.until_waiting().await;
    let last_event = async || {
        let history = stage.temporal(&["show"]).await;
        history["events"].as_array().unwrap().last().unwrap()["eventType"].clone()
    };
    until("a timer", async || {
        last_event().await == "EVENT_TYPE_TIMER_STARTED"
    })
    .await;
    assert!(stage.temporal(&["describe"]).await["pendingActivities"].is_null());

    stage.run("signal", &["build", "green"]).await;
    stage.until_status(Idle).await;
    until("the end", async || {
        last_event().await == "EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED"
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Temporal; .ci/slow/temporal runs it"]
async fn a_workflow_with_many_turns_continues_as_new_and_keeps_its_deadline() {
    let stage = Stage::new(
        Scheduler::Temporal,
        [await_build(3600), Script::text("Done.")],
    )
    .await;
    let _worker = stage.worker();
    stage.run("say", &["Wait for the build."]).await;
    stage.until_waiting().await;
    let has_continued = async || {
        for _ in 0..3 {
            stage.run("signal", &["noise", "none"]).await;
        }
        let history = stage.temporal(&["show"]).await;
        history["events"][0]["workflowExecutionStartedEventAttributes"]["continuedExecutionRunId"]
            .is_string()
    };
    until("a new workflow", has_continued).await;
    let has_a_timer = async || {
        stage
            .temporal(&["show"])
            .await
            .to_string()
            .contains("EVENT_TYPE_TIMER_STARTED")
    };
    until("its timer", has_a_timer).await;
}
