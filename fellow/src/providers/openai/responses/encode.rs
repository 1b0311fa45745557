//! Sends a reply back.

use fellow_openai::responses::SERVER_ITEMS;
use serde_json::{Value, json};

use crate::{
    message::{Call, Message},
    providers::{
        openai::encode::Dialect,
        wire::{IdForm, push_value, split_at_count},
    },
};

/// Adds the message's items. A reasoning item goes only together with the item that followed it,
/// and all text goes before the calls, since a message after a call would part it from its result.
pub(in crate::providers::openai) fn push_reply(
    list: &mut Vec<u8>,
    message: &Message,
    opaque: &Value,
    dialect: &Dialect,
) {
    let habits = &dialect.habits;
    let outline = opaque.as_array().map_or(&[][..], Vec::as_slice);
    let text = message.text();
    let mut unsaid = &*text;
    let mut calls = message.calls().iter();
    let mut said = Vec::new();
    let mut called = Vec::new();
    let mut reasoning = Vec::new();
    // An item's id makes the server look for the reasoning that led to it.
    let mut ids_are_safe = false;
    let has_reasoning = outline.iter().any(|item| item["type"] == "reasoning");

    for item in outline {
        let id = match item["id"].as_str() {
            Some(id) if ids_are_safe && !id.is_empty() => Some(id),
            _ => None,
        };
        let (items, encoded) = match item["type"].as_str() {
            Some("reasoning") if habits.takes_reasoning_back => {
                let sound = reasoning_item(item);
                ids_are_safe = sound.is_some();
                reasoning.extend(sound);
                continue;
            }
            Some("message") => {
                let (piece, rest) = split_at_count(unsaid, &item["bytes"]);
                unsaid = rest;
                if piece.is_empty() {
                    (&mut said, None)
                } else {
                    (
                        &mut said,
                        Some(message_item(piece, id, item["phase"].as_str())),
                    )
                }
            }
            Some("function_call") => (
                &mut called,
                calls.next().map(|call| call_item(call, id, habits.ids)),
            ),
            Some(kind) if SERVER_ITEMS.contains(&kind) => {
                // Such an item must have its id, so it cannot go where its reasoning does not.
                let is_sound = ids_are_safe || !has_reasoning;
                (&mut said, Some(item.clone()).filter(|_| is_sound))
            }
            _ => continue,
        };
        match encoded {
            Some(encoded) => items.extend(reasoning.drain(..).chain([encoded])),
            None => ids_are_safe &= std::mem::take(&mut reasoning).is_empty(),
        }
    }

    called.extend(calls.map(|call| call_item(call, None, habits.ids)));
    if !unsaid.is_empty() || (said.is_empty() && called.is_empty()) {
        said.push(message_item(unsaid, None, None));
    }
    for item in said.iter().chain(&called) {
        push_value(list, item);
    }
}

/// The item as it came, unless it is a mere reference: the server has stored nothing to refer to.
fn reasoning_item(item: &Value) -> Option<Value> {
    let has_parts = |key| item[key].as_array().is_some_and(|parts| !parts.is_empty());
    let is_filled =
        item["encrypted_content"].is_string() || has_parts("content") || has_parts("summary");
    if !is_filled || !item["id"].is_string() {
        return None;
    }
    let mut sent = item.clone();
    sent.as_object_mut()?.retain(|_, value| !value.is_null());
    if !item["summary"].is_array() {
        sent["summary"] = json!([]);
    }
    Some(sent)
}

fn message_item(text: &str, id: Option<&str>, phase: Option<&str>) -> Value {
    let mut item = json!({"type": "message", "role": "assistant", "content": text});
    if let Some(id) = id {
        item["id"] = id.into();
        item["status"] = "completed".into();
        item["content"] = json!([{"type": "output_text", "text": text, "annotations": []}]);
    }
    if let Some(phase) = phase.filter(|phase| !phase.is_empty()) {
        item["phase"] = phase.into();
    }
    item
}

fn call_item(call: &Call, id: Option<&str>, ids: IdForm) -> Value {
    let mut item = json!({
        "type": "function_call",
        "call_id": ids.adapt(call.id()),
        "name": call.name(),
        "arguments": call.arguments(),
    });
    if let Some(id) = id {
        item["id"] = id.into();
    }
    item
}
