//! A policy's ask, for a client that repeats its request with the answer.

use std::time::Duration;

use axum::{Router, extract::Request, middleware::map_request};
use fellow::mcp::Caller;
use serde_json::{Value, json};

use crate::{
    Site,
    shop::{Ledger, request, response, send},
};

fn payment(cents: u32) -> Value {
    json!({"name": "pay", "arguments": {"cents": cents}})
}

fn answering(mut call: Value, asked: &Value, action: &str) -> Value {
    assert_eq!(asked["result"]["resultType"], "input_required", "{asked}");
    call["requestState"] = asked["result"]["requestState"].clone();
    call["inputResponses"] = json!({"approval": {"action": action}});
    call
}

fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("{reply}"))
}

#[tokio::test]
async fn only_an_acceptance_runs_the_call() {
    let ledger = Ledger::default();
    let site = Site::of(ledger.server()).await;
    for (action, expected) in [
        ("decline", "[ERROR] denied: the user declined"),
        ("cancel", "[ERROR] denied: the user declined"),
        (
            "nonsense",
            "[ERROR] denied: it needs approval, and the user could not be asked",
        ),
        ("accept", "[OK]"),
    ] {
        let asked = send(&site, payment(5)).await;
        let form = &asked["result"]["inputRequests"]["approval"]["params"];
        assert_eq!(form["message"], "Pay?\n\npay {\"cents\":5}");
        assert!(ledger.deeds().is_empty());
        assert_eq!(
            text(&send(&site, answering(payment(5), &asked, action)).await),
            expected
        );
    }
    assert_eq!(ledger.deeds(), ["paid 5"]);
}

#[tokio::test]
async fn an_answer_counts_once_and_only_for_the_call_that_was_asked_about() {
    let ledger = Ledger::default();
    let site = Site::of(ledger.server()).await;
    let asked = send(&site, payment(5)).await;
    let other = send(&site, answering(payment(500), &asked, "accept")).await;
    assert_eq!(other["error"]["code"], -32602);

    let mut unasked = answering(payment(5), &asked, "accept");
    unasked.as_object_mut().unwrap().remove("requestState");
    assert_eq!(
        send(&site, unasked).await["result"]["resultType"],
        "input_required"
    );

    let accepting = answering(payment(5), &asked, "accept");
    assert_eq!(text(&send(&site, accepting.clone()).await), "[OK]");
    assert_eq!(send(&site, accepting).await["error"]["code"], -32602);
    assert_eq!(ledger.deeds(), ["paid 5"]);
}

#[tokio::test]
async fn a_question_expires() {
    let ledger = Ledger::default();
    let site = Site::of(ledger.server()).await;
    let asked = send(&site, payment(5)).await;
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(31 * 60)).await;
    tokio::time::resume();
    let late = send(&site, answering(payment(5), &asked, "accept")).await;
    assert_eq!(
        text(&late),
        "[ERROR] denied: the user did not answer in time"
    );
    assert!(ledger.deeds().is_empty());
}

#[tokio::test]
async fn questions_past_the_limit_are_denied() {
    let site = Site::of(Ledger::default().server()).await;
    let asking = request(&site.url, payment(5), json!({"elicitation": {}}));
    for _ in 0..50 {
        let batch = (0..20).map(|_| response(asking.try_clone().unwrap()));
        for asked in futures_util::future::join_all(batch).await {
            assert_eq!(asked["result"]["resultType"], "input_required");
        }
    }
    assert!(text(&response(asking).await).starts_with("[ERROR] denied"));
}

#[tokio::test]
async fn a_client_that_cannot_show_a_form_is_denied() {
    let ledger = Ledger::default();
    let site = Site::of(ledger.server()).await;
    for can in [json!({}), json!({"elicitation": {"url": {}}})] {
        assert_eq!(
            text(&response(request(&site.url, payment(5), can)).await),
            "[ERROR] denied: `pay` needs approval, and nobody can be asked here"
        );
    }
    assert!(ledger.deeds().is_empty());
}

