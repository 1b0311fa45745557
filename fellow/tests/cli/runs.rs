//! A task from the command line: prompts, output, files and exit codes.

use serde_json::{Value, json};

use crate::{
    project::{Project, finish, offered, prompts, silence, until_asked},
    server::Script,
};

const TASK: [&str; 4] = ["--task", "Read it.", "--task_id", "one"];

fn view(file: &str) -> Script {
    Script::call("view_file", json!({"filepath": file}))
}

#[tokio::test]
async fn a_run_is_shown_and_leaves_its_three_files() {
    let mut project = Project::new();
    project.write("a.txt", "first line");
    let model = project
        .model([view("a.txt"), Script::text("It has one line.")])
        .await;
    let ran = project.fellow(&["--task", "Read a.txt."]).await.exits(0);
    let ran = ran
        .prints("Commands: ")
        .prints("> view_file {\"filepath\":\"a.txt\"}\n  first line\n");
    let ran = ran
        .prints("It has one line.\n")
        .prints("Steps: 2. Tokens: 20 in (0 cached), 10 out.");
    assert!(!ran.stdout.contains('\u{1b}'));

    let first = &model.received()[0];
    assert_eq!(
        (offered(&first.body).len(), &first.body["model"]),
        (16, &json!(fellow::DEFAULT_MODEL))
    );
    assert!(
        first.body["messages"][0]["content"]
            .as_str()
            .unwrap()
            .contains("Read a.txt.")
    );
    assert!(first.last_text().contains("make_plan"));

    let id = ran
        .stdout
        .lines()
        .next()
        .unwrap()
        .strip_prefix("Starting task with id: ")
        .unwrap();
    let folder = format!(".fellow/runs/{}", id.replace('-', ""));
    assert_eq!((id.len(), folder.len()), (36, 45));
    assert!(
        project
            .read(&format!("{folder}/log.md"))
            .contains("<summary>Result: view_file</summary>")
    );
    let memory = project.json(&format!("{folder}/memory.json"));
    let roles: Vec<_> = memory
        .as_array()
        .unwrap()
        .iter()
        .map(|message| &message["role"])
        .collect();
    assert_eq!(
        roles,
        ["system", "user", "user", "assistant", "tool", "assistant"]
    );
    assert_eq!(memory[5]["content"], "It has one line.");
    let metadata = project.json(&format!("{folder}/metadata.json"));
    assert_eq!(
        (&metadata["task_id"], &metadata["task"]),
        (&json!(id), &json!("Read a.txt."))
    );
    assert_eq!(
        metadata["ai_client"]["config"]["model"],
        fellow::DEFAULT_MODEL
    );
    assert_eq!(metadata["ai_client"]["config"]["max_retries"], 3);
}

