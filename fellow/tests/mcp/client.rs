//! Connecting, naming and calling.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use axum::{Router, http::StatusCode, response::Redirect, routing::post};
use fellow::{
    Agent, Command, Context, Error, ErrorKind, Registry, Stop, mcp::Remote,
    policy::RequireUserConfirmation, testing::ScriptedClient,
};
use serde_json::{Value, json};

use crate::{
    Site, call, eventually,
    mock::{Mock, greeting, saying, tool},
    names,
};

async fn failure(remote: Remote) -> Error {
    remote.connect(&Registry::new()).await.unwrap_err()
}

#[tokio::test]
async fn every_page_is_read_and_every_request_has_the_headers() {
    let mock = Mock::of(["e", "d", "c", "b", "a"].map(tool)).await;
    let remote = mock
        .remote()
        .header("Authorization", "Bearer secret\n")
        .prefix("my");
    assert!(!format!("{remote:?}").contains("secret"));
    let tools = remote.connect(&Registry::new()).await.unwrap();
    assert_eq!(names(&tools), ["my_e", "my_d", "my_c", "my_b", "my_a"]);
    assert_eq!(call(&tools, "my_a", saying("hello")).await.text(), "hello");
    assert_eq!(mock.received("tools/call")[0].1["params"]["name"], "a");
    for method in ["initialize", "tools/list", "tools/call"] {
        assert_eq!(mock.received(method)[0].0["authorization"], "Bearer secret");
    }
}

#[tokio::test]
async fn names_are_legal_distinct_and_independent_of_the_list() {
    let long = "x".repeat(70);
    let listed = ["a.b", "a_b", "a/b", "größe", "", &long, &format!("{long}y")];
    let mock = Mock::of(listed.map(tool)).await;
    let tools = mock.tools().await;
    assert_eq!(names(&tools)[..2], ["a_b_108bf50c", "a_b"]);
    Agent::builder(ScriptedClient::new())
        .commands(tools.clone())
        .build()
        .unwrap();

    assert_eq!(tools.len(), listed.len());
    for (given, own) in names(&tools).into_iter().zip(listed) {
        call(&tools, given, saying("")).await;
        assert_eq!(
            mock.received("tools/call").pop().unwrap().1["params"]["name"],
            own
        );
        assert_eq!(
            names(&Mock::of([tool(own), tool(own)]).await.tools().await),
            [given]
        );
    }
}

#[tokio::test]
async fn a_remote_tool_replaces_nothing() {
    let local = Command::from_schema("read", "Reads.", json!({}), |_, _| async { "local" });
    let mut registry = Registry::from(local);
    let mock = Mock::of([tool("read")]).await;
    for _ in 0..2 {
        let tools = mock.remote().connect(&registry).await.unwrap();
        registry.merge(tools);
    }
    assert_eq!(registry.len(), 3);
    assert_eq!(call(&registry, "read", "{}").await.text(), "local");
    assert_eq!(
        call(&registry, names(&registry)[2], saying("remote"))
            .await
            .text(),
        "remote"
    );
}

#[tokio::test]
async fn hints_count_only_from_a_trusted_server() {
    let hinted = |hint: &str| {
        let mut tool = tool(hint);
        tool["annotations"] = json!({hint: true});
        tool
    };
    let mock = Mock::of([
        hinted("readOnlyHint"),
        hinted("idempotentHint"),
        tool("plain"),
    ])
    .await;
    let effects = |tools: Registry| -> Vec<_> {
        tools
            .iter()
            .map(|command| (command.is_read_only(), command.is_idempotent()))
            .collect()
    };
    assert_eq!(effects(mock.tools().await), [(false, false); 3]);
    let trusted = mock
        .remote()
        .trusted(true)
        .connect(&Registry::new())
        .await
        .unwrap();
    assert_eq!(
        effects(trusted),
        [(true, true), (false, true), (false, false)]
    );
}

#[tokio::test]
async fn a_whole_server_can_be_repeatable() {
    let mock = Mock::of(["click", "scroll"].map(tool)).await;
    for repeatable in [false, true] {
        let remote = mock.remote().repeatable(repeatable);
        let tools = remote.connect(&Registry::new()).await.unwrap();
        let marks: Vec<_> = tools.iter().map(Command::is_repeatable).collect();
        assert_eq!(marks, [repeatable; 2]);
    }
}

