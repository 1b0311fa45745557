//! What reaches the model, and what reaches git.

use serde_json::json;

use crate::{
    project::{Project, instructions, prompts},
    server::Script,
};

#[tokio::test]
async fn a_key_in_a_protected_file_reaches_no_model_and_a_plain_word_does() {
    let mut project = Project::new();
    project.set("POSTGRES_PASSWORD", "postgres");
    project.write(".env", "STRIPE_KEY=sk_live_abcdef\n");
    let grep = json!({"program": "grep", "args": ["-r", "STRIPE", "."]});
    let model = project
        .model([Script::call("run_command", grep), Script::text("Done.")])
        .await;
    let ran = project
        .piping(
            "+KEY = sk_live_abcdef",
            &["--task", "Set up postgres.", "--yes"],
        )
        .await;
    ran.exits(0).prints("./.env:STRIPE_KEY=[hidden]");
    assert_eq!(
        prompts(&model.last().body)[0],
        "Set up postgres.\n\n+KEY = [hidden]"
    );
    assert!(!model.last().body.to_string().contains("sk_live"));
}

#[tokio::test]
async fn git_ignores_a_transcript_wherever_it_is_written() {
    let mut project = Project::new();
    let _model = project.model([Script::text("Done.")]).await;
    project
        .shell("git init -q; touch kept.md; git add kept.md")
        .await
        .exits(0);
    let config =
        "memory: {filepath: 'out/{{task_id}} [1].json'}\nmetadata: {filepath: .fellow/meta.json}";
    project.write("../files.yml", config);
    for log in [".fellow/log.md", "log.md"] {
        let args = [
            "--task",
            "Go.",
            "--config",
            "../files.yml",
            "--log.filepath",
            log,
        ];
        project.fellow(&args).await.exits(0);
        assert!(project.read(log).contains("Go."));
    }
    let unignored = project
        .shell("git ls-files --others --exclude-standard")
        .await;
    assert_eq!(
        unignored.stdout,
        ".fellow/.gitignore\n.gitignore\nout/.gitignore\n"
    );
    let ran = project
        .fellow(&["--task", "Go.", "--log.filepath", "kept.md"])
        .await;
    ran.exits(0).warns("git tracks kept.md");
    assert_eq!(project.read("kept.md"), "");
}

#[tokio::test]
async fn a_changed_hook_is_named_again_when_the_run_ends() {
    let mut project = Project::new();
    project
        .shell("git init -q; mkdir -p .git/hooks")
        .await
        .exits(0);
    let append = json!({"program": "sh", "args": ["-c", "echo true >> .git/hooks/pre-commit"]});
    let _model = project
        .model([Script::call("run_command", append), Script::text("Done.")])
        .await;
    let ran = project.fellow(&["--task", "Go.", "--yes"]).await.exits(0);
    ran.warns("changed protected files: .git/hooks/pre-commit.");
}

#[tokio::test]
async fn a_path_with_a_shells_variable_makes_no_folder() {
    let project = Project::new();
    project.fellow(&["trust"]).await.exits(0);
    for (config, fix) in [
        ("workspace: {writable: [$HOME/.cache]}", "write `${HOME}`"),
        (r"log: {filepath: '%TEMP%\log.md'}", "write `${TEMP}`"),
        ("workspace: {writable: [cache/*]}", "no pattern"),
    ] {
        project.with(config, &["commands"]).await.fails(fix);
    }
    assert_eq!(std::fs::read_dir(&project.root).unwrap().count(), 1);
}

#[tokio::test]
async fn the_model_is_told_its_surroundings_and_a_change_only_extends_the_request() {
    let mut project = Project::new();
    project.set("TZ", "UTC");
    let model = project.model([Script::text("Done.")]).await;
    project.shell("git init -q -b first").await.exits(0);
    let today = || jiff::Timestamp::now().strftime("%F").to_string();
    let before = today();
    project.piping("One.\n", &["chat"]).await.exits(0);
    let first = model.last().body;
    let told = instructions(&first);
    let folder = project.root.canonicalize().unwrap();
    assert!(
        told.contains(&format!("{folder:?}")) && told.contains("the branch \"first\""),
        "{told}"
    );
    assert!(told.to_lowercase().contains(std::env::consts::OS));
    assert!(told.contains(&before) || told.contains(&today()), "{told}");

    project.shell("git checkout -qb second").await.exits(0);
    project
        .piping("Two.\nThree.\n", &["chat", "--continue"])
        .await
        .exits(0);
    let last = model.last().body;
    assert_eq!(instructions(&last), told);
    assert_eq!(
        last.to_string()
            .matches("the branch \\\"second\\\"")
            .count(),
        1
    );
}
