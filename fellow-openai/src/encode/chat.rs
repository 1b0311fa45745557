//! Encodes the model's own messages for Chat Completions.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::message::{Content, Message};

/// What a server that demands reasoning gets for a message that another model wrote.
#[derive(Debug, Clone, Copy, Hash)]
pub struct StandIns {
    /// The `reasoning_content` of a message that has none.
    pub reasoning: Option<&'static str>,
    /// Google's `thought_signature` for the calls of a message that has none.
    pub signature: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename = "assistant")]
pub(super) struct Assistant<'a> {
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

/// The message, with reasoning and signatures in the places where they arrived.
pub(super) fn assistant<'a>(
    message: &Message<'a>,
    opaque: Option<&'a Value>,
    stand_ins: StandIns,
) -> Assistant<'a> {
    let opaque = opaque.unwrap_or(&Value::Null);
    let is_signed = (0..message.calls.len()).any(|position| opaque["calls"][position].is_object());
    let extra_content = |position: usize| match stand_ins.signature {
        Some(signature) if !is_signed => Some(Cow::Owned(
            json!({"google": {"thought_signature": signature}}),
        )),
        _ => if_object(&opaque["calls"][position]).map(Cow::Borrowed),
    };
    let calls = message
        .calls
        .iter()
        .enumerate()
        .map(|(position, call)| ToolCall {
            id: call.id,
            function: Function {
                name: call.name,
                arguments: call.arguments,
            },
            extra_content: extra_content(position),
        });
    Assistant {
        content: content(message, opaque["thinking"].as_str()),
        reasoning_content: opaque["reasoning_content"].as_str().or(stand_ins.reasoning),
        reasoning: opaque["reasoning"].as_str(),
        reasoning_details: opaque["reasoning_details"].as_array(),
        extra_content: if_object(&opaque["extra_content"]),
        tool_calls: calls.collect(),
    }
}

fn if_object(value: &Value) -> Option<&Value> {
    if value.is_object() { Some(value) } else { None }
}

fn content<'a>(message: &Message<'a>, thinking: Option<&str>) -> Option<Content<'a>> {
    let text = message.text();
    let Some(thinking) = thinking else {
        if text.is_empty() && !message.calls.is_empty() {
            return None;
        }
        return Some(Content::Text(text));
    };
    let part = |text: &str| json!({"type": "text", "text": text});
    let mut parts = vec![json!({"type": "thinking", "thinking": [part(thinking)]})];
    if !text.is_empty() {
        parts.push(part(&text));
    }
    Some(Content::Parts(parts))
}
