//! Encodes one message as parts.
//!
//! The opaque data of a reply is the list of its parts. `{"bytes"}` stands for the next so many
//! bytes of the message's text, and `{"call"}` for its next call, each with the `thoughtSignature`
//! that it came with. [`CONTINUATION`] is a note. All others are as they came.

use serde_json::{Value, json};

use super::models::{Generation, Model};
use crate::{
    message::{Call, Document, Image, Message, Part},
    providers::wire::{
        CONTINUE, NO_OUTPUT, PDF, media_type_of, name_for_gemini, push_item, push_json,
        push_string, push_value, split_at_count,
    },
};

/// The field with the token from which the server goes on with a reply that it could not finish.
pub(super) const CONTINUATION: &str = "continuationToken";
/// The Base64 of `skip_thought_signature_validator`, which Google's manual gives for a call that
/// Gemini did not make.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";
/// What Gemini 3 takes inside a result.
const RESULT_MEDIA: [&str; 5] = ["image/png", "image/jpeg", "image/webp", PDF, "text/plain"];
const IMAGE_ENDINGS: [(&str, &str); 4] = [
    (".png", "image/png"),
    (".webp", "image/webp"),
    (".gif", "image/gif"),
    (".heic", "image/heic"),
];

/// Every setting that the encoding of a message depends on.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) model: Model,
    /// Vertex AI's `v1` refuses the id of a call.
    pub(super) sends_ids: bool,
}

pub(super) fn push_prompt(parts: &mut Vec<u8>, message: &Message) {
    let start = parts.len();
    for part in message.parts() {
        match part {
            Part::Text(text) => push_text(parts, text, None),
            media => push_value(parts, &media_part(media)),
        }
    }
    if parts.len() == start {
        push_text(parts, CONTINUE, None);
    }
}

pub(super) fn continuation<'a>(reply: &'a Message, origin: &str) -> Option<&'a str> {
    reply.opaque(origin)?.as_array()?.last()?[CONTINUATION].as_str()
}

/// Whether the model's own message would have no parts, which is refused.
pub(super) fn is_empty_reply(message: &Message, outline: &[Value]) -> bool {
    let is_sent = |part: &Value| {
        let is_own = ["bytes", "call", CONTINUATION]
            .iter()
            .any(|key| part.get(key).is_some());
        part.is_object() && (!is_own || part["thoughtSignature"].is_string())
    };
    message.parts().is_empty() && message.calls().is_empty() && !outline.iter().any(is_sent)
}

impl Dialect {
    /// Adds the parts of the model's own message.
    pub(super) fn push_reply(self, parts: &mut Vec<u8>, message: &Message, outline: &[Value]) {
        let text = message.text();
        let mut unsaid = &*text;
        let mut calls = message.calls().iter().enumerate();
        for part in outline {
            let signature = part["thoughtSignature"].as_str();
            if part.get("bytes").is_some() {
                let (piece, rest) = split_at_count(unsaid, &part["bytes"]);
                unsaid = rest;
                push_text(parts, piece, signature);
            } else if part.get("call").is_some() {
                if let Some((index, call)) = calls.next() {
                    self.push_call(parts, index, call, signature);
                }
            } else if part.is_object() && part.get(CONTINUATION).is_none() {
                push_value(parts, part);
            }
        }
        push_text(parts, unsaid, None);
        for media in media_parts(message) {
            push_value(parts, &media);
        }
        for (index, call) in calls {
            self.push_call(parts, index, call, None);
        }
    }

