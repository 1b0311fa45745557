//! The ways in which a task is given: as a word of the command line, and through stdin.

use crate::{
    project::{Project, finish, instructions, prompts},
    server::Script,
};

#[tokio::test]
async fn what_is_piped_in_is_added_to_the_task() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    project.write("task.yml", "task: Review.");
    project.write("diff", "+a\r\n-b\r\n");
    for script in [
        r#"cat diff | "$0" --task Review."#,
        r#""$0" --config task.yml < diff"#,
        r#"(until grep -q Waiting notes; do sleep 0.1; done; cat diff) | "$0" --task Review. 2> notes"#,
    ] {
        project.shell(script).await.exits(0);
        assert_eq!(
            prompts(&model.last().body)[0],
            "Review.\n\n+a\n-b",
            "{script}"
        );
        assert!(!instructions(&model.last().body).contains("+a"));
    }
    project.piping("And this.", &["--continue"]).await.exits(0);
    assert_eq!(model.last().last_text(), "And this.");
}

#[tokio::test]
async fn a_caller_that_leaves_stdin_open_is_not_waited_for() {
    let mut project = Project::new();
    let _model = project.model([Script::text("Done.")]).await;
    let mut child = project.start(&["--task", "Go."]);
    let _open = child.stdin.take();
    finish(child)
        .await
        .exits(0)
        .warns("Nothing has come on stdin");
}

#[tokio::test]
async fn a_task_needs_no_flag_but_a_mistyped_subcommand_goes_to_no_model() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    project
        .fellow(&["comands"])
        .await
        .exits(2)
        .warns("did you mean `commands`?");
    project
        .fellow(&["add-secrets", "A_KEY", "a value"])
        .await
        .exits(2)
        .warns("`add-secret`");
    project
        .fellow(&["Repair", "it"])
        .await
        .exits(2)
        .warns("in quotes");
    project.fellow(&["Fix it", "--task", "Go."]).await.exits(2);
    assert!(model.received().is_empty());
    for args in [
        &["Fix it"][..],
        &["--yes", "Fix it", "--json"],
        &["chat", "Fix it"],
    ] {
        project.fellow(args).await.exits(0);
        assert_eq!(prompts(&model.last().body)[0], "Fix it");
    }
    assert_eq!(model.received().len(), 3);
}
