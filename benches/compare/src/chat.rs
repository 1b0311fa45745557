//! The model in OpenAI's Chat Completions protocol.

use anyhow::{Result, ensure};
use axum::body::Bytes;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::task::{Next, Payload, next_reply};

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(default)]
    stream: bool,
    #[serde(borrow)]
    tools: &'a RawValue,
    messages: Vec<&'a RawValue>,
}

pub fn completions(body: &[u8]) -> Result<Payload> {
    let request: Request<'_> = serde_json::from_slice(body)?;
    ensure!(request.tools.get().contains("\"lookup\""));
    let next = next_reply(&request.messages, "/content", "/content")?;
    if let [.., call, result] = request.messages[..] {
        let call: Value = serde_json::from_str(call.get())?;
        let result: Value = serde_json::from_str(result.get())?;
        ensure!(call["tool_calls"][0]["id"] == result["tool_call_id"]);
    }

    let tokens = body.len() / 4;
    let usage =
        json!({"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20});
    if request.stream {
        Ok(Payload::Events(events(next, usage)))
    } else {
        Ok(Payload::Whole(whole(next, usage)))
    }
}

fn whole(next: Next, usage: Value) -> String {
    let (message, finish) = match next {
        Next::Call { page, pieces } => {
            let message =
                json!({"role": "assistant", "tool_calls": [call(page, &pieces.concat())]});
            (message, "tool_calls")
        }
        Next::Answer { deltas } => {
            let message = json!({"role": "assistant", "content": " word".repeat(deltas)});
            (message, "stop")
        }
    };
    let choice = json!({"index": 0, "message": message, "logprobs": null, "finish_reason": finish});
    labelled(
        json!({"choices": [choice], "usage": usage}),
        "chat.completion",
    )
    .to_string()
}

fn events(next: Next, usage: Value) -> Vec<Bytes> {
    let mut events = vec![delta(json!({"role": "assistant"}), None)];
    match next {
        Next::Call { page, pieces } => {
            let pieces = pieces.map(|piece| json!({"function": {"arguments": piece}}));
            for mut piece in [call(page, "")].into_iter().chain(pieces) {
                piece["index"] = 0.into();
                events.push(delta(json!({"tool_calls": [piece]}), None));
            }
            events.push(delta(json!({}), Some("tool_calls")));
        }
        Next::Answer { deltas } => {
            let word = delta(json!({"content": " word"}), None);
            events.extend(std::iter::repeat_n(word, deltas));
            events.push(delta(json!({}), Some("stop")));
        }
    }
    events.push(event(json!({"choices": [], "usage": usage})));
    events.push("data: [DONE]\n\n".into());
    events
}

fn call(page: usize, arguments: &str) -> Value {
    let function = json!({"name": "lookup", "arguments": arguments});
    json!({"id": format!("call_{page:024}"), "type": "function", "function": function})
}

fn delta(delta: Value, finish: Option<&str>) -> Bytes {
    let choice = json!({"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish});
    event(json!({"choices": [choice]}))
}

fn event(chunk: Value) -> Bytes {
    format!("data: {}\n\n", labelled(chunk, "chat.completion.chunk")).into()
}

fn labelled(mut reply: Value, object: &str) -> Value {
    reply["id"] = "chatcmpl-0123456789abcdefghijklmnopqrs".into();
    reply["object"] = object.into();
    reply["created"] = 1_790_000_000.into();
    reply["model"] = "bench".into();
    reply
}