    fn push_call(self, parts: &mut Vec<u8>, index: usize, call: &Call, signature: Option<&str>) {
        push_item(parts, br#"{"functionCall":{"name":"#);
        push_string(parts, &name_for_gemini(call.name()));
        self.push_id(parts, call.id());
        parts.extend_from_slice(br#","args":"#);
        parts.extend_from_slice(call.arguments().as_bytes());
        parts.push(b'}');
        let needs_signature = index == 0 && self.model.generation == Generation::Third;
        match signature {
            None if needs_signature => close_part(parts, Some(NO_SIGNATURE)),
            signature => close_part(parts, signature),
        }
    }

    fn push_id(self, object: &mut Vec<u8>, id: &str) {
        if self.sends_ids && !id.is_empty() {
            object.extend_from_slice(br#","id":"#);
            push_string(object, id);
        }
    }

    /// Adds the result of a call of the command `name`.
    pub(super) fn push_result(self, parts: &mut Vec<u8>, name: &str, result: &Message) {
        push_item(parts, br#"{"functionResponse":{"name":"#);
        push_string(parts, &name_for_gemini(name));
        self.push_id(parts, result.call_id().unwrap_or_default());
        parts.extend_from_slice(br#","response":{"#);
        push_string(parts, if result.is_error() { "error" } else { "output" });
        parts.push(b':');
        if result.is_blank() {
            push_string(parts, NO_OUTPUT);
        } else {
            push_string(parts, &result.text());
        }
        parts.push(b'}');
        if result.has_media() && self.holds_media_of(result) {
            parts.extend_from_slice(br#","parts":"#);
            push_json(parts, &media_parts(result));
        }
        parts.extend_from_slice(b"}}");
    }

    /// Whether the result's own part has a place for all its images and documents.
    pub(super) fn holds_media_of(self, result: &Message) -> bool {
        result.parts().iter().all(|part| {
            let media_type = match part {
                Part::Text(_) => return true,
                Part::Image(image) => image.base64().map(|(written, _)| media_type_of(written)),
                Part::Document(document) => Some(type_of_document(document)),
            };
            self.model.generation == Generation::Third
                && media_type.is_some_and(|media_type| RESULT_MEDIA.contains(&&*media_type))
        })
    }
}

/// Adds the parts that show the media of a result in a turn of their own.
pub(super) fn push_media_of_result(parts: &mut Vec<u8>, result: &Message) {
    let id = result.call_id().unwrap_or_default();
    push_text(parts, &format!("From the result of call {id}:"), None);
    for part in media_parts(result) {
        push_value(parts, &part);
    }
}

/// Adds a part of text. One that is empty is sent only for its signature.
pub(super) fn push_text(parts: &mut Vec<u8>, text: &str, signature: Option<&str>) {
    if !text.is_empty() || signature.is_some() {
        push_item(parts, br#"{"text":"#);
        push_string(parts, text);
        close_part(parts, signature);
    }
}

fn close_part(parts: &mut Vec<u8>, signature: Option<&str>) {
    if let Some(signature) = signature {
        parts.extend_from_slice(br#","thoughtSignature":"#);
        push_string(parts, signature);
    }
    parts.push(b'}');
}

fn media_parts(message: &Message) -> Vec<Value> {
    let parts = message.parts().iter();
    parts
        .filter(|part| !matches!(part, Part::Text(_)))
        .map(media_part)
        .collect()
}

fn media_part(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"text": text}),
        Part::Image(image) => image_part(image),
        Part::Document(document) => document_part(document),
    }
}

fn image_part(image: &Image) -> Value {
    if let Some((media_type, data)) = image.base64() {
        return json!({"inlineData": {"mimeType": media_type_of(media_type), "data": data}});
    }
    // A type is demanded, and only the address can hint at it.
    let path = image
        .url()
        .split(['?', '#'])
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let known = IMAGE_ENDINGS
        .iter()
        .find(|(ending, _)| path.ends_with(ending));
    let media_type = known.map_or("image/jpeg", |(_, media_type)| media_type);
    json!({"fileData": {"mimeType": media_type, "fileUri": image.url()}})
}

fn document_part(document: &Document) -> Value {
    json!({"inlineData": {"mimeType": type_of_document(document), "data": document.base64()}})
}

fn type_of_document(document: &Document) -> String {
    match document.text() {
        Some(_) => "text/plain".to_owned(),
        None => media_type_of(document.media_type()),
    }
}
