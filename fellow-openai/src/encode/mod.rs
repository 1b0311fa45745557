//! Encodes messages and tools one by one, so that the caller can keep the bytes.

mod chat;
mod envelope;
mod responses;
mod strict;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::Protocol;

pub use envelope::{Body, Envelope, Settings, ToolChoice};

/// A message to encode.
#[derive(Debug)]
pub struct Message<'a> {
    /// Who it is from.
    pub role: Role<'a>,
    /// Its text and images.
    pub parts: Vec<Part<'a>>,
    /// The calls, if it is from the model.
    pub calls: Vec<Call<'a>>,
    /// The [`Reply::opaque`](crate::Reply::opaque) that came with it. What is damaged is left out.
    ///
    /// For Chat it is an object with any of `reasoning_content`, `reasoning`, `reasoning_details`
    /// and `extra_content` as they came, `thinking` (the text of such content parts) and `calls`
    /// (each call's `extra_content`).
    ///
    /// For Responses it is the list of output items: reasoning items as they came,
    /// `{"type": "message", "id", "phase", "bytes"}` for the next so many bytes of the text, and
    /// `{"type": "function_call", "id"}` for the next call.
    pub opaque: Option<&'a Value>,
}

/// Who a message is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role<'a> {
    /// The host.
    System,
    /// The user.
    User,
    /// The model.
    Assistant,
    /// The result of the call with this id.
    Tool(&'a str),
}

/// One piece of a message's content.
#[derive(Debug, Clone, Copy)]
pub enum Part<'a> {
    /// Text.
    Text(&'a str),
    /// The URL of an image.
    Image(&'a str),
}

/// A call to send back.
#[derive(Debug, Clone, Copy)]
pub struct Call<'a> {
    /// The id that its result carries.
    pub id: &'a str,
    /// The tool's name.
    pub name: &'a str,
    /// The arguments, as JSON text.
    pub arguments: &'a str,
}

/// Every setting that the encoding of a message or a tool depends on.
#[derive(Debug, Clone, Copy, Hash)]
pub struct Dialect {
    /// The protocol.
    pub protocol: Protocol,
    /// Whether to claim strict mode for the schemas that can meet its rules.
    pub strict: bool,
    /// Whether reasoning and signatures go back to the server.
    pub send_reasoning: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Said<'a> {
    System {
        content: Content<'a>,
    },
    User {
        content: Content<'a>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Content<'a>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function_call_output")]
struct CallOutput<'a> {
    call_id: &'a str,
    output: Content<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

impl Dialect {
    /// Encodes a message as one or more JSON values with commas between them.
    pub fn message(self, message: &Message<'_>) -> Vec<u8> {
        let (content, size) = (|| self.content(message), message.size());
        match (self.protocol, message.role) {
            (Protocol::Chat, Role::Assistant) => {
                let opaque = message.opaque.filter(|_| self.send_reasoning);
                bytes(&chat::assistant(message, opaque), size)
            }
            (Protocol::Responses, Role::Assistant) => {
                let items = responses::assistant(message, self.send_reasoning);
                items
                    .iter()
                    .map(|item| bytes(item, 0))
                    .collect::<Vec<_>>()
                    .join(&b',')
            }
            (Protocol::Chat, Role::Tool(tool_call_id)) => bytes(
                &Said::Tool {
                    tool_call_id,
                    content: content(),
                },
                size,
            ),
            (Protocol::Responses, Role::Tool(call_id)) => bytes(
                &CallOutput {
                    call_id,
                    output: content(),
                },
                size,
            ),
            (_, Role::System) => bytes(&Said::System { content: content() }, size),
            (_, Role::User) => bytes(&Said::User { content: content() }, size),
        }
    }

    /// Whether a message with this role can hold images. If not, see [`images`](Self::images).
    pub fn carries_images(self, role: Role<'_>) -> bool {
        match self.protocol {
            Protocol::Chat => role == Role::User,
            Protocol::Responses => role != Role::Assistant,
        }
    }

    /// Encodes a user message that shows the images which `message` cannot hold.
    pub fn images(self, message: &Message<'_>) -> Vec<u8> {
        let caption = match message.role {
            Role::Tool(id) => format!("Images from the result of call {id}:"),
            _ => "Images from the previous message:".to_owned(),
        };
        let images = message
            .parts
            .iter()
            .copied()
            .filter(|part| matches!(part, Part::Image(_)));
        let parts = [Part::Text(&caption)].into_iter().chain(images).collect();
        self.message(&Message {
            role: Role::User,
            parts,
            calls: Vec::new(),
            opaque: None,
        })
    }

    /// Encodes a tool.
    pub fn tool(self, name: &str, description: &str, parameters: &Value) -> Vec<u8> {
        let strict = self
            .strict
            .then(|| strict::strict_form(parameters))
            .flatten();
        let parameters = strict.as_ref().unwrap_or(parameters);
        let mut tool = json!({"name": name, "description": description, "parameters": parameters});
        // Responses may turn strict mode on unless it is told not to.
        if strict.is_some() || self.protocol == Protocol::Responses {
            tool["strict"] = strict.is_some().into();
        }
        match self.protocol {
            Protocol::Chat => tool = json!({"type": "function", "function": tool}),
            Protocol::Responses => tool["type"] = "function".into(),
        }
        bytes(&tool, 0)
    }

    fn content<'a>(self, message: &Message<'a>) -> Content<'a> {
        let has_images = message
            .parts
            .iter()
            .any(|part| matches!(part, Part::Image(_)));
        if has_images && self.carries_images(message.role) {
            return Content::Parts(message.parts.iter().map(|part| self.part(*part)).collect());
        }
        match message.text() {
            text if text.is_empty() && has_images => Content::Text("The images follow.".into()),
            text => Content::Text(text),
        }
    }

    fn part(self, part: Part<'_>) -> Value {
        match (self.protocol, part) {
            (Protocol::Chat, Part::Text(text)) => json!({"type": "text", "text": text}),
            (Protocol::Responses, Part::Text(text)) => json!({"type": "input_text", "text": text}),
            (Protocol::Chat, Part::Image(url)) => {
                json!({"type": "image_url", "image_url": {"url": url}})
            }
            (Protocol::Responses, Part::Image(url)) => {
                json!({"type": "input_image", "image_url": url, "detail": "auto"})
            }
        }
    }
}

impl<'a> Message<'a> {
    fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(*text),
            Part::Image(_) => None,
        })
    }

    fn text(&self) -> Cow<'a, str> {
        match self.parts[..] {
            [Part::Text(text)] => text.into(),
            _ => self.texts().collect::<Vec<_>>().join("\n").into(),
        }
    }

    fn size(&self) -> usize {
        self.texts()
            .chain(self.calls.iter().map(|call| call.arguments))
            .map(str::len)
            .sum()
    }
}

/// The JSON of a value that holds about `size` bytes of text.
fn bytes(value: &impl Serialize, size: usize) -> Vec<u8> {
    let room_for_escapes_and_keys = size / 8 + 192;
    let mut bytes = Vec::with_capacity(size + room_for_escapes_and_keys);
    serde_json::to_writer(&mut bytes, value).expect("texts and JSON values always serialize");
    bytes
}
