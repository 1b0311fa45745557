//! Encodes the model's own messages for Chat Completions.

use serde_json::{Value, json};

use super::Message;

/// The message, with reasoning and signatures in the places where they arrived.
pub(super) fn assistant(message: &Message<'_>, opaque: Option<&Value>) -> Value {
    let opaque = opaque.unwrap_or(&Value::Null);
    let mut encoded = json!({"role": "assistant"});
    encoded["content"] = content(message, opaque["thinking"].as_str());
    for (key, is_sound) in [
        ("reasoning_content", Value::is_string as fn(&Value) -> bool),
        ("reasoning", Value::is_string),
        ("reasoning_details", Value::is_array),
        ("extra_content", Value::is_object),
    ] {
        if is_sound(&opaque[key]) {
            encoded[key] = opaque[key].clone();
        }
    }
    if !message.calls.is_empty() {
        let calls = message.calls.iter().enumerate().map(|(position, call)| {
            let mut encoded = json!({
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            });
            if let extra_content @ Value::Object(_) = &opaque["calls"][position] {
                encoded["extra_content"] = extra_content.clone();
            }
            encoded
        });
        encoded["tool_calls"] = calls.collect();
    }
    encoded
}

fn content(message: &Message<'_>, thinking: Option<&str>) -> Value {
    let text = message.text();
    let Some(thinking) = thinking else {
        return if text.is_empty() && !message.calls.is_empty() {
            Value::Null
        } else {
            text.into()
        };
    };
    let part = |text: &str| json!({"type": "text", "text": text});
    let thinking = json!({"type": "thinking", "thinking": [part(thinking)]});
    [thinking].into_iter().chain((!text.is_empty()).then(|| part(&text))).collect()
}
