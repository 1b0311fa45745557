//! Encodes one message as content blocks.
//!
//! The opaque data of a reply is the list of its blocks. Those of text have `bytes` in place of the
//! next so many bytes of the message's text, and those of calls lack what the message's calls have.
//! All others are as they came, but for the notes [`PREFIX`] and [`CONTAINER`], which have no type.

use serde_json::{Value, json};

use crate::{
    error::Error,
    message::{Call, Document, Image, Message, Part, Role},
    providers::wire::{
        CONTINUE, IdForm, NO_OUTPUT, NO_REPLY, PDF, cannot_take, media_type_of, push_item,
        push_json, push_string, push_value, split_at_count,
    },
};

/// The note of what the reply's thinking followed, as a digest.
pub(super) const PREFIX: &str = "prefix";
/// The note of the container in which the server's own tools ran.
pub(super) const CONTAINER: &str = "container";
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Fails if the message has media that the protocol has no place for.
pub(super) fn check_media(message: &Message) -> Result<(), Error> {
    let refuse = |what: String, advice| Err(cannot_take("Anthropic's protocol", &what, advice));
    for part in message.parts() {
        match part {
            Part::Text(_) => {}
            _ if message.role() == Role::Assistant => {
                return refuse(
                    "media in the model's own message".to_owned(),
                    "put it in a prompt",
                );
            }
            Part::Image(image) => {
                if let Some((media_type, _)) = image.base64()
                    && !IMAGE_TYPES.contains(&&*media_type_of(media_type))
                {
                    return refuse(
                        format!("an image of the type `{media_type}`"),
                        "send PNG, JPEG, GIF or WebP",
                    );
                }
            }
            Part::Document(document) => {
                let media_type = document.media_type();
                if media_type_of(media_type) != PDF && document.text().is_none() {
                    return refuse(
                        format!("a document of the type `{media_type}`"),
                        "send a PDF, or text in UTF-8",
                    );
                }
            }
        }
    }
    Ok(())
}

pub(super) fn push_prompt(blocks: &mut Vec<u8>, message: &Message) {
    if message.is_blank() {
        return push_text(blocks, CONTINUE);
    }
    push_parts(blocks, message);
}

pub(super) fn push_result(blocks: &mut Vec<u8>, message: &Message) {
    push_item(blocks, br#"{"type":"tool_result","tool_use_id":"#);
    let id = message.call_id().unwrap_or_default();
    push_string(blocks, &IdForm::Word.adapt(id));
    if message.is_error() {
        blocks.extend_from_slice(br#","is_error":true"#);
    }
    blocks.extend_from_slice(br#","content":"#);
    if message.has_media() {
        blocks.push(b'[');
        push_parts(blocks, message);
        blocks.push(b']');
    } else if message.is_blank() {
        push_string(blocks, NO_OUTPUT);
    } else {
        push_string(blocks, &message.text());
    }
    blocks.push(b'}');
}

/// Adds the blocks of the model's own message.
pub(super) fn push_reply<'a>(
    blocks: &mut Vec<u8>,
    message: &Message,
    outline: impl Iterator<Item = &'a Value>,
) {
    let text = message.text();
    let mut unsaid = &*text;
    let mut calls = message.calls().iter();
    let mut thinking_ends_at = None;
    for block in outline {
        match block["type"].as_str() {
            Some("text") => {
                let (piece, rest) = split_at_count(unsaid, &block["bytes"]);
                unsaid = rest;
                if block["citations"].is_array() && !piece.trim().is_empty() {
                    let cited =
                        json!({"type": "text", "text": piece, "citations": block["citations"]});
                    push_value(blocks, &cited);
                } else {
                    push_text(blocks, piece);
                }
            }
            Some("tool_use") => {
                if let Some(call) = calls.next() {
                    push_call(blocks, call, &block["caller"]);
                }
            }
            Some(_) => {
                push_value(blocks, block);
                if is_thinking(block) {
                    thinking_ends_at = Some(blocks.len());
                }
            }
            None => {}
        }
    }
    push_text(blocks, unsaid);
    for call in calls {
        push_call(blocks, call, &Value::Null);
    }
    // "The final block in an assistant message cannot be `thinking`."
    if thinking_ends_at == Some(blocks.len()) {
        push_text(blocks, NO_REPLY);
    }
}

pub(super) fn noted<'a>(outline: &'a [Value], note: &str) -> Option<&'a str> {
    let mut notes = outline.iter().filter(|entry| entry.get("type").is_none());
    notes.find_map(|entry| entry[note].as_str())
}

pub(super) fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

pub(super) fn is_unsigned(block: &Value) -> bool {
    block["type"] == "thinking" && block["signature"].as_str().is_none_or(str::is_empty)
}

pub(super) fn is_sent_as_it_came(block: &Value) -> bool {
    !matches!(block["type"].as_str(), None | Some("text" | "tool_use"))
}

/// Adds a block of text, unless it is blank, which is refused.
pub(super) fn push_text(blocks: &mut Vec<u8>, text: &str) {
    if !text.trim().is_empty() {
        push_item(blocks, br#"{"type":"text","text":"#);
        push_string(blocks, text);
        blocks.push(b'}');
    }
}

fn push_call(blocks: &mut Vec<u8>, call: &Call, caller: &Value) {
    push_item(blocks, br#"{"type":"tool_use","id":"#);
    push_string(blocks, &IdForm::Word.adapt(call.id()));
    blocks.extend_from_slice(br#","name":"#);
    push_string(blocks, call.name());
    blocks.extend_from_slice(br#","input":"#);
    blocks.extend_from_slice(call.arguments().as_bytes());
    if caller.is_object() {
        blocks.extend_from_slice(br#","caller":"#);
        push_json(blocks, caller);
    }
    blocks.push(b'}');
}

fn push_parts(blocks: &mut Vec<u8>, message: &Message) {
    for part in message.parts() {
        match part {
            Part::Text(text) => push_text(blocks, text),
            Part::Image(image) => push_value(blocks, &image_block(image)),
            Part::Document(document) => push_value(blocks, &document_block(document)),
        }
    }
}

fn image_block(image: &Image) -> Value {
    let source = match image.base64() {
        Some((media_type, data)) => {
            json!({"type": "base64", "media_type": media_type_of(media_type), "data": data})
        }
        None => json!({"type": "url", "url": image.url()}),
    };
    json!({"type": "image", "source": source})
}

fn document_block(document: &Document) -> Value {
    let source = match document.text() {
        Some(text) => json!({"type": "text", "media_type": "text/plain", "data": text}),
        None => json!({"type": "base64", "media_type": PDF, "data": document.base64()}),
    };
    let mut block = json!({"type": "document", "source": source});
    if let Some(name) = document.name() {
        block["title"] = name.into();
    }
    block
}