#[tokio::test]
async fn calls_are_validated_guarded_and_capped_like_any_other() {
    let mock = Mock::of([tool("free"), tool("guarded")]).await;
    let mut tools = mock.tools().await;
    tools.policy_for("guarded", RequireUserConfirmation::default());
    let invalid = call(&tools, "free", json!({"count": "many"})).await;
    assert!(
        invalid.text().starts_with("[ERROR] invalid arguments"),
        "{invalid}"
    );
    assert!(
        call(&tools, "guarded", saying(""))
            .await
            .text()
            .starts_with("[ERROR] denied")
    );
    assert!(mock.received("tools/call").is_empty());

    let context = Context::builder().max_output(100).build();
    let capped = tools
        .call("free", saying(&"x".repeat(1000)), &context)
        .await;
    assert!(
        capped.text().len() <= 100 && capped.text().contains("bytes cut"),
        "{capped}"
    );
}

#[tokio::test]
async fn a_hung_call_times_out() {
    let mock = Mock::of([tool("hang")]).await;
    let remote = mock.remote().timeout(Duration::from_millis(50));
    let output = call(
        &remote.connect(&Registry::new()).await.unwrap(),
        "hang",
        "{}",
    )
    .await;
    assert!(
        output
            .text()
            .starts_with("[ERROR] `hang` timed out after 50ms"),
        "{output}"
    );
}

#[tokio::test]
async fn cancelling_a_run_reaches_the_server() {
    let mock = Mock::of([tool("hang")]).await;
    let tools = mock.tools().await;
    let model = ScriptedClient::new().call("hang", "{}");
    let agent = Agent::builder(model)
        .commands(tools.clone())
        .build()
        .unwrap();
    let (cancel, cancelled) = tokio::sync::oneshot::channel::<()>();
    let run = tokio::spawn(agent.run("Go.").cancel_on(cancelled).into_future());
    eventually("the call arrives", || {
        !mock.received("tools/call").is_empty()
    })
    .await;
    cancel.send(()).unwrap();
    assert_eq!(run.await.unwrap().unwrap().stop(), Stop::Cancelled);

    let notices = || mock.received("notifications/cancelled");
    eventually("the server is told", || !notices().is_empty()).await;
    assert_eq!(
        notices()[0].1["params"]["requestId"],
        mock.received("tools/call")[0].1["id"]
    );
    assert_eq!(
        call(&tools, "hang", saying("still here")).await.text(),
        "still here"
    );
}

#[tokio::test]
async fn a_server_without_the_handshake_is_discovered() {
    let mock = Mock::start(|method, _| match method {
        "initialize" => json!({"error": {"code": -32601, "message": "Method not found"}}),
        "server/discover" => json!({"result": {
            "resultType": "complete", "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private",
        }}),
        "tools/list" => json!({"result": {"resultType": "complete", "tools": [tool("a")]}}),
        _ => saying("new")["reply"].clone(),
    })
    .await;
    assert_eq!(call(&mock.tools().await, "a", "{}").await.text(), "new");
    assert_eq!(
        mock.received("tools/call")[0].0["mcp-protocol-version"],
        "2026-07-28"
    );
}

#[tokio::test]
async fn connecting_ends_whatever_the_server_does() {
    let silent = Mock::start(|_, _| Value::Null).await;
    let late = failure(silent.remote().connect_timeout(Duration::from_millis(50))).await;
    assert_eq!(late.kind(), ErrorKind::Timeout);

    let endless = Mock::start(|method, params| match method {
        "initialize" => greeting(),
        _ => {
            let next = params["cursor"].as_str().unwrap_or_default().to_owned() + "+";
            json!({"result": {"tools": [], "nextCursor": next}})
        }
    });
    let endless = failure(endless.await.remote()).await;
    assert!(endless.message().contains("within 1000 pages"), "{endless}");

    let refusing = Mock::start(|_, _| json!({"error": {"code": 1, "message": "closed today"}}));
    let refused = failure(refusing.await.remote().prefix("shop")).await;
    assert_eq!(
        refused.message(),
        "cannot connect to the MCP server `shop`: closed today"
    );
}

