//! Sends a reply back.

use std::borrow::Cow;

use fellow_openai::chat::{Assistant, SentCall, SentContent, SentFunction};
use serde_json::{Value, json};

use crate::{
    message::Message,
    providers::{openai::encode::Dialect, wire::push_value},
};

/// Adds the message, with reasoning and signatures in the places where they arrived.
pub(in crate::providers::openai) fn push_reply(
    list: &mut Vec<u8>,
    message: &Message,
    opaque: &Value,
    dialect: &Dialect,
) {
    let habits = &dialect.habits;
    let opaque = if habits.takes_reasoning_back {
        opaque
    } else {
        &Value::Null
    };
    let is_signed =
        (0..message.calls().len()).any(|position| opaque["calls"][position].is_object());
    let extra_content = |position: usize| match habits.signature_stand_in {
        Some(signature) if !is_signed => Some(Cow::Owned(
            json!({"google": {"thought_signature": signature}}),
        )),
        _ => if_object(&opaque["calls"][position]).map(Cow::Borrowed),
    };
    let calls = message.calls().iter().enumerate();
    let calls = calls.map(|(position, call)| SentCall {
        id: habits.ids.adapt(call.id()),
        function: SentFunction {
            name: dialect.name(call.name()),
            arguments: call.arguments(),
        },
        extra_content: extra_content(position),
    });
    let reply = Assistant {
        content: content(message, opaque),
        reasoning_content: opaque["reasoning_content"]
            .as_str()
            .or(habits.reasoning_stand_in),
        reasoning: opaque["reasoning"].as_str(),
        reasoning_details: opaque["reasoning_details"].as_array(),
        extra_content: if_object(&opaque["extra_content"]),
        tool_calls: calls.collect(),
    };
    push_value(list, &reply);
}

fn if_object(value: &Value) -> Option<&Value> {
    if value.is_object() { Some(value) } else { None }
}

fn content<'a>(message: &'a Message, opaque: &Value) -> Option<SentContent<'a>> {
    let text = match opaque["think"].as_str() {
        Some(block) => format!("{block}{}", message.text()).into(),
        None => message.text(),
    };
    let Some(thinking) = opaque["thinking"].as_str() else {
        if text.is_empty() && !message.calls().is_empty() {
            return None;
        }
        return Some(SentContent::Text(text));
    };
    let part = |text: &str| json!({"type": "text", "text": text});
    let mut parts = vec![json!({"type": "thinking", "thinking": [part(thinking)]})];
    if !text.is_empty() {
        parts.push(part(&text));
    }
    Some(SentContent::Parts(parts))
}
