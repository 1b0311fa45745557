//! The MCP examples, with each other and with the official Python SDK.

#[path = "../../../fellow/tests/mcp/python/sdk.rs"]
mod sdk;

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use crate::{
    example,
    server::{Script, Server},
};

const SERVER: &str = env!("CARGO_BIN_EXE_mcp_server");

fn notepad() -> Command {
    let mut command = Command::new(SERVER);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}

#[tokio::test]
async fn the_client_uses_the_server_on_stdio_and_over_http() {
    let mut listening = notepad().args(["--http", "0"]).spawn().unwrap();
    let mut lines = BufReader::new(listening.stdout.take().unwrap()).lines();
    let url = lines.next_line().await.unwrap().unwrap();
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");

    for target in [SERVER, &url] {
        let calls = [
            ("add_note", r#"{"text": "milk"}"#),
            ("clear_notes", "{}"),
            ("list_notes", "{}"),
        ];
        let model = Server::start([Script::calls(calls), Script::text("Noted.")]).await;
        let mut client = example(env!("CARGO_BIN_EXE_mcp_client"), &model);
        let ran = client.args(["Note milk.", target]).output().await.unwrap();
        let shown = String::from_utf8_lossy(&ran.stderr);
        assert_eq!(String::from_utf8_lossy(&ran.stdout), "Noted.\n", "{shown}");
        assert!(
            shown.contains("<- [ERROR] denied: `clear_notes` needs approval"),
            "{shown}"
        );
        assert_eq!(model.last().last_text(), r#"["milk"]"#);
    }
}

#[tokio::test]
async fn the_server_answers_what_was_piped_in_and_exits_when_stdin_closes() {
    let hello = json!({
        "protocolVersion": "2024-11-05", "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    });
    let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello});
    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let list = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "list_notes"}});
    let typed = format!("\u{feff}{initialize}\r\n{initialized}\r\n\r\nnot JSON\n{list}\n");
    for (input, last_text) in [("", None), (&typed, Some("[]"))] {
        let mut server = notepad().spawn().unwrap();
        server
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .await
            .unwrap();
        let ending = tokio::time::timeout(Duration::from_secs(60), server.wait_with_output());
        let ran = ending.await.unwrap().unwrap();
        assert!(ran.status.success());
        let replies = serde_json::Deserializer::from_slice(&ran.stdout).into_iter::<Value>();
        let last = replies.map(Result::unwrap).last().unwrap_or_default();
        assert_eq!(last["result"]["content"][0]["text"].as_str(), last_text);
    }
}

#[tokio::test]
#[ignore = "needs the Python SDK; .ci/run runs it"]
async fn a_python_client_uses_the_server_on_stdio() {
    for (mode, version) in sdk::MODES {
        let clear = json!(["clear_notes", {}]);
        let list = json!(["list_notes", {}]);
        let calls = json!([["add_note", {"text": "grüß\ndich"}], clear, list, clear, list]);
        let answers = ["decline", "accept"];
        let plan = json!({"server": SERVER, "mode": mode, "calls": calls, "answers": answers});
        let seen = sdk::client(plan).await;
        assert_eq!([&seen["version"], &seen["name"]], [version, "notepad"]);
        assert_eq!(seen["questions"][0], "Delete all notes?\n\nclear_notes {}");
        assert_eq!(
            sdk::results(&seen),
            [
                ("[OK]", false),
                ("[ERROR] denied: the user declined", true),
                (r#"["grüß\ndich"]"#, false),
                ("[OK]", false),
                ("[]", false),
            ]
        );
    }
}

#[tokio::test]
async fn on_stdio_a_request_with_too_many_values_gets_an_error_and_the_next_is_served() {
    let lists = format!("[{}0]", "[[[]]],".repeat(100_000));
    let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {
        "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"},
    }});
    let mut server = notepad().spawn().unwrap();
    let mut stdin = server.stdin.take().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut exchange = async |line: String| {
        stdin.write_all((line + "\n").as_bytes()).await.unwrap();
        replies.next_line().await.unwrap().unwrap()
    };
    exchange(hello.to_string()).await;
    for (id, rest, wording) in [
        (
            1,
            format!(r#""arguments":{{"a":{lists}}}"#),
            "hold too many values",
        ),
        (
            2,
            format!(r#""_meta":{{"a":{lists}}}"#),
            "holds too many values",
        ),
        (
            3,
            r#""arguments":{"text":1.10}"#.to_owned(),
            r#""isError":false"#,
        ),
    ] {
        let head = format!(r#""jsonrpc":"2.0","id":{id},"method":"tools/call""#);
        let reply = exchange(format!(
            r#"{{{head},"params":{{"name":"add_note",{rest}}}}}"#
        ))
        .await;
        assert!(
            reply.contains(&format!(r#""id":{id}"#)) && reply.contains(wording),
            "{reply}"
        );
    }
}
