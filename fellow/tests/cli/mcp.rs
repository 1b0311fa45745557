//! `fellow mcp`, and `mcp_servers`, for which a second `fellow` is the server.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::{
    project::{BINARY, Project, finish, offered},
    server::{Script, Server},
};

/// The answers of `fellow mcp` to these requests. It must end when its input does.
pub(crate) async fn served(
    project: &Project,
    args: &[&str],
    requests: &[(&str, Value)],
) -> Vec<Value> {
    let mut server = project.start(&[&["mcp"], args].concat());
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let mut answers = Vec::new();
    for (id, (method, params)) in [("initialize", hello)].iter().chain(requests).enumerate() {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        input
            .write_all(format!("{request}\n").as_bytes())
            .await
            .unwrap();
        let answer: Value =
            serde_json::from_str(&output.next_line().await.unwrap().unwrap()).unwrap();
        match id {
            0 => input
                .write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")
                .await
                .unwrap(),
            _ => answers.push(answer["result"].clone()),
        }
    }
    drop(input);
    finish(server).await.exits(0);
    answers
}

#[tokio::test]
async fn the_default_commands_are_served_under_their_policies_with_no_key() {
    let project = Project::new();
    project.write("a.txt", "content");
    let call = |name| {
        (
            "tools/call",
            json!({"name": name, "arguments": {"filepath": "a.txt"}}),
        )
    };
    let answers = served(
        &project,
        &[],
        &[
            ("tools/list", json!({})),
            call("view_file"),
            call("delete_file"),
        ],
    )
    .await;
    assert_eq!(answers[0]["tools"].as_array().unwrap().len(), 16);
    assert_eq!(answers[1]["content"][0]["text"], "content");
    assert!(answers[2]["isError"] == true && project.has("a.txt"));
    served(&project, &["--yes"], &[call("delete_file")]).await;
    assert!(!project.has("a.txt"));
    project.fellow(&["mcp"]).await.exits(0);
}

#[tokio::test]
async fn a_configured_server_needs_trust_and_its_tools_must_be_listed() {
    let mut project = Project::new();
    project.write("a.txt", "content");
    let model = project
        .model([
            Script::call("files_view_file", json!({"filepath": "a.txt"})),
            Script::text("Done."),
        ])
        .await;
    let config = |commands: Value| {
        let server = json!({"command": BINARY, "args": ["mcp", "--commands", r#"["view_file"]"#]});
        json!({"task": "Go.", "planning": {"active": false}, "commands": commands, "mcp_servers": {"files": server}}).to_string()
    };
    project
        .with(&config(json!(["files"])), &["--yes"])
        .await
        .fails("may not start the MCP server `files`");
    project.fellow(&["trust"]).await.exits(0);

    project
        .with(&config(json!(["files_view_file"])), &[])
        .await
        .exits(0);
    assert_eq!(
        (offered(&model.last().body), model.last().last_text()),
        (vec!["files_view_file"], "content")
    );
    project
        .with(&config(json!([])), &[])
        .await
        .exits(0)
        .warns("No tool of the MCP server `files`");
    assert!(
        model
            .last()
            .last_text()
            .starts_with("[ERROR] unknown command")
    );

    let commands = json!({"files_view_file": {"policies": []}, "files": {"policies": ["require_user_confirmation"]}});
    let listed = project
        .with(&config(commands), &["commands"])
        .await
        .exits(0);
    listed
        .prints("files_view_file  mcp:files  deny_if")
        .prints("files_make_plan  mcp:files  require_user_confirmation");
    project
        .with("mcp_servers:\n  a: {command: ./missing}", &["commands"])
        .await
        .fails("line 2, at `mcp_servers.a`");
    project
        .with("mcp_servers:\n  a: {args: [b]}", &["commands"])
        .await
        .fails("either `command`");
}

#[tokio::test]
async fn a_url_needs_trust_only_to_be_sent_a_variable() {
    let mut project = Project::new();
    let server = Server::start([Script::new(401, "")]).await;
    project.set("SERVICE", "private");
    let config = |value: &str| {
        json!({"mcp_servers": {"a": {"url": server.url, "headers": {"x-pass": value}}}}).to_string()
    };
    project
        .with(&config("${SERVICE}"), &["commands"])
        .await
        .fails("may not send the variable SERVICE");
    assert!(server.received().is_empty());
    project
        .with(&config("public"), &["commands"])
        .await
        .fails("mcp_servers.a");
    assert_eq!(server.last().headers["x-pass"], "public");
    project.fellow(&["trust"]).await.exits(0);
    project
        .with(&config("${SERVICE}"), &["commands"])
        .await
        .fails("mcp_servers.a");
    assert_eq!(server.last().headers["x-pass"], "private");
}

#[cfg(unix)]
#[tokio::test]
async fn servers_as_claude_code_and_cursor_write_them_work() {
    let mut project = Project::new();
    project.set("WHO", "ada");
    project.write("tools/a.txt", "in tools");
    project.write("tools/vars", "FROM_FILE='x y'");
    project.fellow(&["trust"]).await.exits(0);
    let server = json!({
        "type": "stdio", "command": "sh", "cwd": "tools", "envFile": "${workspaceFolder}/tools/vars",
        "args": ["-c", r#"echo "$MODE $USER $FROM_FILE" > seen; exec "$0" mcp"#, BINARY],
        "env": {"MODE": "${MODE:-dev}", "USER": "${env:WHO}"},
    });
    for key in ["mcpServers", "mcp_servers"] {
        project.write(".mcp.json", json!({key: {"notes": server}}).to_string());
        let flags = ["--config", ".mcp.json", "--commands", r#"["notes"]"#];
        let call = ["call", "notes_view_file", r#"{"filepath": "a.txt"}"#];
        project
            .fellow(&[&flags[..], &call].concat())
            .await
            .exits(0)
            .prints("in tools");
        assert_eq!(project.read("tools/seen"), "dev ada x y\n");
    }
    let old = "mcpServers:\n  a: {type: sse, url: 'http://127.0.0.1:9/sse'}";
    project
        .with(old, &["commands"])
        .await
        .fails("line 2")
        .warns("SSE");
}

#[tokio::test]
async fn a_server_can_be_on_demand_but_for_one_tool() {
    let mut project = Project::new();
    project.write("a.txt", "content");
    project.fellow(&["trust"]).await.exits(0);
    let call = json!({"name": "files_view_file", "arguments": {"filepath": "a.txt"}});
    let model = project
        .model([Script::call("call_command", call), Script::text("Done.")])
        .await;
    let config = json!({
        "commands": {"files": null, "files_list_files": {"on_demand": false}},
        "mcp_servers": {"files": {"command": BINARY, "args": ["mcp"], "on_demand": true}},
    });
    project.write("other.yml", config.to_string());
    project
        .fellow(&["--config", "other.yml", "--task", "Go."])
        .await
        .exits(0);
    assert_eq!(
        offered(&model.last().body),
        [
            "call_command",
            "files_list_files",
            "find_commands",
            "make_plan"
        ]
    );
    assert_eq!(model.last().last_text(), "content");
}
