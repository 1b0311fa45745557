//! What is said in a conversation.

pub(crate) mod arguments;
mod call;
mod document;
mod part;

use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use call::Call;
pub(crate) use call::is_legal_name;
pub use document::Document;
pub use part::{Image, Part};

/// What starts the text of every failed call's result.
pub(crate) const ERROR_PREFIX: &str = "[ERROR]";

const IMAGE_LEFT_OUT: &str = "[An image was left out, because the model could not take it.]";
const DOCUMENT_LEFT_OUT: &str = "[A document was left out, because the model could not take it.]";

const FRAMING_SIZE: usize = 12;
const MAX_OPAQUE_DEPTH: usize = 64;
const RESERVED_KEY_PREFIX: &str = "$serde_json::private::";

/// One message of a conversation. It is immutable and shared, so a clone is cheap.
///
/// ```
/// use fellow::{Image, Message};
///
/// let question = Message::user("What is this?").with_image(Image::from_url("https://example.com/a.png"));
/// assert_eq!(question.text(), "What is this?");
/// ```
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Message(Arc<Body>);

// With `Eq`, two clones of a message are compared by their address alone.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Body {
    role: Role,
    #[serde(default, with = "part::content")]
    content: Vec<Part>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    calls: Vec<Call>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call_id: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    from_fellow: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    opaque: Option<Box<Opaque>>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Opaque {
    origin: String,
    data: Value,
}

/// Who a [`Message`] is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The host, giving instructions.
    System,
    /// The user, or Fellow on the user's behalf.
    User,
    /// The model.
    Assistant,
    /// A command, giving the result of a call.
    Tool,
}

impl Message {
    pub(crate) fn new(role: Role, text: String) -> Self {
        Self(Arc::new(Body {
            role,
            content: if text.is_empty() {
                Vec::new()
            } else {
                vec![Part::Text(text)]
            },
            calls: Vec::new(),
            call_id: None,
            is_error: false,
            from_fellow: false,
            opaque: None,
        }))
    }

