//! A registry served over HTTP.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::{Router, extract::Request, http::StatusCode, middleware::map_request};
use fellow::{
    CommandError, CommandOutput, Context, Document, ErrorKind, Image, Registry, State, command,
    commands,
    mcp::{Remote, Server},
};
use serde_json::{Value, json};

use crate::{
    PATIENCE, Site, call, eventually,
    shop::{self, Ledger, request, response, send},
};

async fn connect(remote: Remote) -> Registry {
    remote
        .trusted(true)
        .connect(&Registry::new())
        .await
        .unwrap()
}

#[tokio::test]
async fn commands_are_the_same_at_the_other_end() {
    let site = Site::of(Ledger::default().server()).await;
    let tools = connect(Remote::http(&site.url)).await;
    let describe = |registry: &Registry| -> Vec<_> {
        let all = registry.iter().map(|c| {
            json!([
                c.name(),
                c.description(),
                c.spec().parameters(),
                c.is_read_only(),
                c.is_idempotent()
            ])
        });
        all.collect()
    };
    assert_eq!(describe(&tools), describe(&shop::registry()));
    assert_eq!(call(&tools, "gross", json!({"cents": 4})).await.text(), "8");
    assert_eq!(
        call(&tools, "logo", "{}").await.images(),
        [Image::new("image/png", [1, 2, 3])]
    );
    assert_eq!(call(&tools, "fail", "{}").await.text(), "[ERROR] sold out");
}

#[tokio::test]
async fn a_call_goes_through_the_whole_pipeline() {
    let ledger = Ledger::default();
    let context = ledger
        .context()
        .map_output(|_, output| output.map_text(|text| text + "!"));
    let site = Site::of(ledger.server().context(context)).await;
    for (cents, is_error, expected) in [
        (json!("4"), false, "8!"),
        (json!(1000), true, "[ERROR] denied: too much!"),
        (json!([]), true, "[ERROR] invalid arguments for `gross`"),
    ] {
        let reply = send(
            &site,
            json!({"name": "gross", "arguments": {"cents": cents}}),
        )
        .await;
        assert_eq!(reply["result"]["isError"], is_error, "{reply}");
        let text = reply["result"]["content"][0]["text"].as_str().unwrap();
        assert!(text.starts_with(expected), "{text}");
    }
    let unknown = send(&site, json!({"name": "gros"})).await;
    assert_eq!(unknown["error"]["code"], -32602);
    assert!(
        unknown["error"]["message"]
            .as_str()
            .unwrap()
            .contains("are: gross,")
    );
}

#[tokio::test]
async fn a_client_that_gives_up_cancels_the_call_with_or_without_a_session() {
    let ledger = Ledger::default();
    let site = Site::of(ledger.server()).await;
    let tools = connect(Remote::http(&site.url)).await;
    tokio::select! {
        output = call(&tools, "wait", "{}") => panic!("{output}"),
        () = eventually("it starts", || ledger.deeds().len() == 1) => {}
    }
    eventually("it is cancelled", || {
        ledger.deeds() == ["waiting", "cancelled"]
    })
    .await;
    tokio::select! {
        reply = send(&site, json!({"name": "wait"})) => panic!("{reply}"),
        () = eventually("it starts", || ledger.deeds().len() == 3) => {}
    }
    eventually("it is cancelled", || {
        ledger.deeds()[2..] == ["waiting", "cancelled"]
    })
    .await;
}

#[tokio::test]
async fn memory_lasts_for_a_session_and_an_expired_one_is_opened_again() {
    /// Gives the key of the call before this one, and then this one's.
    #[command]
    fn keys(ctx: &Context) -> String {
        let before: Option<String> = ctx.memory().get("key").unwrap();
        ctx.memory().set("key", ctx.idempotency_key()).unwrap();
        format!("{} {}", before.unwrap_or_default(), ctx.idempotency_key())
    }
    let expire = Arc::new(AtomicBool::new(false));
    let expiring = map_request({
        let expire = expire.clone();
        move |request: Request| {
            let is_expired = request.method() == "POST" && expire.swap(false, SeqCst);
            async move {
                if is_expired {
                    Err(StatusCode::NOT_FOUND)
                } else {
                    Ok(request)
                }
            }
        }
    });
    let service = Server::new(commands![keys]).http().unwrap();
    let site = Site::start(Router::new().route_service("/mcp", service).layer(expiring)).await;
    let tools = connect(Remote::http(&site.url)).await;
    let next = async || {
        let output = call(&tools, "keys", "{}").await;
        output
            .text()
            .split_once(' ')
            .map(|(a, b)| (a.to_owned(), b.to_owned()))
            .unwrap()
    };
    let first = next().await;
    let second = next().await;
    assert_eq!(second.0, first.1);
    assert_ne!(second.1, first.1);
    expire.store(true, SeqCst);
    assert_eq!(next().await.0, "");
}

