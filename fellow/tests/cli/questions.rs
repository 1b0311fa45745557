//! Questions on a real terminal.

use serde_json::json;

use crate::{
    project::{Project, until_asked},
    pty::{CTRL_C, Pty},
    server::Script,
};

fn delete(file: &str) -> Script {
    Script::call("delete_file", json!({"filepath": file}))
}

fn run(program: &str, args: &[&str]) -> Script {
    Script::call("run_command", json!({"program": program, "args": args}))
}

#[tokio::test]
async fn approvals_are_asked_and_colour_obeys_no_color() {
    let mut project = Project::new();
    project.write("a", "");
    let model = project.model([delete("a"), Script::text("Done.")]).await;
    let mut pty = Pty::start(&project, &["--task", "Tidy."]);
    pty.answers("it is mine").await.exits(0).await;
    assert!(pty.screen().contains("\u{1b}["));
    assert_eq!(
        model.last().last_text(),
        "[ERROR] denied: the user declined: it is mine"
    );
    Pty::start(&project, &["--task", "Tidy."])
        .answers("")
        .await
        .exits(0)
        .await;
    assert!(project.has("a"));

    project.set("NO_COLOR", 1);
    let mut pty = Pty::start(&project, &["--task", "Tidy."]);
    pty.answers("Y").await.exits(0).await;
    assert!(!project.has("a") && !pty.screen().contains('\u{1b}'));
}

#[tokio::test]
async fn only_what_is_typed_after_a_question_answers_it() {
    let mut project = Project::new();
    project.write("a", "");
    project.write("b", "");
    let wait = run(
        "sh",
        &[
            "-c",
            "echo waiting; until [ -e typed ]; do sleep 0.05; done",
        ],
    );
    let _model = project
        .model([wait, delete("a"), delete("b"), Script::text("Done.")])
        .await;
    let mut pty = Pty::start(&project, &["--task", "Tidy."]);
    pty.answers("y").await.shows("  waiting").await;
    pty.types("y\ny\nearly").shows("early").await;
    project.write("typed", "");
    pty.answers("n\ny").await.answers("").await.exits(0).await;
    assert!(project.has("a") && project.has("b"));
}

#[tokio::test]
async fn an_edit_shows_its_diff_and_a_program_its_command_line() {
    let mut project = Project::new();
    project.set("NO_COLOR", 1);
    project.write("sub/a", "one\ntwo\n");
    project.write(
        "ask.yml",
        "commands: {run_command: , replace_in_file: {policies: [require_user_confirmation]}}",
    );
    let edit = Script::call(
        "replace_in_file",
        json!({"filepath": "sub/a", "old_text": "two", "new_text": "2"}),
    );
    let line = Script::call(
        "run_command",
        json!({"program": "echo", "args": ["a b", "c"], "directory": "sub"}),
    );
    let _model = project.model([edit, line, Script::text("Done.")]).await;
    let mut pty = Pty::start(&project, &["--task", "Go.", "--config", "ask.yml"]);
    pty.shows("+++ sub/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n")
        .await
        .answers("y")
        .await;
    pty.shows("$ cd sub && echo 'a b' c\n")
        .await
        .answers("y")
        .await
        .exits(0)
        .await;
    assert_eq!(project.read("sub/a"), "one\n2\n");
}

#[tokio::test]
async fn neither_yes_nor_always_repeats_a_call_whose_outcome_is_unknown() {
    let mut project = Project::new();
    let pay = || {
        run(
            "sh",
            &["-c", "echo x >> paid; echo started; exec sleep 600"],
        )
    };
    let _model = project.model([pay(), pay(), Script::text("Done.")]).await;
    let mut pty = Pty::start(&project, &["--task", "Pay.", "--task_id", "one", "--yes"]);
    pty.shows("  started").await;
    pty.child.kill().await.unwrap();
    project
        .fellow(&["--continue", "--yes"])
        .await
        .exits(3)
        .prints("To approve");

    let mut pty = Pty::start(&project, &["--continue", "--yes"]);
    pty.shows("[y/N, or say")
        .await
        .answers("a")
        .await
        .exits(0)
        .await;
    assert_eq!(project.read("paid"), "x\n");
}

#[tokio::test]
async fn ctrl_c_at_a_question_stops_the_run_and_decides_nothing() {
    let mut project = Project::new();
    project.write("a", "");
    let model = project.model([delete("a"), Script::text("Done.")]).await;
    let mut pty = Pty::start(&project, &["--task", "Tidy."]);
    until_asked(&model, 1).await;
    pty.shows("why not]").await.types(CTRL_C).exits(130).await;
    assert!(project.has("a"));
}

#[tokio::test]
async fn trust_is_asked_even_with_yes() {
    let project = Project::new();
    project.write(
        ".fellow/commands/view_file.rs",
        "#[command]\nfn view_file() {}",
    );
    let mut pty = Pty::start(&project, &["commands", "--yes"]);
    pty.shows("Trust it? [y/N]")
        .await
        .types("\n")
        .shows("is not trusted")
        .await
        .exits(1)
        .await;
    let mut pty = Pty::start(&project, &["commands"]);
    pty.shows("Trust it? [y/N]")
        .await
        .types("y\n")
        .shows("needs a Rust toolchain")
        .await
        .exits(1)
        .await;
    let ran = project.fellow(&["commands"]).await;
    ran.fails("needs a Rust toolchain")
        .warns("It takes some minutes");
}

#[tokio::test]
async fn a_secret_is_not_echoed() {
    let project = Project::new();
    let mut pty = Pty::start(&project, &["add-secret", "A_KEY"]);
    pty.shows("A_KEY:")
        .await
        .types("abcdefgh\n")
        .shows("[OK]")
        .await
        .exits(0)
        .await;
    assert!(!pty.screen().contains("abcdefgh"));
    assert_eq!(project.read(".fellow/.secrets"), "A_KEY=abcdefgh\n");

    let mut pty = Pty::start(&project, &["add-secret", "B_KEY"]);
    pty.shows("B_KEY:")
        .await
        .types("half")
        .types(CTRL_C)
        .exits(1)
        .await;
    assert_eq!(project.read(".fellow/.secrets"), "A_KEY=abcdefgh\n");
}
