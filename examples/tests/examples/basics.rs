//! The examples that need no feature.

use std::{fs, path::Path, process::Stdio};

use serde_json::json;
use tempfile::tempdir;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{
    example,
    server::{Script, Server},
};

/// The program's stdout and stderr, when the user types `input`.
async fn typing(input: &str, program: &mut Command) -> (String, String) {
    let mut child = program
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .await
        .unwrap();
    let ran = child.wait_with_output().await.unwrap();
    (
        String::from_utf8(ran.stdout).unwrap(),
        String::from_utf8(ran.stderr).unwrap(),
    )
}

#[tokio::test]
async fn count_word_shows_the_call_and_prints_the_answer_last() {
    let call = Script::call(
        "count_word",
        r#"{"filepath": "data/lighthouse.txt", "word": "lantern"}"#,
    );
    let model = Server::start([call, Script::text("Seven\ntimes.\u{1b}")]).await;
    let ran = example(env!("CARGO_BIN_EXE_count_word"), &model)
        .arg("Count.")
        .output()
        .await
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&ran.stdout), "Seven times.\n");
    assert!(String::from_utf8_lossy(&ran.stderr).contains("-> count_word {"));
    assert_eq!(model.received()[0].last_text(), "Count.");
    assert_eq!(
        model.last().last_text(),
        "The word 'lantern' appears 7 times."
    );
}

#[tokio::test]
async fn count_word_counts_whole_words_only() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("moby.txt");
    fs::write(&file, "whale, whales, narwhale and a whale").unwrap();
    let arguments = json!({"filepath": file, "word": "whale"}).to_string();
    let call = Script::call("count_word", &arguments);
    let model = Server::start([call, Script::text("Twice.")]).await;
    typing("", &mut example(env!("CARGO_BIN_EXE_count_word"), &model)).await;
    assert_eq!(
        model.last().last_text(),
        "The word 'whale' appears 2 times."
    );
}

#[tokio::test]
async fn count_word_turns_to_responses_where_chat_refuses_tools() {
    let model = Server::answering(|_, request| {
        if request.target == "/v1/chat/completions" {
            let words = "Function tools with reasoning_effort are not supported for gpt-6-luna in \
                /v1/chat/completions. To use function tools, use /v1/responses or set \
                reasoning_effort to 'none'.";
            return Script::new(400, json!({"error": {"message": words, "type": "invalid_request_error", "param": "reasoning_effort"}}));
        }
        let arguments = r#"{"filepath": "data/lighthouse.txt", "word": "lantern"}"#;
        let item = match request.body["input"].as_array().unwrap().last().unwrap().get("output") {
            Some(result) => json!({"type": "message", "content": [{"type": "output_text", "text": result}]}),
            None => json!({"type": "function_call", "call_id": "a", "name": "count_word", "arguments": arguments}),
        };
        Script::ok(json!({"status": "completed", "output": [item]}))
    })
    .await;
    let mut program = example(env!("CARGO_BIN_EXE_count_word"), &model);
    let (answer, _) = typing("", program.env_remove("OPENAI_MODEL")).await;
    assert_eq!(answer, "The word 'lantern' appears 7 times.\n");
    assert_eq!(
        (model.received().len(), &model.last().body["model"]),
        (3, &json!("gpt-6-luna"))
    );
}

#[tokio::test]
async fn an_example_takes_any_provider_by_its_name() {
    let reply = json!({"content": [{"type": "text", "text": "Seven."}], "stop_reason": "end_turn"});
    let model = Server::start([Script::ok(reply)]).await;
    let mut program = example(env!("CARGO_BIN_EXE_count_word"), &model);
    program
        .env("FELLOW_MODEL", "anthropic:claude-sonnet-5-5")
        .env("ANTHROPIC_BASE_URL", &model.url)
        .env_remove("ANTHROPIC_API_KEY");
    assert_eq!(typing("", &mut program).await.0, "Seven.\n");
    assert_eq!(model.last().target, "/v1/messages");
}

