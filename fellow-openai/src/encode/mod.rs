//! Encodes messages and tools one by one, so that the caller can keep the bytes.

mod chat;
mod envelope;
mod responses;
mod strict;

use serde_json::{Value, json};

use crate::Protocol;

pub use envelope::{Envelope, Settings, ToolChoice};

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

impl Dialect {
    /// Encodes a message as one or more JSON values with commas between them.
    pub fn message(self, message: &Message<'_>) -> Vec<u8> {
        match (self.protocol, message.role) {
            (Protocol::Chat, Role::Assistant) => {
                bytes(&chat::assistant(message, message.opaque.filter(|_| self.send_reasoning)))
            }
            (Protocol::Responses, Role::Assistant) => {
                let items = responses::assistant(message, self.send_reasoning);
                items.iter().map(bytes).collect::<Vec<_>>().join(&b',')
            }
            (Protocol::Chat, Role::Tool(id)) => bytes(
                &json!({"role": "tool", "tool_call_id": id, "content": self.content(message)}),
            ),
            (Protocol::Responses, Role::Tool(id)) => {
                let output = self.content(message);
                bytes(&json!({"type": "function_call_output", "call_id": id, "output": output}))
            }
            (_, Role::System) => {
                bytes(&json!({"role": "system", "content": self.content(message)}))
            }
            (_, Role::User) => bytes(&json!({"role": "user", "content": self.content(message)})),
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
        let images = message.parts.iter().copied().filter(|part| matches!(part, Part::Image(_)));
        let parts = [Part::Text(&caption)].into_iter().chain(images).collect();
        self.message(&Message { role: Role::User, parts, calls: Vec::new(), opaque: None })
    }

    /// Encodes a tool.
    pub fn tool(self, name: &str, description: &str, parameters: &Value) -> Vec<u8> {
        let strict = self.strict.then(|| strict::strict_form(parameters)).flatten();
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
        bytes(&tool)
    }

    fn content(self, message: &Message<'_>) -> Value {
        let has_images = message.parts.iter().any(|part| matches!(part, Part::Image(_)));
        if has_images && self.carries_images(message.role) {
            return message.parts.iter().map(|part| self.part(*part)).collect();
        }
        match message.text() {
            text if text.is_empty() && has_images => "The images follow.".into(),
            text => text.into(),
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

impl Message<'_> {
    fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(*text),
            Part::Image(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

fn bytes(value: &Value) -> Vec<u8> {
    value.to_string().into_bytes()
}
