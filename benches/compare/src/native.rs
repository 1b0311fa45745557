//! The model in Anthropic's and Gemini's protocols, with events of the size that they really send.

use anyhow::{Result, ensure};
use axum::body::Bytes;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::task::{Next, next_reply};

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    tools: &'a RawValue,
    #[serde(alias = "contents")]
    messages: Vec<&'a RawValue>,
}

/// The next reply, where a message has its prompt and its result at these JSON pointers.
fn read(body: &[u8], prompt: &str, result: &str) -> Result<Next> {
    let request: Request<'_> = serde_json::from_slice(body)?;
    ensure!(request.tools.get().contains("\"lookup\""));
    next_reply(&request.messages, prompt, result)
}

pub fn messages(body: &[u8]) -> Result<Vec<Bytes>> {
    let (block, deltas, reason) = match read(body, "/content/0/text", "/content/0/content")? {
        Next::Call { page, pieces } => (
            json!({"type": "tool_use", "id": format!("toolu_{page:024}"), "name": "lookup", "input": {}}),
            pieces
                .map(|piece| json!({"type": "input_json_delta", "partial_json": piece}))
                .to_vec(),
            "tool_use",
        ),
        Next::Answer { deltas } => (
            json!({"type": "text", "text": ""}),
            vec![json!({"type": "text_delta", "text": " word"}); deltas],
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 3, "cache_creation_input_tokens": 600, "cache_read_input_tokens": body.len() / 4, "output_tokens": 20});
    let message = json!({"id": "msg_0123456789abcdefghijklmn", "type": "message", "role": "assistant", "model": "bench", "content": [], "stop_reason": null, "usage": usage});
    let mut events = vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
    ];
    events.extend(
        deltas
            .iter()
            .map(|delta| json!({"type": "content_block_delta", "index": 0, "delta": delta})),
    );
    events.extend([
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": null}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    let named = |event: &Value| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap_or_default()
        )
    };
    Ok(events.iter().map(|event| named(event).into()).collect())
}

pub fn generate(body: &[u8]) -> Result<Vec<Bytes>> {
    let chunk = |part: Value, reason: Option<&str>| {
        let mut candidate = json!({"content": {"parts": [part], "role": "model"}, "index": 0});
        if let Some(reason) = reason {
            candidate["finishReason"] = reason.into();
        }
        let tokens = body.len() / 4;
        let usage = json!({"promptTokenCount": tokens, "candidatesTokenCount": 20, "totalTokenCount": tokens + 20, "promptTokensDetails": [{"modality": "TEXT", "tokenCount": tokens}]});
        let chunk = json!({"candidates": [candidate], "usageMetadata": usage, "modelVersion": "bench", "responseId": "0123456789abcdefghijklm"});
        Bytes::from(format!("data: {chunk}\r\n\r\n"))
    };
    let mut events = match read(
        body,
        "/parts/0/text",
        "/parts/0/functionResponse/response/output",
    )? {
        Next::Call { pieces, .. } => {
            let arguments: Value = serde_json::from_str(&pieces.concat())?;
            let call = json!({"name": "lookup", "args": arguments});
            vec![chunk(
                json!({"functionCall": call, "thoughtSignature": "c2ln".repeat(22)}),
                None,
            )]
        }
        Next::Answer { deltas } => vec![chunk(json!({"text": " word"}), None); deltas],
    };
    events.push(chunk(json!({"text": ""}), Some("STOP")));
    Ok(events)
}
