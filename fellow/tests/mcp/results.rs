//! What the model gets for each kind of result.

use fellow::{CommandOutput, Image};
use serde_json::{Value, json};

use crate::{
    call,
    mock::{Mock, tool},
};

async fn output(reply: Value) -> CommandOutput {
    let mock = Mock::of([tool("a")]).await;
    let tools = mock
        .remote()
        .prefix("my")
        .connect(&fellow::Registry::new())
        .await
        .unwrap();
    call(&tools, "my_a", json!({"reply": reply})).await
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[tokio::test]
async fn text_and_structured_results_come_through_once() {
    for (content, structured, expected) in [
        (json!([text("one"), text("two")]), json!(null), "one\ntwo"),
        (json!([]), json!(null), "[OK]"),
        (json!([]), json!({"n": 1}), r#"{"n":1}"#),
        (json!([]), json!({"result": []}), r#"{"result":[]}"#),
        (
            json!([text(r#"{ "n": 1 }"#)]),
            json!({"n": 1}),
            r#"{ "n": 1 }"#,
        ),
        (
            json!([text("Found one.")]),
            json!({"n": 1}),
            "Found one.\n{\"n\":1}",
        ),
        (json!([text("5")]), json!({"result": 5}), "5"),
        (
            json!([text("a"), text("b")]),
            json!({"result": ["a", "b"]}),
            "a\nb",
        ),
    ] {
        let result = json!({"content": content, "structuredContent": structured});
        assert_eq!(output(json!({"result": result})).await.text(), expected);
    }
}

#[tokio::test]
async fn every_failure_is_an_error() {
    for (reply, expected) in [
        (
            json!({"result": {"content": [text("no")], "isError": true}}),
            "no",
        ),
        (
            json!({"result": {"content": [text("[ERROR] no")], "isError": true}}),
            "no",
        ),
        (
            json!({"result": {"content": [], "isError": true}}),
            "the tool failed, and gave no reason",
        ),
        (
            json!({"error": {"code": -32602, "message": "gone"}}),
            "the call to the MCP server `my` failed: gone",
        ),
        (
            json!({"error": {"code": -32602, "message": "bad", "data": {"field": "due"}}}),
            "the call to the MCP server `my` failed: bad\n{\"field\":\"due\"}",
        ),
        (
            json!({"result": {"content": 7}}),
            "the MCP server `my` sent no usable result, so the call's outcome is unknown",
        ),
    ] {
        assert_eq!(output(reply).await.text(), format!("[ERROR] {expected}"));
    }
}

#[tokio::test]
async fn images_and_resources_come_through_and_the_rest_is_noted() {
    let content = json!([
        {"type": "image", "mimeType": "image/png", "data": "AQID"},
        {"type": "resource", "resource": {"uri": "a:b", "mimeType": "image/gif", "blob": "BAUG"}},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "inside"}},
        {"type": "resource_link", "uri": "file:///b.txt", "name": "b", "description": "More"},
        {"type": "image", "mimeType": "image/svg+xml", "data": "AQID"},
        {"type": "image", "mimeType": "image/png", "data": "not base64"},
        {"type": "audio", "mimeType": "audio/wav", "data": "AQID"},
    ]);
    let output = output(json!({"result": {"content": content}})).await;
    let images = [
        Image::new("image/png", [1, 2, 3]),
        Image::new("image/gif", [4, 5, 6]),
    ];
    assert_eq!(output.images(), images);
    assert_eq!(
        output.text().lines().collect::<Vec<_>>(),
        [
            "[file:///a.txt]",
            "inside",
            "[b](file:///b.txt): More",
            "[image/svg+xml content that cannot be shown]",
            "[image/png content that cannot be shown]",
            "[audio/wav content that cannot be shown]",
        ]
    );
}

#[tokio::test]
async fn a_block_that_cannot_be_read_costs_only_itself() {
    let content = json!([
        text("one"),
        {"type": "json"},
        {"type": "text", "text": "two", "annotations": 7},
        null,
    ]);
    assert_eq!(
        output(json!({"result": {"content": content}})).await.text(),
        "one\n[json content that cannot be shown]\ntwo\n[unknown content that cannot be shown]"
    );
}

#[tokio::test]
async fn an_answer_is_mended_or_fails_at_once_in_both_forms_of_response() {
    let unusable =
        "[ERROR] the MCP server `my` sent no usable result, so the call's outcome is unknown";
    let lists = format!("[{}0]", "[[[]]],".repeat(20_000));
    for (result, expected) in [
        (
            r#"{"content":[{"type":"text","text":"cut \ud83d"}]}"#,
            "cut \u{fffd}",
        ),
        (r#"{"structuredContent":{"n":1e999}}"#, r#"{"n":1e999}"#),
        (
            &format!(r#"{{"structuredContent":{lists}}}"#),
            "[[[[]]],[[[]]],",
        ),
        (r#"{"structuredContent":{"n":NaN}}"#, unusable),
        (
            &format!(r#"{{"content":[],"_meta":{{"a":{lists}}}}}"#),
            unusable,
        ),
    ] {
        let message = format!(r#"{{"result":{result},"jsonrpc":"2.0","id":ID}}"#);
        for reply in [
            json!({"raw": message, "as": "application/json"}),
            json!({"raw": format!("data: {message}\n\n"), "as": "text/event-stream"}),
        ] {
            let output = output(reply).await;
            assert!(
                output.text().starts_with(expected),
                "{:.200}",
                output.text()
            );
        }
    }
}

#[tokio::test]
async fn a_success_that_starts_like_a_failure_is_a_success() {
    let output =
        output(json!({"result": {"content": [text("[ERROR] is line 1 of the log")]}})).await;
    assert!(!output.is_error());
    assert!(
        output.text().ends_with("[ERROR] is line 1 of the log"),
        "{output}"
    );
}
