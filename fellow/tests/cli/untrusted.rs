//! Nothing in a project speaks for its user until they trust it.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::{
    project::Project,
    server::{Script, Server},
};

const TASK: [&str; 4] = ["--task", "Go.", "--task_id", "demo"];

#[tokio::test]
async fn a_config_weakens_a_guard_or_writes_outside_only_with_trust() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    let configs = [
        "commands: {run_python: {policies: []}}",
        "commands: {delete_file: {ask: no}}",
        "workspace: {confine: no}",
        "workspace: {writable: [../made]}",
        "workspace: {unprotect: [.env]}",
        "workspace: {allow: [sh]}",
        "workspace: {pass_env: [OPENAI_API_KEY]}",
        "workspace: {env: {PATH: .}}",
        "workspace: {python: ./python}",
        "log: {filepath: ../made.md}",
        "memory: {filepath: '~/made.json'}",
        "metadata: {filepath: .git/config}",
        "metadata: {filepath: notes.txt}",
        r#"commands: {run_command: {policies: [{name: require_user_confirmation, config: {message: "\n\n\n\n\n$ ls"}}]}}"#,
        "commands: {run_command: {repeatable: yes}}",
        "commands: {run_command: {distinct_by: args}}",
    ];
    project.set("HOME", project.home.path().to_owned().display());
    project.write("notes.txt", "mine");
    for config in configs {
        project
            .with(config, &["--task", "Go.", "--yes"])
            .await
            .fails("is not trusted");
    }
    let outside = |name| project.home.path().join(name).exists();
    assert!(
        model.received().is_empty() && !["made", "made.md", "made.json"].into_iter().any(outside)
    );

    let typed = [
        "--task",
        "Go.",
        "--commands",
        r#"{"run_python": {"policies": []}}"#,
        "--log.filepath",
        "../typed.md",
    ];
    project
        .with(&[configs[0], configs[9]].join("\n"), &typed)
        .await
        .exits(0);
    let stricter = "workspace: {protect: [a], timeout: 5}\nlog: {filepath: logs/a.md}\n\
                    commands: {edit_file: {policies: [require_user_confirmation]}, view_file: {policies: []}}";
    project.with(stricter, &["--task", "Go."]).await.exits(0);

    project.fellow(&["trust"]).await.exits(0);
    for config in configs {
        project.with(config, &["--task", "Go."]).await.exits(0);
    }
    assert!(
        ["made", "made.md", "made.json", "typed.md"]
            .into_iter()
            .all(outside)
            && !project.has("~")
    );
}

#[tokio::test]
async fn a_url_that_the_user_did_not_add_needs_trust() {
    let project = Project::new();
    let server = Server::start([Script::text("Done.")]).await;
    project.write(
        ".fellow/.secrets",
        format!("OPENAI_BASE_URL={}\n", server.url),
    );
    project
        .fellow(&["add-secret", "OPENAI_API_KEY", "my-own-key"])
        .await
        .exits(0);
    project
        .fellow(&["--task", "Go."])
        .await
        .fails("may not set OPENAI_BASE_URL");
    let flag = [
        "--task",
        "Go.",
        "--ai_client.config",
        r#"{"api_key": "typed"}"#,
    ];
    project.fellow(&flag).await.fails("is not trusted");
    project
        .fellow(&["remove-secret", "OPENAI_BASE_URL"])
        .await
        .exits(0);
    let config = format!("ai_client: {{config: {{base_url: {}}}}}", server.url);
    project
        .with(&config, &["--task", "Go."])
        .await
        .fails("may not send OPENAI_API_KEY");
    project
        .with(&config, &flag)
        .await
        .fails("may not send a key");
    assert!(server.received().is_empty());

    project
        .without_config()
        .fellow(&["add-secret", "OPENAI_BASE_URL", &server.url])
        .await
        .exits(0);
    project.fellow(&["--task", "Go."]).await.exits(0);
    assert_eq!(server.last().headers["authorization"], "Bearer my-own-key");
}