    /// Instructions from the host.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Role::System, text.into())
    }

    /// A message from the user.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, text.into())
    }

    /// A message from the model.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, text.into())
    }

    /// The result of the call with this id.
    pub fn result(call_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(Role::Tool, text.into()).with_call_id(call_id.into())
    }

    /// Adds an image after the content so far.
    #[must_use]
    pub fn with_image(self, image: Image) -> Self {
        self.edit(|body| body.content.push(Part::Image(image)))
    }

    /// Adds a document after the content so far.
    #[must_use]
    pub fn with_document(self, document: Document) -> Self {
        self.edit(|body| body.content.push(Part::Document(document)))
    }

    /// Marks a result as that of a call that failed. Its text stays as it is.
    #[must_use]
    pub fn into_error(self) -> Self {
        self.edit(|body| body.is_error = true)
    }

    /// Adds a call to a message from the model.
    #[must_use]
    pub fn with_call(self, call: Call) -> Self {
        self.edit(|body| body.calls.push(call))
    }

    /// Attaches what a provider wants back in later requests, such as reasoning and signatures.
    ///
    /// `origin` names the provider and model. It is stored, so it must hold no secret. Data is not
    /// kept if it could not be read back: if it is nested more than 64 levels deep, or has a key
    /// that serde_json reserves.
    #[must_use]
    pub fn with_opaque(self, origin: impl Into<String>, data: Value) -> Self {
        if !can_be_read_back(&data, MAX_OPAQUE_DEPTH) {
            return self.without_opaque();
        }
        let origin = origin.into();
        self.edit(|body| body.opaque = Some(Box::new(Opaque { origin, data })))
    }

    /// Marks a message as one that Fellow wrote.
    pub(crate) fn written_by_fellow(self) -> Self {
        self.edit(|body| body.from_fellow = true)
    }

    /// The message with a short text in place of each image and document.
    pub(crate) fn without_media(self) -> Self {
        if !self.has_media() {
            return self;
        }
        self.edit(|body| {
            for part in &mut body.content {
                match part {
                    Part::Text(_) => {}
                    Part::Image(_) => *part = Part::Text(IMAGE_LEFT_OUT.to_owned()),
                    Part::Document(_) => *part = Part::Text(DOCUMENT_LEFT_OUT.to_owned()),
                }
            }
        })
    }

    /// The message without what a provider attached to it.
    pub(crate) fn without_opaque(self) -> Self {
        if !self.has_opaque() {
            return self;
        }
        self.edit(|body| body.opaque = None)
    }

    pub(crate) fn has_media(&self) -> bool {
        self.parts().iter().any(|part| part.as_text().is_none())
    }

    /// Whether the message has no calls, no media, and no text but space.
    #[cfg_attr(not(feature = "transport"), allow(dead_code))]
    pub(crate) fn is_blank(&self) -> bool {
        let is_space = |part: &Part| {
            part.as_text()
                .is_some_and(|text| text.trim_start().is_empty())
        };
        self.calls().is_empty() && self.parts().iter().all(is_space)
    }

    pub(crate) fn has_opaque(&self) -> bool {
        self.0.opaque.is_some()
    }

    #[cfg_attr(not(feature = "openai"), allow(dead_code))]
    pub(crate) fn with_parts(self, parts: Vec<Part>) -> Self {
        self.edit(|body| body.content = parts)
    }

    /// The message with this as all its text, and with its media after that.
    pub(crate) fn with_text(self, text: String) -> Self {
        self.edit(|body| {
            body.content.retain(|part| part.as_text().is_none());
            if !text.is_empty() {
                body.content.insert(0, Part::Text(text));
            }
        })
    }

    pub(crate) fn with_calls(self, calls: Vec<Call>) -> Self {
        self.edit(|body| body.calls = calls)
    }

    pub(crate) fn with_call_id(self, call_id: String) -> Self {
        self.edit(|body| body.call_id = Some(call_id))
    }

    pub(crate) fn into_assistant(self) -> Self {
        if self.role() == Role::Assistant {
            self
        } else {
            self.edit(|body| body.role = Role::Assistant)
        }
    }

    fn edit(mut self, change: impl FnOnce(&mut Body)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Who the message is from.
    pub fn role(&self) -> Role {
        self.0.role
    }

    /// The text, images and documents, in order. Empty text has no part.
    pub fn parts(&self) -> &[Part] {
        &self.0.content
    }

    /// The text, with a line break between parts if there are several.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.parts().iter().filter_map(Part::as_text);
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |all, text| {
            Cow::Owned(all.into_owned() + "\n" + text)
        })
    }

    /// The images, in order.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.parts().iter().filter_map(Part::as_image)
    }

    /// The documents, in order.
    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.parts().iter().filter_map(Part::as_document)
    }

    /// Whether this is the result of a call that failed.
    pub fn is_error(&self) -> bool {
        self.0.is_error
    }

    /// Whether Fellow wrote this message, as it does plans, notices and summaries. A chat page
    /// should not show such a message as the user's.
    pub fn is_from_fellow(&self) -> bool {
        self.0.from_fellow
    }

    /// The calls that the model made in this message.
    pub fn calls(&self) -> &[Call] {
        &self.0.calls
    }

    /// For a result, the id of its call.
    pub fn call_id(&self) -> Option<&str> {
        self.0.call_id.as_deref()
    }

    /// The data attached under this origin. No other origin can read it, so one provider's data
    /// never goes to another.
    pub fn opaque(&self, origin: &str) -> Option<&Value> {
        self.0
            .opaque
            .as_ref()
            .filter(|opaque| opaque.origin == origin)
            .map(|opaque| &opaque.data)
    }

    /// Roughly how many bytes of a model's window the message takes.
    pub(crate) fn size(&self) -> usize {
        let parts = self.parts().iter().map(Part::size);
        let calls = self
            .calls()
            .iter()
            .map(|call| call.name().len() + call.arguments().len());
        FRAMING_SIZE + parts.chain(calls).sum::<usize>()
    }
}

fn can_be_read_back(data: &Value, levels_left: usize) -> bool {
    let fits = |inner| can_be_read_back(inner, levels_left - 1);
    match data {
        Value::Array(_) | Value::Object(_) if levels_left == 0 => false,
        Value::Array(items) => items.iter().all(fits),
        Value::Object(fields) => fields
            .iter()
            .all(|(key, value)| !key.starts_with(RESERVED_KEY_PREFIX) && fits(value)),
        _ => true,
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("role", &self.0.role)
            .field("content", &self.0.content)
            .field("calls", &self.0.calls)
            .field("call_id", &self.0.call_id)
            .field("is_error", &self.0.is_error)
            .finish_non_exhaustive()
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<&String> for Message {
    fn from(text: &String) -> Self {
        Self::user(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}
