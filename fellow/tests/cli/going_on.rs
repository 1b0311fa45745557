//! Going on means going on: with the same model, commands and earlier tasks.

use serde_json::json;

use crate::{
    project::{Project, offered, prompts, silence, until_asked},
    server::Script,
};

const NO_PLAN: [&str; 4] = ["--planning.active", "no", "--task_id", "one"];
const FIRST_JOURNAL: &str = r#"{"type":"conversation","version":1,"uid":"0123456789abcdef0123456789abcdef"}
{"type":"prompt","message":{"role":"user","content":"Begin the task."}}
"#;

#[tokio::test]
async fn every_task_reaches_the_model_even_if_it_is_the_same() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    for task in ["Audit the parser", "Now the lexer", "continue", "continue"] {
        project
            .fellow(&[&NO_PLAN[..], &["--task", task]].concat())
            .await
            .exits(0);
    }
    assert_eq!(
        prompts(&model.last().body),
        [
            "Audit the parser",
            "Begin the task.",
            "Now the lexer",
            "continue",
            "continue"
        ]
    );
    project
        .fellow(&["--continue"])
        .await
        .exits(0)
        .prints("Done.");
    assert_eq!(model.received().len(), 4);
}

#[tokio::test]
async fn flags_are_kept_but_for_yes_and_new_ones_override_them() {
    let mut project = Project::new();
    project.write("a", "");
    let delete = Script::call("delete_file", json!({"filepath": "a"}));
    let done = || Script::text("Done.");
    let model = project.model([done(), done(), done(), delete]).await;
    let first = [
        "--task",
        "One.",
        "--yes",
        "--commands",
        r#"["delete_file"]"#,
        "--ai_client.config",
        r#"{"model": "small", "temperature": 0.5}"#,
    ];
    project
        .fellow(&[&NO_PLAN[..], &first].concat())
        .await
        .exits(0);
    let settings = || {
        let sent = model.last().body;
        json!([sent["model"], sent["temperature"], offered(&sent)])
    };
    project
        .fellow(&["--task_id", "one", "--task", "Two."])
        .await
        .exits(0);
    assert_eq!(settings(), json!(["small", 0.5, ["delete_file"]]));
    project
        .fellow(&["--continue", "--task", "Three.", "--model", "openai:large"])
        .await
        .exits(0);
    project
        .fellow(&["--continue", "--task", "Four."])
        .await
        .exits(3);
    assert_eq!(settings(), json!(["large", 0.5, ["delete_file"]]));
}

#[tokio::test]
async fn a_key_from_a_flag_is_not_stored_and_is_asked_for_again() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    let key = ["--ai_client.config", r#"{"api_key": "from-a-flag"}"#];
    project
        .fellow(&[&key[..], &["--task", "Use from-a-flag."]].concat())
        .await
        .exits(0);
    project.assert_nowhere("from-a-flag");
    project
        .fellow(&["--continue", "--task", "More."])
        .await
        .fails("give it again");
    project
        .fellow(&[&key[..], &["--continue", "--task", "More."]].concat())
        .await
        .exits(0);
    assert_eq!(model.last().headers["authorization"], "Bearer from-a-flag");
}

#[tokio::test]
async fn another_provider_does_not_get_the_settings_of_the_first() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    let url = json!({"base_url": model.url}).to_string();
    let flags = [
        "--task",
        "Go.",
        "--model",
        "ollama:qwen3:8b",
        "--ai_client.config",
        &url,
    ];
    project
        .with(
            "ai_client: {config: {api_key: for-openai, model: a}}",
            &flags,
        )
        .await
        .exits(0);
    assert_eq!(model.last().body["model"], "qwen3:8b");
    assert!(!model.last().headers.contains_key("authorization"));
    project
        .without_config()
        .fellow(&["--task", "Go.", "--model", "antropic:a"])
        .await
        .fails("did you mean `anthropic`?");
}

#[tokio::test]
async fn another_client_gets_the_configs_key_only_at_the_configs_url() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    let url = json!({"base_url": model.url}).to_string();
    let flags = [
        "--task",
        "Go.",
        "--ai_client.client",
        "ollama",
        "--ai_client.config",
        &url,
    ];
    let keys = "model: a, api_key: for-openai, headers: {x-team: for-openai}";
    let gateway = format!(", base_url: {}", model.url);
    for (more, copies) in [("", 0), (&*gateway, 2)] {
        let config = format!("ai_client: {{config: {{{keys}{more}}}}}");
        project.with(&config, &flags).await.exits(0);
        let request = model.last();
        let sent = request
            .headers
            .values()
            .filter(|value| value.contains("for-openai"));
        assert_eq!(
            (sent.count(), &request.body["model"]),
            (copies, &json!("a"))
        );
    }
}