fn apart_from_the_users_git<'a>(program: &'a mut Command, folder: &Path) -> &'a mut Command {
    let identity = [
        "GIT_AUTHOR_NAME",
        "GIT_AUTHOR_EMAIL",
        "GIT_COMMITTER_NAME",
        "GIT_COMMITTER_EMAIL",
    ];
    program
        .current_dir(folder)
        .envs(identity.map(|name| (name, "test")));
    program
        .env("GIT_CONFIG_GLOBAL", folder.join("none"))
        .env("GIT_CONFIG_NOSYSTEM", "1")
}

async fn git(folder: &Path, arguments: &str) -> String {
    typing(
        "",
        apart_from_the_users_git(Command::new("git").args(arguments.split(' ')), folder),
    )
    .await
    .0
}

#[tokio::test]
async fn git_push_asks_first_and_pushes_to_a_real_repository() {
    let folder = tempdir().unwrap();
    let remote = folder.path().join("remote");
    let work = folder.path().join("work");
    git(folder.path(), "init --bare remote").await;
    git(folder.path(), "clone remote work").await;
    fs::write(work.join("notes.txt"), "Hello.").unwrap();

    let message = "--amend $(touch x); \"quoted\"";
    let model = Server::start([
        Script::call("git_push", json!({"message": message})),
        Script::text("Done."),
    ])
    .await;
    let result_after = async |answer| {
        let mut program = example(env!("CARGO_BIN_EXE_git_push"), &model);
        assert!(
            typing(answer, apart_from_the_users_git(&mut program, &work))
                .await
                .1
                .contains("[y/N]")
        );
        model.last().last_text().to_owned()
    };
    for refusal in ["n\n", ""] {
        assert_eq!(
            result_after(refusal).await,
            "[ERROR] denied: the user declined"
        );
    }
    assert_eq!(git(&remote, "log --all --format=%s").await, "");
    assert_eq!(result_after("y\n").await, "[OK] Changes pushed to Git.");
    assert_eq!(git(&remote, "log --all --format=%s").await.trim(), message);

    fs::write(work.join("notes.txt"), "Goodbye.").unwrap();
    fs::remove_dir_all(&remote).unwrap();
    assert!(
        result_after("y\n")
            .await
            .starts_with("[ERROR] Git push failed: fatal:")
    );
}

