//! What the model gets for each kind of result.

use fellow::{CommandOutput, Document, Image};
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

#[tokio::test]
async fn an_embedded_file_is_a_document_or_text() {
    let file = |uri: &str, media_type: &str, bytes: &str| {
        let blob = Document::new(media_type, bytes).base64().to_owned();
        json!({"type": "resource", "resource": {"uri": uri, "mimeType": media_type, "blob": blob}})
    };
    let content = json!([
        file("file:///q%201.pdf?v=2", "application/pdf", "%PDF-1.7 one"),
        file("https://x/", "application/octet-stream", "%PDF-1.7 two"),
        file("file:///a.csv", "text/csv; charset=utf-8", "a,b"),
        file("file:///login.pdf", "application/pdf", "<html>"),
        file("file:///a.zip", "application/zip", "PK"),
    ]);
    let output = output(json!({"result": {"content": content}})).await;
    let documents = [
        Document::new("application/pdf", "%PDF-1.7 one").with_name("q 1.pdf"),
        Document::new("application/pdf", "%PDF-1.7 two"),
    ];
    assert_eq!(output.documents(), documents);
    assert_eq!(
        output.text().lines().collect::<Vec<_>>(),
        [
            "[file:///a.csv]",
            "a,b",
            "[application/pdf content that cannot be shown]",
            "[application/zip content that cannot be shown]",
        ]
    );
}

#[tokio::test]
async fn any_event_stream_that_the_standard_allows_is_read() {
    let data =
        r#"data: {"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"hi"}]}}"#;
    for stream in [
        format!("x-trace: 1\n{data}\n\n"),
        format!("ping\n\n: comment\n{data}\nretry: soon\n\n"),
        format!("event: message\nevent: message\nid: 1\nid: 2\n{data}\n\n"),
        format!("\u{feff}{data}\r\n\r\n"),
        format!("{data}\r\r"),
    ] {
        let reply = json!({"raw": stream, "as": "text/event-stream"});
        assert_eq!(output(reply).await.text(), "hi", "{stream:?}");
    }
}

#[tokio::test]
async fn an_outcome_is_unknown_only_if_the_tool_may_have_run() {
    let error = |code, message| json!({"error": {"code": code, "message": message}});
    let from_gateway = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"no"}}"#;
    for (reply, is_unknown) in [
        (json!({"status": 429}), false),
        (json!({"status": 413}), false),
        (json!({"status": 401}), false),
        (error(-32000, "Sold out"), false),
        (error(-32602, "timeout must be a number"), false),
        (json!({"status": 500}), true),
        (json!({"status": 504, "raw": from_gateway}), true),
        (error(-32001, "MCP error -32001: Request timed out"), true),
        (error(-32000, "Connection closed"), true),
    ] {
        let output = output(reply.clone()).await;
        assert!(output.is_error(), "{reply}");
        assert_eq!(output.is_outcome_unknown(), is_unknown, "{reply}: {output}");
    }
}
