//! Encodes one message as content blocks.
//!
//! The opaque data of a reply is the list of its blocks. Those of text have `bytes` in place of the
//! next so many bytes of the message's text, and those of calls lack what the message's calls have.
//! All others are as they came.

use serde_json::{Value, json};

use crate::{
    error::Error,
    message::{Call, Document, Image, Message, Part, Role},
    providers::wire::{
        CONTINUE, IdForm, NO_OUTPUT, NO_REPLY, PDF, cannot_take, media_type_of, push_item,
        push_json, push_value, split_at_count, with_room_for,
    },
};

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

/// The blocks of a prompt, with commas between them.
pub(super) fn prompt(message: &Message) -> Vec<u8> {
    let mut blocks = with_room_for(message);
    push_parts(&mut blocks, message);
    if blocks.is_empty() {
        push_text(&mut blocks, CONTINUE);
    }
    blocks
}

pub(super) fn result(message: &Message) -> Vec<u8> {
    let mut block = with_room_for(message);
    block.extend_from_slice(br#"{"type":"tool_result","tool_use_id":"#);
    push_json(
        &mut block,
        &IdForm::Word.adapt(message.call_id().unwrap_or_default()),
    );
    if message.is_error() {
        block.extend_from_slice(br#","is_error":true"#);
    }
    block.extend_from_slice(br#","content":"#);
    if message.has_media() {
        block.push(b'[');
        push_parts(&mut block, message);
        block.push(b']');
    } else if message.is_blank() {
        push_json(&mut block, NO_OUTPUT);
    } else {
        push_json(&mut block, &message.text());
    }
    block.push(b'}');
    block
}

/// The blocks of the model's own message. There are none if it is empty.
pub(super) fn reply(message: &Message, outline: &[Value], demands_signatures: bool) -> Vec<u8> {
    let text = message.text();
    let mut unsaid = &*text;
    let mut calls = message.calls().iter();
    let mut blocks = with_room_for(message);
    let mut thinking_ends_at = None;
    for block in outline {
        match block["type"].as_str() {
            Some("text") => {
                let (piece, rest) = split_at_count(unsaid, &block["bytes"]);
                unsaid = rest;
                if block["citations"].is_array() && !piece.trim().is_empty() {
                    let cited =
                        json!({"type": "text", "text": piece, "citations": block["citations"]});
                    push_value(&mut blocks, &cited);
                } else {
                    push_text(&mut blocks, piece);
                }
            }
            Some("tool_use") => {
                if let Some(call) = calls.next() {
                    push_call(&mut blocks, call, &block["caller"]);
                }
            }
            // The token limit can cut thinking off before its signature.
            Some("thinking") if demands_signatures && !is_signed(block) => {}
            Some(_) => {
                push_value(&mut blocks, block);
                if is_thinking(block) {
                    thinking_ends_at = Some(blocks.len());
                }
            }
            None => {}
        }
    }
    push_text(&mut blocks, unsaid);
    for call in calls {
        push_call(&mut blocks, call, &Value::Null);
    }
    // "The final block in an assistant message cannot be `thinking`."
    if thinking_ends_at == Some(blocks.len()) {
        push_text(&mut blocks, NO_REPLY);
    }
    blocks
}

pub(super) fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

fn is_signed(block: &Value) -> bool {
    block["signature"]
        .as_str()
        .is_some_and(|signature| !signature.is_empty())
}

/// Adds a block of text, unless it is blank, which is refused.
pub(super) fn push_text(blocks: &mut Vec<u8>, text: &str) {
    if !text.trim().is_empty() {
        push_item(blocks, br#"{"type":"text","text":"#);
        push_json(blocks, text);
        blocks.push(b'}');
    }
}

fn push_call(blocks: &mut Vec<u8>, call: &Call, caller: &Value) {
    push_item(blocks, br#"{"type":"tool_use","id":"#);
    push_json(blocks, &IdForm::Word.adapt(call.id()));
    blocks.extend_from_slice(br#","name":"#);
    push_json(blocks, call.name());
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