#[tokio::test]
async fn a_request_past_the_size_limit_is_refused() {
    let site = Site::of(Ledger::default().server()).await;
    let call = json!({"name": "logo", "arguments": {"padding": "x".repeat(4 << 20)}});
    assert_eq!(
        request(&site.url, call, json!({}))
            .send()
            .await
            .unwrap()
            .status(),
        413
    );
}

#[tokio::test]
async fn only_allowed_hosts_and_origins_get_through() {
    let server = Ledger::default().server();
    let strict = Site::of(server.clone()).await;
    let open = Site::of(
        server
            .allow_host("shop.test")
            .allow_origin("https://app.test/"),
    )
    .await;
    for (site, header, value, status) in [
        (&strict, "host", "localhost:1", 200),
        (&strict, "host", "shop.test", 403),
        (&strict, "origin", "https://app.test", 403),
        (&strict, "origin", "null", 403),
        (&strict, "origin", "http://127.0.0.1:1", 403),
        (&strict, "origin", strict.url.trim_end_matches("/mcp"), 200),
        (&open, "host", "shop.test:8443", 200),
        (&open, "host", "other.test", 403),
        (&open, "origin", "https://app.test", 200),
        (&open, "origin", "https://app.test:444", 403),
        (&open, "origin", "http://app.test", 403),
    ] {
        let request = request(&site.url, json!({"name": "logo"}), json!({})).header(header, value);
        assert_eq!(
            request.send().await.unwrap().status(),
            status,
            "{header}: {value}"
        );
    }
}

#[tokio::test]
async fn middleware_supplies_the_current_user() {
    struct User(String);
    /// Says who the user is.
    #[command]
    fn whoami(user: State<User>) -> String {
        user.0.clone()
    }
    async fn sign_in(mut request: Request) -> Request {
        if let Some(name) = request.headers().get("x-user") {
            let user = User(name.to_str().unwrap().to_owned());
            request
                .extensions_mut()
                .insert(Context::builder().state(user));
        }
        request
    }
    let service = Server::new(commands![whoami]).http().unwrap();
    let site = Site::start(
        Router::new()
            .route_service("/mcp", service)
            .layer(map_request(sign_in)),
    );
    let site = site.await;

    let tools = connect(Remote::http(&site.url).header("x-user", "Ada")).await;
    assert_eq!(call(&tools, "whoami", "{}").await.text(), "Ada");
    let asking = || request(&site.url, json!({"name": "whoami"}), json!({}));
    let grace = response(asking().header("x-user", "Grace")).await;
    assert_eq!(grace["result"]["content"][0]["text"], "Grace");
    assert_eq!(response(asking()).await["result"]["isError"], true);
}

#[tokio::test]
async fn closing_lets_a_graceful_shutdown_finish() {
    let ledger = Ledger::default();
    let service = ledger.server().http().unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let app = Router::new().route_service("/", service.clone());
    let watched = ledger.clone();
    let serving = axum::serve(listener, app).with_graceful_shutdown(async move {
        eventually("a call is open", || !watched.deeds().is_empty()).await;
        service.close();
    });
    let serving = tokio::spawn(serving.into_future());
    let tools = connect(Remote::http(url)).await;
    assert!(call(&tools, "wait", "{}").await.is_error());
    tokio::time::timeout(PATIENCE, serving)
        .await
        .unwrap()
        .unwrap()
        .unwrap();
}

#[tokio::test]
async fn mistakes_in_the_set_up_are_named_before_serving() {
    let server = || Ledger::default().server();
    let misnamed = Server::new(shop::registry().get("logo").unwrap().clone().renamed("a b"));
    for (error, expected) in [
        (
            Server::new(shop::registry()).stdio().await.unwrap_err(),
            "`pay` needs State<",
        ),
        (misnamed.http().unwrap_err(), "`a b` cannot be used"),
        (
            server().allow_host("https://shop.test").http().unwrap_err(),
            "is not a host",
        ),
        (
            server().allow_origin("app.test").http().unwrap_err(),
            "is not an origin",
        ),
    ] {
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert!(error.message().contains(expected), "{error}");
    }
}

