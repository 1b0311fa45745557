//! `fellow chat`, on a real terminal.

use serde_json::json;

use crate::{
    project::{Project, prompts, signal, silence, until_asked},
    pty::{CTRL_C, CTRL_D, LEFT, Pty, UP},
    server::Script,
};

const PROMPT: &str = "you> ";

#[tokio::test]
async fn lines_are_edited_remembered_and_sent_as_one_conversation() {
    let mut project = Project::new();
    project.set("A_TOKEN", "never-stored");
    let model = project.model([Script::text("Noted.")]).await;
    let mut pty = Pty::start(&project, &["chat"]);
    pty.shows(PROMPT)
        .await
        .types("dropped")
        .shows("dropped")
        .await
        .types(CTRL_C);
    pty.shows(PROMPT)
        .await
        .types(&format!("never-stored helo{LEFT}l\r"))
        .shows("Noted.")
        .await;
    pty.shows(PROMPT)
        .await
        .types("second\r")
        .shows("Noted.")
        .await;
    pty.shows(PROMPT)
        .await
        .types(CTRL_D)
        .shows("To go on: fellow --task_id")
        .await
        .exits(0)
        .await;
    assert_eq!(prompts(&model.last().body), ["[hidden] hello", "second"]);
    assert_eq!(
        model.last().body["messages"][0],
        model.received()[0].body["messages"][0]
    );

    let mut pty = Pty::start(&project, &["chat", "--continue"]);
    pty.shows(PROMPT)
        .await
        .types(&format!("{UP}{UP}\r"))
        .shows("Noted.")
        .await;
    pty.shows(PROMPT).await.types("/exit\r").exits(0).await;
    assert_eq!(
        prompts(&model.last().body),
        ["[hidden] hello", "second", "[hidden] hello"]
    );
    project.assert_nowhere("never-stored");
}

#[tokio::test]
async fn ctrl_c_stops_the_run_and_not_the_chat() {
    let mut project = Project::new();
    project.write("a", "");
    let slow = json!({"program": "sh", "args": ["-c", "echo started; exec sleep 600"]});
    let replies = [
        silence(),
        Script::call("delete_file", json!({"filepath": "a"})),
        Script::call("run_command", slow),
        Script::new(401, json!({"error": {"message": "no entry"}})),
        Script::text("Still here."),
    ];
    let model = project.model(replies).await;
    let mut pty = Pty::start(&project, &["chat", "--task", "first"]);
    until_asked(&model, 1).await;
    pty.types(CTRL_C).shows(PROMPT).await.types("\r");
    pty.shows("why not]").await.types(CTRL_C);
    // The question that was abandoned must not take this line.
    pty.shows(PROMPT).await.types("yes\r").answers("y").await;
    pty.shows("  started").await.types(CTRL_C);
    pty.shows(PROMPT)
        .await
        .types("third\r")
        .shows("no entry")
        .await;
    pty.shows(PROMPT)
        .await
        .types("\r")
        .shows("Still here.")
        .await
        .shows(PROMPT)
        .await;
    assert!(project.has("a"));
    assert_eq!(prompts(&model.last().body), ["first", "yes", "third"]);
    signal(&pty.child, "TERM").await;
    pty.exits(130).await;
}

#[tokio::test]
async fn the_config_can_be_edited_between_turns_without_losing_trust() {
    let mut project = Project::new();
    let _model = project.model([Script::text("Noted.")]).await;
    project.fellow(&["init"]).await.exits(0);
    let mut pty = Pty::start(&project, &["chat", "--task", "first"]);
    pty.shows("Noted.").await.shows(PROMPT).await;
    project.write("fellow.yml", "commands: [view_file]");
    pty.types(CTRL_D).exits(0).await;
    project.fellow(&["commands"]).await.exits(0);
}

#[tokio::test]
async fn lines_can_come_from_a_pipe() {
    let mut project = Project::new();
    let model = project.model([Script::text("Noted.")]).await;
    project
        .piping("one\r\n\ntwo\n", &["chat", "--json"])
        .await
        .exits(0)
        .json_lines();
    assert_eq!(prompts(&model.last().body), ["one", "two"]);
}

#[tokio::test]
async fn help_cost_and_clear_are_for_the_chat_and_not_for_the_model() {
    let mut project = Project::new();
    project.write(
        "prices.yml",
        "{ai_client: {config: {model: own}}, prices: {own: {input: 0, output: 200000}}}",
    );
    let model = project.model([Script::text("Noted.")]).await;
    let mut pty = Pty::start(
        &project,
        &["chat", "--config", "prices.yml", "--task_id", "first"],
    );
    for (line, answer) in [
        ("/help", "/clear"),
        ("/modle big", "no such command"),
        ("one", "Noted."),
        ("/tmp is full", "Noted."),
        ("/cost", "Tokens: 20 in (0 cached), 10 out. Cost: $2.0000."),
        ("/clear", "--task_id first chat"),
        ("/cost", "Tokens: 0 in"),
        ("two", "Noted."),
    ] {
        pty.shows(PROMPT)
            .await
            .types(&format!("{line}\r"))
            .shows(answer)
            .await;
    }
    pty.shows(PROMPT).await.types(CTRL_D).exits(0).await;
    assert_eq!(prompts(&model.received()[1].body), ["one", "/tmp is full"]);
    assert_eq!(prompts(&model.received()[2].body), ["two"]);
    assert_eq!(
        project.fellow(&["runs", "--json"]).await.json_lines().len(),
        2
    );
}