#[tokio::test]
async fn http_failures_name_their_cause_and_no_secret() {
    let other = Mock::of([]).await;
    let elsewhere = Redirect::temporary(&other.site.url);
    let site = Site::start(
        Router::new()
            .route(
                "/mcp/key",
                post((StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")])),
            )
            .route("/mcp/moved", post(elsewhere)),
    )
    .await;
    let at = |path| Remote::http(format!("{}/{path}?key=secret", site.url));
    assert_eq!(failure(at("key")).await.kind(), ErrorKind::Authentication);
    for (path, status) in [("moved", "307"), ("missing", "404")] {
        let error = format!("{:?}", failure(at(path)).await);
        assert!(
            error.contains(status) && !error.contains("secret"),
            "{error}"
        );
    }
    assert!(other.received("initialize").is_empty());

    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/mcp?key=secret", unheard.local_addr().unwrap());
    let error = format!("{:?}", failure(Remote::http(url)).await);
    assert!(
        error.contains("refused") && !error.contains("secret"),
        "{error}"
    );
}

#[tokio::test]
async fn mistakes_in_the_set_up_are_named() {
    let mock = Mock::of([]).await;
    for (remote, expected) in [
        (
            Remote::http("mcp"),
            "needs a URL that starts with http:// or https://",
        ),
        (
            mock.remote().args(["-v"]),
            "is a URL, and so takes no `args`",
        ),
        (
            mock.remote().header("x-key", "a\nsecret"),
            "the header \"x-key\"",
        ),
        (
            Remote::stdio("server").header("a", "b"),
            "is a program, and so takes no `header`",
        ),
        (
            Remote::stdio("no-such-program"),
            "cannot start \"no-such-program\"",
        ),
        (
            Remote::stdio("server").current_dir("nowhere"),
            "there is no folder nowhere",
        ),
    ] {
        let error = failure(remote).await;
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert!(
            error.message().contains(expected) && !error.message().contains("secret"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_repeated_cursor_ends_the_list() {
    for cursor in ["", "again"] {
        let mock = Mock::start(move |method, _| match method {
            "initialize" => greeting(),
            _ => json!({"result": {"tools": [tool("a"), tool("b")], "nextCursor": cursor}}),
        });
        assert_eq!(names(&mock.await.tools().await), ["a", "b"]);
    }
}

#[tokio::test]
async fn the_server_gets_the_arguments_as_they_were_sent() {
    let mut archive = tool("a");
    archive["inputSchema"]["properties"]["archived"] = json!({"type": "boolean", "default": true});
    let mock = Mock::of([archive]).await;
    let mut sent = saying("");
    sent["undeclared"] = Value::Null;
    call(&mock.tools().await, "a", &sent).await;
    assert_eq!(
        mock.received("tools/call")[0].1["params"]["arguments"],
        sent
    );
}

#[tokio::test]
async fn any_401_or_403_while_connecting_is_an_authentication_error() {
    for refused in ["initialize", "tools/list"] {
        for status in [401, 403] {
            let mock = Mock::start(move |method, _| {
                if method == refused {
                    json!({"status": status})
                } else {
                    greeting()
                }
            });
            let error = failure(mock.await.remote()).await;
            assert_eq!(error.kind(), ErrorKind::Authentication, "{error}");
        }
    }
}

#[tokio::test]
async fn each_request_gets_a_fresh_token() {
    let mock = Mock::of([tool("a")]).await;
    let issued = AtomicU32::new(0);
    let remote = mock.remote().api_key_with(move || {
        let number = issued.fetch_add(1, Ordering::Relaxed);
        async move { Ok::<_, Error>(format!("token-{number}")) }
    });
    let tools = remote.connect(&Registry::new()).await.unwrap();
    call(&tools, "a", saying("")).await;
    call(&tools, "a", saying("")).await;
    assert_eq!(
        mock.received("initialize")[0].0["authorization"],
        "Bearer token-0"
    );
    let calls = mock.received("tools/call");
    assert_ne!(calls[0].0["authorization"], calls[1].0["authorization"]);

    let error = failure(
        mock.remote()
            .api_key_with(|| async { Err("vault is sealed") }),
    )
    .await;
    assert_eq!(error.kind(), ErrorKind::Authentication);
    assert!(error.message().contains("vault is sealed"), "{error}");
}
