//! Encodes messages and tools one by one, so that the caller can keep the bytes.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    chat::{self, StandIns},
    message::{Content, Message, Part, Role},
    responses, strict,
};
use crate::protocol::Protocol;

/// Every setting that the encoding of a message or a tool depends on.
#[derive(Debug, Clone, Copy, Hash)]
pub struct Dialect {
    /// The protocol.
    pub protocol: Protocol,
    /// Whether to claim strict mode for the schemas that can meet its rules.
    pub strict: bool,
    /// Whether reasoning and signatures go back to the server.
    pub send_reasoning: bool,
    /// What Chat sends in place of reasoning and signatures that a message lacks.
    pub stand_ins: StandIns,
    /// Whether every message of Responses says that it is one.
    pub typed_messages: bool,
    /// Whether Chat takes a document as `document_url`, and not as `file`.
    pub documents_by_url: bool,
}

#[derive(Serialize)]
struct Said<'a> {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    role: &'a str,
    content: Content<'a>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename = "tool")]
struct ToolMessage<'a> {
    tool_call_id: &'a str,
    content: Content<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function_call_output")]
struct CallOutput<'a> {
    call_id: &'a str,
    output: Content<'a>,
}

impl Dialect {
    /// Encodes a message as one or more JSON values with commas between them.
    pub fn message(self, message: &Message<'_>) -> Vec<u8> {
        match (self.protocol, message.role) {
            (Protocol::Chat, Role::Assistant) => {
                let opaque = if self.send_reasoning {
                    message.opaque
                } else {
                    None
                };
                bytes(
                    &chat::assistant(message, opaque, self.stand_ins),
                    message.size(),
                )
            }
            (Protocol::Responses, Role::Assistant) => {
                let items = responses::assistant(message, self.send_reasoning);
                let items: Vec<_> = items.iter().map(|item| bytes(item, 0)).collect();
                items.join(&b',')
            }
            (Protocol::Chat, Role::Tool(tool_call_id)) => {
                let content = self.content(message);
                bytes(
                    &ToolMessage {
                        tool_call_id,
                        content,
                    },
                    message.size(),
                )
            }
            (Protocol::Responses, Role::Tool(call_id)) => {
                let output = self.content(message);
                bytes(&CallOutput { call_id, output }, message.size())
            }
            (_, Role::System) => self.said("system", message),
            (_, Role::User) => self.said("user", message),
        }
    }

    /// Whether a message with this role can hold images and documents. If not, see
    /// [`media`](Self::media).
    pub fn carries_media(self, role: Role<'_>) -> bool {
        match self.protocol {
            Protocol::Chat => role == Role::User,
            Protocol::Responses => role != Role::Assistant,
        }
    }

    /// Encodes a user message that shows the images and documents which `message` cannot hold.
    /// It is empty if there are none.
    pub fn media(self, message: &Message<'_>) -> Vec<u8> {
        if message.media().next().is_none() {
            return Vec::new();
        }
        let what = if has_documents(message) {
            "Files"
        } else {
            "Images"
        };
        let caption = match message.role {
            Role::Tool(id) => format!("{what} from the result of call {id}:"),
            _ => format!("{what} from the previous message:"),
        };
        let mut shown = Message::plain(Role::User, &caption);
        for part in message.media() {
            shown.parts.push(part);
        }
        self.message(&shown)
    }

    /// Whether a tool with these parameters is sent as strict.
    pub fn is_strict(self, parameters: &Value) -> bool {
        self.strict && strict::strict_form(parameters).is_some()
    }

    /// Encodes a tool.
    pub fn tool(self, name: &str, description: &str, parameters: &Value) -> Vec<u8> {
        let strict = if self.strict {
            strict::strict_form(parameters)
        } else {
            None
        };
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

    fn said(self, role: &str, message: &Message<'_>) -> Vec<u8> {
        let is_typed = self.typed_messages && self.protocol == Protocol::Responses;
        let said = Said {
            kind: if is_typed { Some("message") } else { None },
            role,
            content: self.content(message),
        };
        bytes(&said, message.size())
    }

    fn content<'a>(self, message: &Message<'a>) -> Content<'a> {
        if message.media().next().is_none() {
            return Content::Text(message.text());
        }
        if self.carries_media(message.role) {
            return Content::Parts(message.parts.iter().map(|part| self.part(*part)).collect());
        }
        Content::Text(match message.text() {
            text if !text.is_empty() => text,
            _ if has_documents(message) => "The files follow.".into(),
            _ => "The images follow.".into(),
        })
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
            (
                protocol,
                Part::Document {
                    name,
                    media_type,
                    data,
                },
            ) => {
                let url = format!("data:{media_type};base64,{data}");
                match protocol {
                    Protocol::Chat if self.documents_by_url => {
                        json!({"type": "document_url", "document_url": url, "document_name": name})
                    }
                    Protocol::Chat => {
                        json!({"type": "file", "file": {"filename": name, "file_data": url}})
                    }
                    Protocol::Responses => {
                        json!({"type": "input_file", "filename": name, "file_data": url})
                    }
                }
            }
        }
    }
}

fn has_documents(message: &Message<'_>) -> bool {
    message
        .media()
        .any(|part| matches!(part, Part::Document { .. }))
}

/// The JSON of a value that holds about `size` bytes of text.
fn bytes(value: &impl Serialize, size: usize) -> Vec<u8> {
    let room_for_escapes_and_keys = size / 8 + 192;
    let mut bytes = Vec::with_capacity(size + room_for_escapes_and_keys);
    serde_json::to_writer(&mut bytes, value).expect("texts and JSON values always serialize");
    bytes
}
