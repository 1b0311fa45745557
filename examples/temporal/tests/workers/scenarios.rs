//! What must hold whoever schedules the runs.

use std::time::Duration;

use fellow::ConversationStatus::{Halted, Idle};
use serde_json::json;
use tokio::process::Command;

use crate::{
    server::{Ending, Script},
    stage::{Scheduler, Stage, until},
};

fn note(text: &str) -> Script {
    Script::call("note", json!({ "text": text }))
}

fn announce(text: &str) -> Script {
    Script::call("announce", json!({ "text": text }))
}

pub fn await_build(seconds: u64) -> Script {
    Script::call("await_build", json!({ "seconds": seconds }))
}

fn never_answers() -> Script {
    Script::ok("")
        .header("content-type", "text/event-stream")
        .ending(Ending::KeepAliveForever)
}

pub async fn a_killed_worker_is_replaced_and_an_approval_outlasts_both(scheduler: Scheduler) {
    let replies = [
        note("one"),
        never_answers(),
        note("two"),
        announce("v2"),
        Script::text("Done."),
    ];
    let stage = Stage::new(scheduler, replies).await;
    let mut first = stage.worker();
    stage.run("say", &["Release it."]).await;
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

    stage.until_status(Idle).await;
    assert_eq!(
        stage.said().await,
        ["Release it.", "Noted.", "Noted.", "Announced.", "Done."]
    );
    assert_eq!(stage.file("notes.txt").unwrap(), "one\ntwo\n");
    assert_eq!(stage.file("announcements.txt").unwrap(), "v2\n");
    assert_eq!(stage.model.received().len(), 5);
}

pub async fn the_first_decision_counts_even_if_no_worker_is_there(scheduler: Scheduler) {
    let stage = Stage::new(scheduler, [announce("v2"), Script::text("I may not.")]).await;
    let mut first = stage.worker();
    stage.run("say", &["Release it."]).await;
    let call = stage.until_waiting().await;
    first.kill().await.unwrap();

    stage.run("deny", &[&call, "not on a Friday"]).await;
    let late = stage.try_run("approve", &[&call]).await;
    assert!(
        String::from_utf8_lossy(&late.stderr).contains("is pending"),
        "{late:?}"
    );
    let _second = stage.worker();
    stage.until_status(Idle).await;
    assert!(stage.model.last().last_text().contains("not on a Friday"));
    assert_eq!(stage.file("announcements.txt"), None);
}

pub async fn a_wait_ends_by_its_signal_or_its_deadline_while_the_chat_goes_on(
    scheduler: Scheduler,
) {
    let replies = [
        await_build(3600),
        Script::text("Not yet."),
        await_build(2),
        Script::text("Done."),
    ];
    let stage = Stage::new(scheduler, replies).await;
    let _worker = stage.worker();
    stage.run("say", &["Wait for the build."]).await;
    stage.until_waiting().await;
    stage.run("say", &["Is it there?"]).await;
    until("the answer", async || {
        stage.said().await.contains(&"Not yet.".to_owned())
    })
    .await;
    stage.run("signal", &["build", "green"]).await;

    stage.until_status(Idle).await;
    assert_eq!(
        stage.file("notes.txt").unwrap(),
        "The build gave \"green\".\nThe build is late.\n"
    );
}

pub async fn a_cancellation_reaches_a_slow_run_and_a_message_starts_the_next(scheduler: Scheduler) {
    let stage = Stage::new(scheduler, [never_answers(), Script::text("Back.")]).await;
    let _workers = [stage.worker(), stage.worker()];
    stage.run("say", &["Think."]).await;
    stage.until_request(1).await;
    // Longer than a lease lasts, or an activity without heartbeats.
    tokio::time::sleep(Duration::from_secs(15)).await;
    assert_eq!(stage.model.received().len(), 1);

    stage.run("cancel", &[]).await;
    stage.until_status(Halted).await;
    stage.run("say", &["Never mind."]).await;
    stage.until_status(Idle).await;
    assert_eq!(stage.said().await, ["Think.", "Never mind.", "Back."]);
}

pub async fn a_worker_that_is_interrupted_hands_its_run_on(scheduler: Scheduler) {
    let stage = Stage::new(scheduler, [never_answers(), Script::text("Hi.")]).await;
    let mut first = stage.worker();
    stage.run("say", &["Hello."]).await;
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
    stage.until_status(Idle).await;
    assert_eq!(stage.said().await, ["Hello.", "Hi."]);
}

pub async fn an_error_that_may_pass_is_tried_again_and_one_that_will_not_halts(
    scheduler: Scheduler,
) {
    // There are more of these than one run tries.
    let busy = || Script::new(503, "").header("retry-after", "0");
    let wrong_key = Script::new(401, json!({"error": {"message": "the key is wrong"}}));
    let replies = (0..8)
        .map(|_| busy())
        .chain([note("one"), wrong_key, Script::text("Done.")]);
    let stage = Stage::new(scheduler, replies).await;
    let _worker = stage.worker();
    stage.run("say", &["Go."]).await;
    stage.until_status(Halted).await;
    assert_eq!(stage.model.received().len(), 10);

    stage.run("say", &["Go on."]).await;
    stage.until_status(Idle).await;
    assert_eq!(stage.said().await, ["Go.", "Noted.", "Go on.", "Done."]);
}