#[tokio::test]
async fn arguments_reach_the_call_path_as_the_client_wrote_them() {
    let site = Site::of(Ledger::default().server()).await;
    let with = |params: Value, written: &str| {
        let template = crate::shop::request(&site.url, params, json!({}));
        let built = template.try_clone().unwrap().build().unwrap();
        let body = str::from_utf8(built.body().unwrap().as_bytes().unwrap()).unwrap();
        template.body(body.replace(r#""HERE""#, written))
    };
    let lists = format!(r#"{{"a":[{}0]}}"#, "[[[]]],".repeat(100_000));
    for (written, wording) in [
        (r#"{"cents":1,"cents":2}"#, "comes twice"),
        (
            r#"{"cents":25000000000000000001}"#,
            "got 25000000000000000001",
        ),
        (&lists, "too many values"),
    ] {
        let call = with(json!({"name": "gross", "arguments": "HERE"}), written);
        let reply = crate::shop::response(call).await;
        assert!(
            reply["result"]["content"][0]["text"]
                .as_str()
                .unwrap()
                .contains(wording),
            "{reply}"
        );
    }
    let elsewhere = with(json!({"name": "gross", "other": "HERE"}), &lists);
    assert_eq!(elsewhere.send().await.unwrap().status(), 413);
}

/// Counts.
#[fellow::command]
async fn count(#[arg] as_list: bool, ctx: &fellow::Context) -> fellow::Json<Value> {
    ctx.progress(1.0, 2.0, "one");
    ctx.progress(1.0, 2.0, "no further");
    ctx.progress(2.0, None, "");
    fellow::Json(if as_list {
        json!([1, 2])
    } else {
        json!({"secret": "hunter2"})
    })
}

#[tokio::test]
async fn a_json_result_is_served_as_structured_content_after_the_hosts_filter() {
    let redacting = fellow::Context::builder()
        .map_output(|_, output| output.map_text(|text| text.replace("hunter2", "***")));
    let mut registry = crate::shop::registry();
    registry.add(count::command());
    let site = Site::of(fellow::mcp::Server::new(registry).context(redacting)).await;
    for (name, arguments, expected) in [
        ("count", json!({"as_list": false}), json!({"secret": "***"})),
        ("count", json!({"as_list": true}), json!({"result": [1, 2]})),
        ("gross", json!({"cents": 1}), Value::Null),
    ] {
        let reply = crate::shop::send(&site, json!({"name": name, "arguments": arguments})).await;
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        assert_eq!(reply["result"]["structuredContent"], expected);
    }
}

#[tokio::test]
async fn progress_passes_from_a_served_command_to_its_remote_caller_in_order() {
    let site = Site::of(fellow::mcp::Server::new(count::command())).await;
    let remote = fellow::mcp::Remote::http(&site.url);
    let tools = remote.connect(&fellow::Registry::new()).await.unwrap();
    let (heard, progress) = std::sync::mpsc::channel();
    let context = fellow::Context::builder().on_progress(move |progress| {
        heard
            .send((progress.done, progress.total, progress.message.clone()))
            .unwrap();
    });
    let output = tools
        .call("count", r#"{"as_list": true}"#, &context.build())
        .await;
    assert_eq!(output.json::<Vec<u8>>().unwrap(), [1, 2]);
    assert_eq!(
        Vec::from_iter(progress.try_iter()),
        [
            (1.0, Some(2.0), "one".to_owned()),
            (2.0, None, String::new())
        ]
    );
}

#[tokio::test]
async fn documents_are_served_as_embedded_resources() {
    fn pdf() -> Document {
        Document::new("application/pdf", "%PDF-1.7").with_name("q1/q2 ü.pdf")
    }

    /// Exports the books.
    #[command]
    fn export() -> CommandOutput {
        let table = Document::new("text/csv", "a,b");
        let output = CommandOutput::new("Done.").with_document(pdf());
        output.with_document(table)
    }

    let site = Site::of(Server::new(commands![export])).await;
    let reply = send(&site, json!({"name": "export"})).await;
    let content = &reply["result"]["content"];
    assert_eq!(content[1]["resource"]["blob"], pdf().base64());
    assert_eq!(
        content[2],
        json!({"type": "resource", "resource": {"uri": "attachment:///2/", "mimeType": "text/csv", "text": "a,b"}})
    );
    let tools = connect(Remote::http(&site.url)).await;
    assert_eq!(call(&tools, "export", "{}").await.documents(), [pdf()]);
}

#[tokio::test]
async fn an_unknown_outcome_is_unknown_at_the_other_end() {
    /// Wires money.
    #[command]
    fn wire() -> Result<(), CommandError> {
        Err(CommandError::outcome_unknown("the bank hung up"))
    }

    let mut registry = shop::registry();
    registry.merge(commands![wire]);
    let site = Site::of(Server::new(registry)).await;
    let tools = connect(Remote::http(&site.url)).await;
    let lost = call(&tools, "wire", "{}").await;
    assert!(lost.is_outcome_unknown(), "{lost}");
    assert!(
        lost.text().starts_with("[ERROR] the bank hung up"),
        "{lost}"
    );
    assert!(!call(&tools, "fail", "{}").await.is_outcome_unknown());
}