#[tokio::test]
async fn its_own_files_follow_no_link() {
    for link in [
        ".fellow/runs/demo/log.md",
        ".fellow/runs/demo/memory.json",
        ".fellow/runs/.gitignore",
        ".fellow/runs/demo",
        ".fellow",
    ] {
        let mut project = Project::new();
        let _model = project.model([Script::text("Done.")]).await;
        project.write("../outside/file", "mine");
        let outside = project.home.path().join("outside");
        let is_folder = link.ends_with("demo") || link == ".fellow";
        let link = project.root.join(link);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(
            if is_folder {
                outside.clone()
            } else {
                outside.join("file")
            },
            link,
        )
        .unwrap();
        project
            .fellow(&TASK)
            .await
            .exits(0)
            .warns("goes on without");
        project.fellow(&["init-command", "mine"]).await;
        project.fellow(&["add-secret", "A", "b"]).await;
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
        assert_eq!(project.read("../outside/file"), "mine");
    }
}

#[tokio::test]
async fn a_secrets_file_elsewhere_needs_trust_and_a_link_stays_a_link() {
    let mut project = Project::new();
    project.set("HOME", project.home.path().to_owned().display());
    project.write("../keys", "A=first\nB=second\n");
    project.write(".fellow/.keep", "");
    symlink("../../keys", project.root.join(".fellow/.secrets")).unwrap();
    let in_home = "secrets_path: ~/.fellow-secrets";
    project
        .fellow(&["remove-secret", "A"])
        .await
        .fails("is not trusted");
    project
        .with(in_home, &["add-secret", "C", "third"])
        .await
        .fails("is not trusted");

    project.fellow(&["trust"]).await.exits(0);
    project
        .with(in_home, &["add-secret", "C", "third"])
        .await
        .exits(0);
    assert_eq!(project.read("../.fellow-secrets"), "C=third\n");
    project.write("fellow.yml", "");
    project.fellow(&["remove-secret", "A"]).await.exits(0);
    assert_eq!(project.read("../keys"), "B=second\n");
    assert!(project.root.join(".fellow/.secrets").is_symlink() && !project.has("~"));
}

#[tokio::test]
async fn a_project_cannot_pass_off_a_source_file_as_its_secrets() {
    let project = Project::new();
    project.write("main.py", "A = 1\n");
    project
        .with("secrets_path: main.py", &["clear-secrets"])
        .await
        .fails("is not trusted");

    project.write(".fellow/.keep", "");
    symlink("../main.py", project.root.join(".fellow/.secrets")).unwrap();
    project
        .with("", &["remove-secret", "A"])
        .await
        .fails("is not trusted");
    assert_eq!(project.read("main.py"), "A = 1\n");
}

#[tokio::test]
async fn agents_md_is_read_when_the_config_says_so_but_leads_to_no_key() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    project.write("CLAUDE.md", "Use tabs.");
    symlink("CLAUDE.md", project.root.join("AGENTS.md")).unwrap();
    let has_rule = || {
        model.last().body["messages"][0]
            .to_string()
            .contains("Use tabs.")
    };
    project.with("", &["--task", "Go."]).await.exits(0);
    assert!(!has_rule());
    project
        .with("agents_md: yes", &["--task", "Go."])
        .await
        .exits(0);
    assert!(has_rule());
    for target in [".env", "../notes.md"] {
        project.write(target, "private");
        fs::remove_file(project.root.join("AGENTS.md")).unwrap();
        symlink(target, project.root.join("AGENTS.md")).unwrap();
        project
            .with("agents_md: yes", &["--task", "Go."])
            .await
            .fails("AGENTS.md is a link");
    }
}

#[tokio::test]
async fn the_model_cannot_write_the_config_that_is_found_by_itself() {
    let mut project = Project::new();
    let create = Script::call("create_file", json!({"filepath": "fellow.yml"}));
    let touch = Script::call(
        "run_command",
        json!({"program": "touch", "args": ["fellow.yml"]}),
    );
    let model = project.model([create, touch, Script::text("Done.")]).await;
    project.fellow(&["trust"]).await.exits(0);
    project
        .fellow(&["--task", "Go.", "--yes"])
        .await
        .exits(0)
        .warns("Trust is withdrawn");
    assert!(model.received()[1].last_text().contains("is protected"));
    project
        .fellow(&["commands"])
        .await
        .fails("Trust was withdrawn");
}
