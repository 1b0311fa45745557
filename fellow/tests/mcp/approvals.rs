//! A policy's ask, for a client that repeats its request with the answer.

use std::time::Duration;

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
