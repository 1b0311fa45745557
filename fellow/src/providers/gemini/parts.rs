//! Encodes one message as parts.
//!
//! The opaque data of a reply is the list of its parts. `{"bytes"}` stands for the next so many
//! bytes of the message's text, and `{"call"}` for its next call, each with the `thoughtSignature`
//! that it came with. All others are as they came.

use serde_json::{Value, json};

use super::models::Generation;
use crate::{
    message::{Call, Document, Image, Message, Part},
    providers::wire::{
        CONTINUE, NO_OUTPUT, PDF, media_type_of, name_for_gemini, push_item, push_json, push_value,
        split_at_count, with_room_for,
    },
};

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
#[derive(Clone, Copy, Hash)]
pub(super) struct Dialect {
    pub(super) generation: Generation,
    /// Vertex AI's `v1` refuses the id of a call.
    pub(super) sends_ids: bool,
}

/// The parts of a prompt, with commas between them.
pub(super) fn prompt(message: &Message) -> Vec<u8> {
    let mut parts = with_room_for(message);
    for part in message.parts() {
        match part {
            Part::Text(text) => push_text(&mut parts, text, None),
            media => push_value(&mut parts, &media_part(media)),
        }
    }
    if parts.is_empty() {
        push_text(&mut parts, CONTINUE, None);
    }
    parts
}

impl Dialect {
    /// The parts of the model's own message. There are none if it is empty.
    pub(super) fn reply(self, message: &Message, outline: &[Value]) -> Vec<u8> {
        let text = message.text();
        let mut unsaid = &*text;
        let mut calls = message.calls().iter().enumerate();
        let mut parts = with_room_for(message);
        for part in outline {
            let signature = part["thoughtSignature"].as_str();
            if part.get("bytes").is_some() {
                let (piece, rest) = split_at_count(unsaid, &part["bytes"]);
                unsaid = rest;
                push_text(&mut parts, piece, signature);
            } else if part.get("call").is_some() {
                if let Some((index, call)) = calls.next() {
                    self.push_call(&mut parts, index, call, signature);
                }
            } else if part.is_object() {
                push_value(&mut parts, part);
            }
        }
        push_text(&mut parts, unsaid, None);
        for media in media_parts(message) {
            push_value(&mut parts, &media);
        }
        for (index, call) in calls {
            self.push_call(&mut parts, index, call, None);
        }
        parts
    }

    fn push_call(self, parts: &mut Vec<u8>, index: usize, call: &Call, signature: Option<&str>) {
        push_item(parts, br#"{"functionCall":{"name":"#);
        push_json(parts, &name_for_gemini(call.name()));
        self.push_id(parts, call.id());
        parts.extend_from_slice(br#","args":"#);
        parts.extend_from_slice(call.arguments().as_bytes());
        parts.push(b'}');
        let needs_signature = index == 0 && self.generation == Generation::Third;
        match signature {
            None if needs_signature => close_part(parts, Some(NO_SIGNATURE)),
            signature => close_part(parts, signature),
        }
    }

    fn push_id(self, object: &mut Vec<u8>, id: &str) {
        if self.sends_ids && !id.is_empty() {
            object.extend_from_slice(br#","id":"#);
            push_json(object, id);
        }
    }

    /// What follows the name in the `functionResponse` part of a result.
    pub(super) fn result_after_name(self, message: &Message) -> Vec<u8> {
        let mut rest = with_room_for(message);
        self.push_id(&mut rest, message.call_id().unwrap_or_default());
        rest.extend_from_slice(br#","response":{"#);
        push_json(
            &mut rest,
            if message.is_error() {
                "error"
            } else {
                "output"
            },
        );
        rest.push(b':');
        if message.is_blank() {
            push_json(&mut rest, NO_OUTPUT);
        } else {
            push_json(&mut rest, &message.text());
        }
        rest.push(b'}');
        let media = media_parts(message);
        if !media.is_empty() && self.fit_in_a_result(&media) {
            rest.extend_from_slice(br#","parts":"#);
            push_json(&mut rest, &media);
        }
        rest.extend_from_slice(b"}}");
        rest
    }

    /// The parts that show the media of a result in a turn of their own, if the result cannot.
    pub(super) fn media_after_result(self, message: &Message) -> Vec<u8> {
        let media = media_parts(message);
        let mut parts = Vec::new();
        if !self.fit_in_a_result(&media) {
            let id = message.call_id().unwrap_or_default();
            push_text(&mut parts, &format!("From the result of call {id}:"), None);
            for part in &media {
                push_value(&mut parts, part);
            }
        }
        parts
    }

    fn fit_in_a_result(self, media: &[Value]) -> bool {
        let fits = |part: &Value| {
            RESULT_MEDIA
                .iter()
                .any(|known| part["inlineData"]["mimeType"] == *known)
        };
        self.generation == Generation::Third && media.iter().all(fits)
    }
}

/// Adds a part of text. One that is empty is sent only for its signature.
pub(super) fn push_text(parts: &mut Vec<u8>, text: &str, signature: Option<&str>) {
    if !text.is_empty() || signature.is_some() {
        push_item(parts, br#"{"text":"#);
        push_json(parts, text);
        close_part(parts, signature);
    }
}

fn close_part(parts: &mut Vec<u8>, signature: Option<&str>) {
    if let Some(signature) = signature {
        parts.extend_from_slice(br#","thoughtSignature":"#);
        push_json(parts, signature);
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
    let media_type = match document.text() {
        Some(_) => "text/plain".to_owned(),
        None => media_type_of(document.media_type()),
    };
    json!({"inlineData": {"mimeType": media_type, "data": document.base64()}})
}
