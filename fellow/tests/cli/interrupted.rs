//! What the model may do, unasked, after a call was cut short.

use std::fs::File;

use serde_json::json;

use crate::{
    project::{Project, interrupt, until, until_asked},
    server::Script,
};

const TASK: [&str; 5] = ["--task", "Go.", "--task_id", "one", "--yes"];

fn deploy(seconds: u32) -> Script {
    Script::call(
        "run_command",
        json!({"program": "sh", "args": ["deploy.sh"], "timeout_seconds": seconds}),
    )
}

fn slow_deploy() -> Project {
    let project = Project::new();
    project.write(
        "deploy.sh",
        "test -e deployed && slow=0; echo x >> deployed; exec sleep ${slow:-600}",
    );
    project
}

#[tokio::test]
async fn a_program_that_timed_out_can_be_run_again() {
    let mut project = slow_deploy();
    let model = project
        .model([deploy(3), deploy(60), Script::text("Done.")])
        .await;
    project.fellow(&TASK).await.exits(0);
    assert!(
        model.received()[1]
            .last_text()
            .contains("may have taken effect")
    );
    assert_eq!(project.read("deployed"), "x\nx\n");
}

#[tokio::test]
async fn after_a_crash_a_reworded_program_waits_for_a_person_unless_it_is_repeatable() {
    for (commands, code, runs) in [
        (r#"["run_command"]"#, 3, "x\n"),
        (r#"{"run_command": {"repeatable": true}}"#, 0, "x\nx\n"),
    ] {
        let mut project = slow_deploy();
        let _model = project
            .model([deploy(500), deploy(60), Script::text("Done.")])
            .await;
        let mut running = project.start(&[&TASK[..], &["--commands", commands]].concat());
        drop(running.stdin.take());
        until(|| project.has("deployed"), || "it did not start".to_owned()).await;
        running.kill().await.unwrap();
        project.fellow(&["--continue", "--yes"]).await.exits(code);
        assert_eq!(project.read("deployed"), runs);
    }
}

#[tokio::test]
async fn a_run_that_was_stopped_is_listed_and_goes_on() {
    let mut project = slow_deploy();
    let _model = project.model([deploy(500), Script::text("Done.")]).await;
    let mut running = project.start(&TASK);
    drop(running.stdin.take());
    until(|| project.has("deployed"), || "it did not start".to_owned()).await;
    interrupt(running).await.exits(130);
    let listed = project.fellow(&["runs", "--json"]).await.json_lines();
    assert_eq!(
        json!([listed[0]["state"], listed[0]["in_doubt"]]),
        json!(["cancelled", ["run_command"]])
    );
    project
        .fellow(&["runs"])
        .await
        .prints("may have taken effect: run_command");
    project
        .fellow(&["--continue"])
        .await
        .exits(0)
        .prints("Done.");
    assert_eq!(project.read("deployed"), "x\n");
}

#[tokio::test]
async fn an_interrupted_edit_holds_up_only_its_own_file() {
    let mut project = Project::new();
    project.write("locked/a", "1");
    project.write("b", "1");
    let replace = |path, new| {
        Script::call(
            "replace_in_file",
            json!({"filepath": path, "old_text": "1", "new_text": new}),
        )
    };
    let replies = [
        replace("locked/a", "2"),
        replace("b", "2"),
        replace("locked/a", "3"),
    ];
    let model = project.model(replies).await;
    // An edit waits for this lock, after its start has been recorded.
    let folder = File::open(project.root.join("locked")).unwrap();
    folder.lock().unwrap();
    let mut running = project.start(&TASK);
    drop(running.stdin.take());
    until_asked(&model, 1).await;
    let has_started =
        |file: &_| std::fs::read_to_string(file).is_ok_and(|text| text.contains("call_started"));
    until(
        || project.files().iter().any(has_started),
        || "it did not start".to_owned(),
    )
    .await;
    running.kill().await.unwrap();
    folder.unlock().unwrap();
    project.fellow(&["--continue", "--yes"]).await.exits(3);
    assert_eq!([project.read("locked/a"), project.read("b")], ["1", "2"]);
}