#[tokio::test]
async fn chat_keeps_its_turns_and_its_state() {
    let model = Server::start([
        Script::call("add_item", json!({"item": "tea"})),
        Script::text("Added it."),
        Script::call("show_list", "{}"),
        Script::text("Just tea."),
    ])
    .await;
    let (said, _) = typing(
        "Add tea.\n\nWhat is on it?\n",
        &mut example(env!("CARGO_BIN_EXE_chat"), &model),
    )
    .await;
    assert_eq!(said, "Added it.\nJust tea.\n");
    assert_eq!(model.last().last_text(), r#"["tea"]"#);
    assert_eq!(model.last().body["messages"].as_array().unwrap().len(), 8);
}

#[tokio::test]
async fn approval_pauses_inside_a_sub_agent_and_finishes_in_another_process() {
    let model = Server::start([
        Script::call("clerk", json!({"task": "Refund order 7."})),
        Script::call("refund", json!({"order": 7})),
        Script::text("It is refunded."),
        Script::text("Refunded."),
    ])
    .await;
    let folder = tempdir().unwrap();
    let invoke = async |action| {
        typing(
            "",
            example(env!("CARGO_BIN_EXE_approval"), &model)
                .current_dir(&folder)
                .arg(action),
        )
        .await
    };
    assert!(
        invoke("start")
            .await
            .0
            .starts_with(r#"clerk asks: Run refund with {"order":7}?"#)
    );
    assert!(!folder.path().join("refunds.log").exists());
    assert_eq!(invoke("approve").await.0, "Refunded.\n");
    assert!(invoke("approve").await.1.contains("no call is waiting"));
    assert_eq!(
        fs::read_to_string(folder.path().join("refunds.log")).unwrap(),
        "7\n"
    );
}

#[tokio::test]
async fn reconcile_charges_once_through_a_crash() {
    let replies = [
        Script::call("charge", json!({"euros": 30})),
        Script::text("Charged."),
    ];
    let model = Server::start(replies).await;
    let folder = tempdir().unwrap();
    let mut program = example(env!("CARGO_BIN_EXE_reconcile"), &model);
    program.current_dir(&folder);
    assert!(
        typing("", &mut program)
            .await
            .1
            .contains("this process dies")
    );

    let (answer, shown) = typing("", &mut program).await;
    assert_eq!(answer, "Charged.\n");
    assert!(shown.contains("<- [OK] Charged 30 euros."), "{shown}");
    let bank = fs::read_to_string(folder.path().join("bank.log")).unwrap();
    assert_eq!(bank.lines().count(), 1);
}

#[tokio::test]
async fn sub_agent_shows_the_inner_calls() {
    let model = Server::start([
        Script::call("calculator", json!({"task": "37 times 41"})),
        Script::call("multiply", json!({"a": 37, "b": 41})),
        Script::text("1517"),
        Script::text("It is 1517."),
    ])
    .await;
    let (answer, shown) = typing("", &mut example(env!("CARGO_BIN_EXE_sub_agent"), &model)).await;
    assert_eq!(answer, "It is 1517.\n");
    assert!(
        shown.contains("\n    <- 1517\n<- 1517\nBoth agents used 60 tokens."),
        "{shown}"
    );
}

#[tokio::test]
async fn traced_prints_each_span() {
    let model = Server::start([
        Script::call("operating_system", ""),
        Script::text("This one."),
    ])
    .await;
    let (_, spans) = typing("", &mut example(env!("CARGO_BIN_EXE_traced"), &model)).await;
    assert_eq!(spans.matches("fellow: close").count(), 4, "{spans}");
    assert!(spans.contains(r#"gen_ai.tool.name="operating_system""#));
}

#[tokio::test]
async fn replay_needs_the_model_only_once() {
    let model = Server::start([
        Script::call("reverse", json!({"text": "stressed"})),
        Script::text("desserts"),
    ])
    .await;
    let folder = tempdir().unwrap();
    let mut program = example(env!("CARGO_BIN_EXE_replay"), &model);
    program
        .current_dir(&folder)
        .env("OPENAI_API_KEY", "sk-not-for-the-file");
    for _ in 0..2 {
        assert_eq!(typing("", &mut program).await.0, "desserts\n");
    }
    assert_eq!(model.received().len(), 2);
    assert!(
        !fs::read_to_string(folder.path().join("recording.jsonl"))
            .unwrap()
            .contains("sk-not")
    );
    assert!(
        typing("", program.arg("Something else."))
            .await
            .1
            .contains("request 1 has changed")
    );
}

#[tokio::test]
async fn rehearse_reports_the_refunds_that_would_change_and_pays_none_of_them() {
    let model = Server::answering(|_, request| {
        let messages = request.body["messages"].as_array().unwrap();
        let words = Vec::from_iter(messages[1]["content"].as_str().unwrap().split(' '));
        let is_proposed = messages[0]["content"]
            .as_str()
            .unwrap()
            .contains("exactly 10");
        let dollars = if is_proposed { "10" } else { words[6] };
        match messages.len() {
            2 => Script::call("refund", json!({"order": words[1], "dollars": dollars})),
            _ => Script::text("Done."),
        }
    })
    .await;
    let folder = tempdir().unwrap();
    let mut program = example(env!("CARGO_BIN_EXE_rehearse"), &model);
    let (printed, _) = typing("", program.current_dir(&folder)).await;

    let (today, proposed) = printed.split_once("=== proposed").unwrap();
    assert!(today.contains("No effect has changed."), "{printed}");
    assert!(proposed.contains("2 of 3 conversations now call `refund` with another `dollars`."));
    assert_eq!(printed.matches("Paid $").count(), 3);
    assert!(folder.path().join("proposed.html").is_file());
}