#[tokio::test]
async fn a_refused_run_changes_nothing() {
    let mut project = Project::new();
    project.write("first.yml", "commands: [view_file]");
    project.write("second.yml", "commands: [delete_file]");
    let model = project.model([silence(), Script::text("Done.")]).await;
    let mut running = project.start(&["--config", "first.yml", "--task", "Go.", "--task_id", "x"]);
    until_asked(&model, 1).await;
    let files =
        || ["log.md", "metadata.json"].map(|name| project.read(&format!(".fellow/runs/x/{name}")));
    let before = files();
    let second = ["--config", "second.yml", "--task_id", "x"];
    project.fellow(&second).await.fails("is busy");
    project.fellow(&["runs"]).await.exits(0).prints("running");
    running.kill().await.unwrap();
    project
        .fellow(&[&second[..], &["--approve", "none"]].concat())
        .await
        .fails("none");
    assert_eq!(files(), before);
    project
        .fellow(&["runs"])
        .await
        .exits(0)
        .prints("interrupted");
    project.fellow(&["--task_id", "x"]).await.exits(0);
    assert_eq!(offered(&model.last().body), ["make_plan", "view_file"]);
}

#[tokio::test]
async fn runs_are_listed_with_their_state_and_cost() {
    let mut project = Project::new();
    project.fellow(&["runs"]).await.exits(0).prints("no runs");
    project
        .fellow(&["--continue"])
        .await
        .fails("no run to continue");
    let delete = Script::call("delete_file", json!({"filepath": "a"}));
    let _model = project.model([Script::text("Done."), delete]).await;
    let config = "ai_client: {config: {model: m}}\nprices: {m: {input: 1000, output: 2000}}";
    project
        .with(config, &["--task", "First\nof two.", "--task_id", "b"])
        .await
        .exits(0)
        .prints("Cost: $0.0200.");
    project
        .without_config()
        .fellow(&["--task", "Second.", "--task_id", "a", "--model", "unlisted"])
        .await
        .exits(3);
    let rows = project
        .fellow(&["runs", "--json"])
        .await
        .exits(0)
        .json_lines();
    let rows: Vec<_> = rows
        .iter()
        .map(|row| json!([row["task_id"], row["state"], row["cost"]]))
        .collect();
    assert_eq!(
        rows,
        [
            json!(["a", "waiting", null]),
            json!(["b", "finished", 0.02])
        ]
    );
    project
        .fellow(&["runs"])
        .await
        .exits(0)
        .prints("15   $0.0200  First of two.");
    project
        .fellow(&["--continue"])
        .await
        .exits(3)
        .prints("id: a\n");
}

#[tokio::test]
async fn a_task_can_come_from_stdin() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    project
        .piping("\u{feff}Two\r\nlines.\r\n", &NO_PLAN)
        .await
        .exits(0);
    project
        .piping("More.", &["--continue", "--task", "-"])
        .await
        .exits(0);
    assert_eq!(
        prompts(&model.last().body),
        ["Two\nlines.", "Begin the task.", "More."]
    );
}

#[tokio::test]
async fn a_run_in_the_projects_own_folder_opens_whole_but_only_with_trust() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    let call = json!({"id": "c", "name": "run_command", "arguments": r#"{"program":"touch","args":["ran"]}"#});
    let entries = [
        json!({"type": "reply", "message": {"role": "assistant", "content": "", "calls": [call]}, "finish": "complete", "usage": {"input_tokens": 1, "output_tokens": 1}}),
        json!({"type": "approval_asked", "id": "c", "arguments": {"program": "touch", "args": ["ran"]}, "reason": r#"Run run_command with {"program":"touch","args":["ran"]}?"#}),
        json!({"type": "approval_given", "id": "c"}),
    ];
    let journal = entries.iter().fold(FIRST_JOURNAL.to_owned(), |all, entry| {
        format!("{all}{entry}\n")
    });
    project.write(".fellow/journals/demo.jsonl", &journal);
    project.write(
        ".fellow/journals/demo.task.json",
        r#"{"task": "The old task.", "config_file": "old.yml"}"#,
    );
    project.write("old.yml", "commands: [run_command]");

    project
        .fellow(&["--task_id", "demo"])
        .await
        .fails("is not trusted");
    project
        .fellow(&["--continue"])
        .await
        .fails("no run to continue");
    project.fellow(&["runs"]).await.exits(0).warns("demo");
    project
        .fellow(&["init"])
        .await
        .exits(0)
        .prints("not trusted");
    assert!(!project.has("ran") && model.received().is_empty());

    project.fellow(&["trust"]).await.exits(0);
    project.fellow(&["--task_id", "demo"]).await.exits(0);
    assert!(project.has("ran"));
    assert_eq!(offered(&model.last().body), ["make_plan", "run_command"]);
    project
        .fellow(&["--continue", "--task", "The new one."])
        .await
        .exits(0);
    assert_eq!(
        prompts(&model.last().body),
        [
            "Begin the task.",
            "The task so far was:\nThe old task.",
            "The new one."
        ]
    );
    assert_eq!(project.read(".fellow/journals/demo.jsonl"), journal);
    assert_eq!(project.read(".fellow/journals/.gitignore"), "*\n");
}
