//! Calls that a policy asks about, where there is no terminal.

use serde_json::json;

use crate::{
    project::Project,
    server::{Script, Server},
};

const TASK: [&str; 4] = ["--task", "Tidy up.", "--task_id", "one"];

async fn about_to_delete() -> (Project, Server) {
    let mut project = Project::new();
    project.write("a.txt", "");
    let replies = [
        Script::call("delete_file", json!({"filepath": "a.txt"})),
        Script::text("Done."),
    ];
    let model = project.model(replies).await;
    (project, model)
}

#[cfg(unix)]
#[tokio::test]
async fn with_no_terminal_the_run_waits_and_prints_a_command_that_works() {
    let (project, model) = about_to_delete().await;
    let commands = r#"{"delete_file": {"policies": [{"name": "require_user_confirmation", "config": {"message": "It's {command_name}?"}}]}}"#;
    let ran = project
        .fellow(&[&TASK[..], &["--commands", commands]].concat())
        .await
        .exits(3);
    let ran = ran.prints("delete_file {\"filepath\":\"a.txt\"}\nIt's delete_file?");
    assert!(project.has("a.txt"));

    let printed = ran
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("  To approve: fellow"))
        .unwrap();
    let shell = project
        .program("sh")
        .args(["-c", &format!("\"$0\" {printed}")])
        .arg(&project.binary)
        .spawn();
    crate::project::finish(shell.unwrap())
        .await
        .exits(0)
        .prints("Done.");
    assert!(!project.has("a.txt"));
    assert_eq!(
        model.last().body["tools"],
        model.received()[0].body["tools"]
    );
}

#[tokio::test]
async fn a_denial_goes_to_the_model() {
    let (project, model) = about_to_delete().await;
    let ran = project
        .fellow(&[&TASK[..], &["--json"]].concat())
        .await
        .exits(3)
        .warns("--deny call_0");
    assert_eq!(
        ran.json_lines().last().unwrap()["outcome"]["pending"][0]["id"],
        "call_0"
    );
    project
        .fellow(&["--task_id", "one", "--approve", "other"])
        .await
        .fails("is pending");
    project
        .fellow(&["--task_id", "one", "--deny", "call_0"])
        .await
        .exits(0);
    assert!(project.has("a.txt"));
    assert_eq!(
        model.last().last_text(),
        "[ERROR] denied: the user declined"
    );
}

#[tokio::test]
async fn yes_approves_in_a_run_and_in_a_call() {
    let (project, _model) = about_to_delete().await;
    project.fellow(&TASK).await.exits(3);
    project
        .fellow(&["--task_id", "one", "--yes"])
        .await
        .exits(0);
    assert!(!project.has("a.txt"));

    project.write("a.txt", "");
    project
        .fellow(&["call", "delete_file", r#"{"filepath": "a.txt"}"#])
        .await
        .fails("pass --yes");
    assert!(project.has("a.txt"));
    project
        .fellow(&["call", "delete_file", r#"{"filepath": "a.txt"}"#, "--yes"])
        .await
        .exits(0);
    assert!(!project.has("a.txt"));
}
