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
        let server = json!({"command": BINARY, "args": ["mcp", "--commands", r#"["view_file", "make_plan"]"#]});
        json!({"task": "Go.", "planning": {"active": false}, "commands": commands, "mcp_servers": {"files": server}}).to_string()
    };
    project
        .with(&config(json!(["files"])), &["--yes"])
        .await
        .fails("may not start the MCP server `files`");
    project.fellow(&["trust"]).await.exits(0);

    project
        .with(&config(json!({"files_view_file": {"ask": false}})), &[])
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
        .with(
            "mcp_servers:\n  a: {command: ./missing}\ncommands: [a]",
            &["commands"],
        )
        .await
        .fails("line 2, at `mcp_servers.a`");
    project
        .with(
            "mcp_servers:\n  a: {args: [b]}\ncommands: [a]",
            &["commands"],
        )
        .await
        .fails("either `command`");
}

#[tokio::test]
async fn a_url_needs_trust_only_to_be_sent_a_variable() {
    let mut project = Project::new();
    let server = Server::start([Script::new(401, "")]).await;
    project.set("SERVICE", "private");
    let config = |value: &str| {
        json!({"commands": ["a"], "mcp_servers": {"a": {"url": server.url, "headers": {"x-pass": value}}}}).to_string()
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
        let call = [
            "--yes",
            "call",
            "notes_view_file",
            r#"{"filepath": "a.txt"}"#,
        ];
        project
            .fellow(&[&flags[..], &call].concat())
            .await
            .exits(0)
            .prints("in tools");
        assert_eq!(project.read("tools/seen"), "dev ada x y\n");
    }
    let old = "mcpServers:\n  a: {type: sse, url: 'http://127.0.0.1:9/sse'}\ncommands: [a]";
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
        "mcp_servers": {"files": {"command": BINARY, "args": ["mcp"], "on_demand": true, "trusted": true}},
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

/// A server with these tools, whose calls all succeed.
async fn server_with(tools: Value) -> String {
    let answer = async move |axum::Json(message): axum::Json<Value>| {
        let result = match message["method"].as_str().unwrap() {
            "initialize" => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "db", "version": "1"}})
            }
            "tools/list" => json!({"tools": tools}),
            "tools/call" => json!({"content": [{"type": "text", "text": "it ran"}]}),
            _ if message["id"].is_null() => return Err(axum::http::StatusCode::ACCEPTED),
            _ => return Err(axum::http::StatusCode::BAD_REQUEST),
        };
        Ok(axum::Json(
            json!({"jsonrpc": "2.0", "id": message["id"], "result": result}),
        ))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let app = axum::Router::new().route("/", axum::routing::post(answer));
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name == "read"}})
}

#[tokio::test]
async fn a_tool_asks_unless_a_trusted_config_says_that_it_need_not() {
    let mut project = Project::new();
    let url = server_with(json!([tool("drop_table"), tool("read")])).await;
    let _model = project.model([Script::call("db_drop_table", "{}")]).await;
    let config = |commands: Value, trusted: bool| {
        json!({"commands": commands, "mcp_servers": {"db": {"url": url, "trusted": trusted}}})
            .to_string()
    };
    let listed = config(json!(["db"]), false);
    project.with(&listed, &["--task", "Go."]).await.exits(3);
    project
        .with(&listed, &["call", "db_read"])
        .await
        .fails("pass --yes");
    let believed = config(json!(["db"]), true);
    let unasked = config(
        json!({"db": {"ask": false}, "db_drop_table": {"ask": true}}),
        false,
    );
    for config in [&believed, &unasked] {
        project
            .with(config, &["call", "db_read"])
            .await
            .fails("is not trusted");
    }
    project.fellow(&["trust"]).await.exits(0);
    for config in [&believed, &unasked] {
        project
            .with(config, &["call", "db_read"])
            .await
            .exits(0)
            .prints("it ran");
        project
            .with(config, &["call", "db_drop_table"])
            .await
            .fails("pass --yes");
    }
}

#[tokio::test]
async fn a_server_can_be_repeatable_but_for_one_tool() {
    let url = server_with(json!([tool("click"), tool("pay")])).await;
    let config = json!({
        "commands": {"web": null, "web_pay": {"repeatable": false}},
        "mcp_servers": {"web": {"url": url, "repeatable": true}},
    });
    let config = fellow::Config::from_yaml(&config.to_string()).unwrap();
    let registry = config
        .registry(fellow::Catalog::new().connect(&config).await.unwrap())
        .unwrap();
    let is_repeatable = |name| registry.get(name).unwrap().is_repeatable();
    assert!(is_repeatable("web_click") && !is_repeatable("web_pay"));
}

#[tokio::test]
async fn a_tool_that_is_left_out_or_renamed_is_named_with_the_reason() {
    let project = Project::new();
    let schema = json!({"type": "object", "properties": {"a": {"$ref": "other.json"}}});
    let url = server_with(json!([{"name": "split", "inputSchema": schema}, tool("command")])).await;
    for (commands, args) in [
        (json!(["run"]), &["commands"][..]),
        (json!([]), &["commands", "--all"]),
    ] {
        let config = json!({"commands": commands, "mcp_servers": {"run": {"url": url}}});
        let ran = project.with(&config.to_string(), args).await.exits(0);
        let ran = ran.warns("`split` is left out").warns("other.json");
        ran.warns("`command` is called `run_command_")
            .prints("mcp:run");
    }
}

#[tokio::test]
async fn only_enabled_servers_start_and_another_clients_harmless_key_is_a_warning() {
    let project = Project::new();
    project.fellow(&["trust"]).await.exits(0);
    let url = server_with(json!([tool("read")])).await;
    let servers = json!({"mcpServers": {
        "db": {"url": url, "alwaysAllow": ["read"], "timeout": 60, "disabled": false},
        "broken": {"command": "./missing"},
        "old": {"type": "sse", "url": url},
        "off": {"url": url, "disabled": true},
    }});
    assert!(crate::schema::accepts(
        &json!({"mcpServers": {"db": servers["mcpServers"]["db"]}})
    ));
    let with = async |commands: &str, args: &[&str]| {
        project
            .with(
                &format!("{servers:#}"),
                &[&["--commands", commands], args].concat(),
            )
            .await
    };
    let ran = with(r#"["db_read"]"#, &["commands"]).await.exits(0);
    ran.prints("require_user_confirmation")
        .warns("`mcp_servers.db.alwaysAllow`: this key is another client's");
    with("[]", &["commands", "--all"])
        .await
        .exits(0)
        .prints("db_read")
        .warns("mcp_servers.broken");
    with(r#"["broken"]"#, &["commands"])
        .await
        .fails("mcp_servers.broken");
    with(r#"["off"]"#, &["commands"]).await.fails("is disabled");
    let restricting = "mcpServers:\n  db:\n    url: a\n    excludeTools: [drop_table]";
    project
        .with(restricting, &["commands"])
        .await
        .fails("line 4")
        .warns("unknown key `excludeTools`");
}