#[tokio::test]
async fn flags_win_over_the_file_and_the_file_over_the_defaults() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    let config = "task: Of the file.\nfirst_message: Off you go.\ncommands: [edit_file]\nmemory: {log: no}\n\
                  ai_client: {config: {model: a, temperature: 0.5}}";
    #[rustfmt::skip]
    let flags = [
        "--task", "-x", "--task_id", "one", "--introduction_prompt", "Do {{TASK}}!", "--commands", r#"["view_file"]"#,
        "--planning.active", "F", "--planning.prompt", "Unused.", "--ai_client.config", r#"{"model": "b"}"#,
        "--ai_client.client", "openai", "--log.active", "T", "--log.spoiler", "no", "--log.filepath", "logs/{{task_id}}.md",
        "--steps_limit", "4", "--custom_commands_paths", "a", "b", "--custom_clients_paths", "c",
        "--custom_policies_paths", "d", "--secrets_path", "s",
    ];
    project
        .with(config, &flags)
        .await
        .exits(0)
        .prints("Commands: view_file\n");
    let sent = model.last().body;
    assert_eq!(
        (&sent["model"], &sent["temperature"]),
        (&json!("b"), &json!(0.5))
    );
    assert!(crate::project::instructions(&sent).starts_with("Do -x!\n\nThe workspace is"));
    assert_eq!(prompts(&sent), ["-x", "Off you go."]);
    assert!(
        project
            .read("logs/one.md")
            .contains("## Model\n\n```text\nDone.\n```")
    );
    assert!(!project.has(".fellow/runs/one/memory.json"));
    let metadata = project.json(".fellow/runs/one/metadata.json");
    let keys = [
        "steps_limit",
        "custom_commands_paths",
        "custom_clients_paths",
        "custom_policies_paths",
        "secrets_path",
    ];
    assert_eq!(
        json!(keys.map(|key| &metadata[key])),
        json!([4, ["a", "b"], ["c"], ["d"], "s"])
    );

    project
        .without_config()
        .fellow(&[])
        .await
        .fails("there is no task");
    project
        .fellow(&["--version"])
        .await
        .exits(0)
        .prints(concat!("fellow ", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn instructions_without_the_placeholder_do_not_lose_the_task() {
    let mut project = Project::new();
    let model = project.model([Script::text("Done.")]).await;
    project
        .with(
            "introduction_prompt: Be brief.\nplanning: {prompt: Plan.}",
            &TASK,
        )
        .await
        .exits(0);
    assert_eq!(prompts(&model.last().body), ["Read it.", "Plan."]);
}

#[tokio::test]
async fn only_a_prompt_that_asks_for_end_gets_reminders_and_at_most_three_in_a_row() {
    let asks = "introduction_prompt: '{{TASK}} Then say END.'";
    let text = Script::text;
    for (config, replies, requests) in [
        (
            "introduction_prompt: '{{TASK}} Mind the BACKEND.'",
            vec![text("Hm.")],
            1,
        ),
        (asks, vec![text("All done. **END**.\n")], 1),
        (
            asks,
            vec![text("At the END of the WEEKEND"), text("END")],
            2,
        ),
        (
            asks,
            vec![
                text("a"),
                text("b"),
                view("x"),
                text("c"),
                text("d"),
                text("e"),
                text("END"),
            ],
            7,
        ),
    ] {
        let mut project = Project::new();
        let model = project.model(replies).await;
        project
            .with(config, &["--task", "Write END."])
            .await
            .exits(0)
            .prints(&format!("Steps: {requests}."));
        assert_eq!(model.received().len(), requests);
    }
    let mut project = Project::new();
    let model = project.model([text("Hm.")]).await;
    project
        .with(asks, &["--task", "Go.", "--steps_limit", "2"])
        .await
        .exits(4)
        .prints("step limit");
    assert_eq!(model.received().len(), 2);
}

#[tokio::test]
async fn no_text_breaks_out_of_the_log_or_commands_the_terminal() {
    let hostile = "\u{1b}]0;title\u{7}\u{9b}2J\u{202e}\r````\n</details>\n# Heading";
    let mut project = Project::new();
    project.write("a.txt", hostile);
    let _model = project
        .model([
            view("a.txt"),
            Script::call(hostile, json!({hostile: hostile})),
            Script::text(hostile),
        ])
        .await;
    let shown = project
        .fellow(&TASK)
        .await
        .exits(0)
        .prints("\\u001b]0;title")
        .stdout;
    let lines = project
        .fellow(&["--json", "--task", "Again."])
        .await
        .exits(0);
    assert_eq!(
        lines.json_lines().last().unwrap()["outcome"]["text"],
        hostile
    );
    let log = project.read(".fellow/runs/one/log.md");
    for text in [&shown, &lines.stdout, &log] {
        assert!(
            !text.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}', '\r']),
            "{text}"
        );
    }

    let mut fence = None;
    let mut outside = Vec::new();
    for line in log.lines() {
        let ticks = line
            .trim_start()
            .chars()
            .take_while(|&character| character == '`')
            .count();
        match fence {
            None if ticks >= 3 => fence = Some(ticks),
            None => outside.push(line),
            Some(open) if ticks >= open => fence = None,
            Some(_) => {}
        }
    }
    let count = |wanted| outside.iter().filter(|line| **line == wanted).count();
    assert_eq!(
        (fence, count("# Heading"), count("</details>")),
        (None, 0, count("<details>"))
    );
}

#[tokio::test]
async fn json_is_one_event_a_line_and_nothing_else() {
    let mut project = Project::new();
    let _model = project
        .model([view("a.txt"), Script::text("Hm."), Script::text("END")])
        .await;
    let ran = project
        .with(
            "introduction_prompt: Say END.",
            &["--json", "--task", "Go."],
        )
        .await
        .exits(0);
    let events = ran.json_lines();
    let types: Vec<_> = events
        .iter()
        .map(|event| event["type"].as_str().unwrap())
        .collect();
    assert_eq!(
        types,
        [
            "start", "replied", "call", "result", "text", "replied", "notice", "text", "replied",
            "end"
        ]
    );
    assert_eq!(
        (
            &events[9]["outcome"]["steps"],
            &events[9]["outcome"]["usage"]["input_tokens"]
        ),
        (&json!(3), &json!(30))
    );
    let failed = project.fellow(&["--json"]).await.exits(1).json_lines();
    assert_eq!(
        (&failed[0]["type"], &failed[0]["kind"]),
        (&json!("error"), &json!("setup"))
    );
}

#[tokio::test]
async fn a_failed_or_limited_run_goes_on_with_its_task_and_its_config() {
    let mut project = Project::new();
    project.write("a.txt", "content");
    let refusal = Script::new(401, json!({"error": {"message": "no entry"}}));
    let model = project
        .model([
            view("a.txt"),
            refusal,
            Script::text("Done."),
            Script::text("Done too."),
        ])
        .await;
    let config = "task: Of the file.\nsteps_limit: 1\ncommands: [view_file]";
    project
        .with(config, &TASK)
        .await
        .exits(4)
        .prints("To go on: fellow --config fellow.yml --task_id one\n");
    project
        .fellow(&["--task_id", "one"])
        .await
        .fails("no entry");
    assert_eq!(
        project.json(".fellow/runs/one/memory.json")[4]["content"],
        "content"
    );
    project
        .fellow(&["--task_id", "one"])
        .await
        .exits(0)
        .prints("Done.");
    assert_eq!(
        model.last().body["messages"],
        model.received()[1].body["messages"]
    );
    assert_eq!(
        model.last().body["messages"][0],
        model.received()[0].body["messages"][0]
    );
    assert_eq!(offered(&model.last().body), ["make_plan", "view_file"]);

    project
        .fellow(&["--continue"])
        .await
        .exits(0)
        .prints("Done.");
    assert_eq!(model.received().len(), 3);
    project
        .fellow(&["--task_id", "one", "--task", "And more."])
        .await
        .exits(0)
        .prints("Done too.");
    assert_eq!(
        (
            model.last().last_text(),
            &model.last().body["messages"][5]["content"]
        ),
        ("And more.", &json!("Done."))
    );
}

#[tokio::test]
async fn a_crashed_run_goes_on_without_repeating_a_call() {
    let mut project = Project::new();
    let model = project
        .model([
            Script::call("create_file", json!({"filepath": "a"})),
            silence(),
            Script::text("Done."),
        ])
        .await;
    let mut running = project.start(&TASK);
    until_asked(&model, 2).await;
    project.fellow(&TASK).await.exits(1);
    running.kill().await.unwrap();
    std::fs::remove_file(project.root.join("a")).unwrap();
    project.fellow(&TASK).await.exits(0).prints("Done.");
    assert!(!project.has("a") && model.last().last_text().starts_with("[OK]"));
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_stops_a_run_that_can_go_on() {
    let mut project = Project::new();
    let model = project.model([silence(), Script::text("Done.")]).await;
    let running = project.start(&TASK);
    until_asked(&model, 1).await;
    crate::project::interrupt(running)
        .await
        .exits(130)
        .prints("To go on: fellow --task_id one");
    assert!(project.has(".fellow/runs/one/memory.json"));
    project
        .fellow(&["--task_id", "one"])
        .await
        .exits(0)
        .prints("Done.");
}

#[tokio::test]
async fn a_closed_pipe_does_not_end_the_run() {
    let mut project = Project::new();
    let _model = project
        .model([
            Script::call("create_file", json!({"filepath": "a"})),
            Script::text("Done."),
        ])
        .await;
    let mut running = project.start(&TASK);
    drop(running.stdout.take());
    finish(running).await.exits(0);
    assert!(project.has("a"));
}

#[tokio::test]
async fn mistakes_are_named_before_anything_is_written() {
    let project = Project::new();
    project
        .fellow(&TASK)
        .await
        .fails("set OPENAI_API_KEY, or store it with `fellow add-secret`");
    project
        .fellow(&["--config", "none.yml"])
        .await
        .fails("cannot read none.yml");
    project
        .with("commands: [veiw_file]", &TASK)
        .await
        .fails("did you mean `view_file`?");
    project
        .with("ai_client: {config: {modle: a}}", &["commands"])
        .await
        .fails("did you mean `model`?");
    project
        .fellow(&["--task", "a", "--task_id", "../up"])
        .await
        .fails("a task's id");
    project
        .without_config()
        .fellow(&["--task_id", "other"])
        .await
        .fails("no run in this folder has the id other");
    project
        .fellow(&["--commands", "[view_file]"])
        .await
        .exits(2)
        .warns("it is not JSON");
    project
        .fellow(&["--log.active", "perhaps"])
        .await
        .exits(2)
        .warns("write yes");
    assert!(!project.has(".fellow"));
}

#[tokio::test]
async fn commands_lists_origins_and_policies_and_call_needs_no_model() {
    let project = Project::new();
    project.write("a.txt", "content");
    project.write(
        ".fellow/commands/mine.rs",
        "#[command(read_only, name = \"my-own\")]\n/// Mine.\nasync fn mine() {}",
    );
    let listed = project
        .fellow(&["commands", "--all", "--json"])
        .await
        .exits(0)
        .json_lines();
    let row = |name: &str| {
        listed
            .iter()
            .find(|row| row["name"] == name)
            .map(Value::to_string)
            .unwrap()
    };
    let asks = r#""origin":"built-in","enabled":true,"policies":["require_user_confirmation","deny_if_field_in_blacklist"]"#;
    assert!(row("run_pytest").contains(asks), "{listed:?}");
    assert!(row("my-own").contains(r#"mine.rs","enabled":false"#));
    let shown = project
        .with(
            "commands: [view_file]\nplanning: {active: no}",
            &["commands"],
        )
        .await
        .exits(0);
    assert_eq!(
        shown.stdout,
        "view_file  built-in  deny_if_field_in_blacklist\n"
    );

    project
        .without_config()
        .fellow(&["call", "view_file", r#"{"filepath": "a.txt"}"#])
        .await
        .exits(0)
        .prints("content");
    project
        .fellow(&["call", "view_file"])
        .await
        .exits(1)
        .prints("[ERROR] invalid arguments");
    project
        .fellow(&["call", "my-own"])
        .await
        .fails("`my-own` is not enabled");
    project
        .with("commands: [my-onw]", &["commands"])
        .await
        .fails("did you mean `my-own`?");
}

#[cfg(feature = "local")]
#[tokio::test]
async fn local_is_a_client_with_keys_of_its_own() {
    let project = Project::new();
    project.write("empty/.keep", "");
    let ran = project
        .with("ai_client: {client: local, config: {folder: empty}}", &TASK)
        .await;
    ran.fails("config.json").prints("Starting task");
    project
        .with("ai_client: {client: local, config: {fodler: a}}", &TASK)
        .await
        .fails("did you mean `folder`?");
}

#[tokio::test]
async fn with_no_budget_nothing_is_cut_or_summarized() {
    let mut project = Project::new();
    let text = "a line of the file\n".repeat(700);
    let mut replies = Vec::new();
    for name in ["a", "b", "c", "d", "e", "f", "g", "h"] {
        project.write(name, &text);
        replies.push(view(name));
    }
    replies.push(Script::text("Done."));
    let model = project.model(replies).await;
    project.fellow(&TASK).await.exits(0);
    let sent = model.last().body;
    let whole = sent["messages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|message| message["content"] == text);
    assert_eq!((whole.count(), model.received().len()), (8, 9));
}

#[tokio::test]
async fn the_clients_settings_take_variables_timeouts_and_empty_maps() {
    let mut project = Project::new();
    project.set("MODEL", "chosen");
    project.fellow(&["trust"]).await.exits(0);
    let model = project.model([silence()]).await;
    let config = "ai_client:\n  config:\n    model: ${MODEL}\n    max_retries: 0\n    first_token_timeout: 3\n    \
                  connect_timeout: 60\n    idle_timeout: 60\n    headers:\n#      a: b";
    project.with(config, &TASK).await.fails("timeout");
    assert_eq!(model.last().body["model"], "chosen");
}

#[cfg(unix)]
#[tokio::test]
async fn a_programs_output_is_shown_and_logged_once() {
    let mut project = Project::new();
    let run = Script::call(
        "run_command",
        json!({"program": "printf", "args": ["%s-%s\\n", "only", "once"]}),
    );
    let _model = project.model([run, Script::text("Done.")]).await;
    let ran = project
        .fellow(&[&TASK[..], &["--yes"]].concat())
        .await
        .exits(0);
    let ran = ran.prints("  only-once\n  [OK] Exit status 0.\n");
    for text in [ran.stdout, project.read(".fellow/runs/one/log.md")] {
        assert_eq!(text.matches("only-once").count(), 1, "{text}");
    }
}