#[tokio::test]
async fn the_hosts_own_approver_is_asked_in_place_of_the_client() {
    let ledger = Ledger::default();
    let context = ledger
        .context()
        .approver(|call| async move { call.arguments()["cents"] == 5 });
    let site = Site::of(ledger.server().context(context)).await;
    assert_eq!(text(&send(&site, payment(5)).await), "[OK]");
    assert_eq!(
        text(&send(&site, payment(6)).await),
        "[ERROR] denied: the user declined"
    );
}

#[tokio::test]
async fn a_client_that_comes_back_without_the_answer_is_asked_again() {
    let ledger = Ledger::default();
    let site = Site::of(ledger.server()).await;
    let asked = send(&site, payment(5)).await;
    let mut silent = answering(payment(5), &asked, "accept");
    silent.as_object_mut().unwrap().remove("inputResponses");
    let again = send(&site, silent).await;
    assert_eq!(
        text(&send(&site, answering(payment(5), &again, "accept")).await),
        "[OK]"
    );
    assert_eq!(ledger.deeds(), ["paid 5"]);
}

/// A site whose middleware gives each request a context, and names the user if `x-name` does.
async fn signing_in(ledger: &Ledger) -> Site {
    let context = ledger.context();
    let sign_in = move |mut request: Request| {
        request.extensions_mut().insert(context.clone());
        if let Some(name) = request.headers().get("x-name").cloned() {
            request
                .extensions_mut()
                .insert(Caller::new(name.to_str().unwrap()));
        }
        std::future::ready(request)
    };
    let app = Router::new().route_service("/mcp", ledger.server().http().unwrap());
    Site::start(app.layer(map_request(sign_in))).await
}

#[tokio::test]
async fn an_answer_counts_only_from_the_user_who_was_asked() {
    let ledger = Ledger::default();
    let plain = Site::of(ledger.server()).await;
    let personal = signing_in(&ledger).await;
    for (site, identity, changing) in [
        (&plain, "authorization", "x-anything"),
        (&plain, "x-api-key", "idempotency-key"),
        (&personal, "x-who", "traceparent"),
        (&personal, "x-name", "authorization"),
    ] {
        let send_as = |user: &str, other: &str, params| {
            let request = request(&site.url, params, json!({"elicitation": {}}));
            response(request.header(identity, user).header(changing, other))
        };
        let asked = send_as("ada", "1", payment(5)).await;
        let accepting = answering(payment(5), &asked, "accept");
        assert_eq!(
            send_as("eve", "1", accepting.clone()).await["error"]["code"],
            -32602
        );
        assert_eq!(text(&send_as("ada", "2", accepting).await), "[OK]");
    }
    assert_eq!(ledger.deeds(), ["paid 5"; 4]);
}

#[tokio::test]
async fn in_a_session_too_only_the_user_who_was_asked_can_answer() {
    let ledger = Ledger::default();
    let site = signing_in(&ledger).await;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let post = |user: &str, mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        let request = client.post(&site.url).header("x-who", user).json(&message);
        request.header("accept", "application/json, text/event-stream")
    };
    let hello = json!({"id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"elicitation": {}},
        "clientInfo": {"name": "test", "version": "1"},
    }});
    let greeted = post("ada", hello).send().await.unwrap();
    let session = &greeted.headers()["mcp-session-id"];
    let send_as = async |user, message| {
        post(user, message)
            .header("mcp-session-id", session)
            .send()
            .await
            .unwrap()
    };
    send_as("ada", json!({"method": "notifications/initialized"})).await;

    let mut paying = send_as(
        "ada",
        json!({"id": 2, "method": "tools/call", "params": payment(5)}),
    )
    .await;
    let mut events = String::new();
    while !(events.contains("elicitation/create") && events.ends_with("\n\n")) {
        events += str::from_utf8(&paying.chunk().await.unwrap().unwrap()).unwrap();
    }
    let question = events
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("data:"));
    let question: Value = serde_json::from_str(question.unwrap()).unwrap();
    let accepting = json!({"id": question["id"], "result": {"action": "accept"}});
    assert_eq!(send_as("eve", accepting.clone()).await.status(), 403);
    assert!(ledger.deeds().is_empty());
    send_as("ada", accepting).await;
    assert!(paying.text().await.unwrap().contains("[OK]"));
}
