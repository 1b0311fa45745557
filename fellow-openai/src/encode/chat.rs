//! Encodes the model's own messages for Chat Completions.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Content, Message};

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
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

/// The message, with reasoning and signatures in the places where they arrived.
pub(super) fn assistant<'a>(message: &Message<'a>, opaque: Option<&'a Value>) -> Assistant<'a> {
    let opaque = opaque.unwrap_or(&Value::Null);
    let if_object = |value: &'a Value| value.is_object().then_some(value);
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
            extra_content: if_object(&opaque["calls"][position]),
        });
    Assistant {
        content: content(message, opaque["thinking"].as_str()),
        reasoning_content: opaque["reasoning_content"].as_str(),
        reasoning: opaque["reasoning"].as_str(),
        reasoning_details: opaque["reasoning_details"].as_array(),
        extra_content: if_object(&opaque["extra_content"]),
        tool_calls: calls.collect(),
    }
}

fn content<'a>(message: &Message<'a>, thinking: Option<&str>) -> Option<Content<'a>> {
    let text = message.text();
    let Some(thinking) = thinking else {
        return (!text.is_empty() || message.calls.is_empty()).then_some(Content::Text(text));
    };
    let part = |text: &str| json!({"type": "text", "text": text});
    let thinking = json!({"type": "thinking", "thinking": [part(thinking)]});
    Some(Content::Parts(
        [thinking]
            .into_iter()
            .chain((!text.is_empty()).then(|| part(&text)))
            .collect(),
    ))
}
