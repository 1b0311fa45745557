//! A message on its way to a server.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

/// A message to encode.
#[derive(Debug)]
pub struct Message<'a> {
    /// Who it is from.
    pub role: Role<'a>,
    /// Its text, images and documents.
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
    /// A document.
    Document {
        /// The name of its file.
        name: &'a str,
        /// Its media type.
        media_type: &'a str,
        /// Its bytes, in Base64.
        data: &'a str,
    },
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

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

impl<'a> Message<'a> {
    /// A message of text alone.
    pub fn plain(role: Role<'a>, text: &'a str) -> Self {
        Self {
            role,
            parts: vec![Part::Text(text)],
            calls: Vec::new(),
            opaque: None,
        }
    }

    fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(*text),
            Part::Image(_) | Part::Document { .. } => None,
        })
    }

    pub(super) fn media(&self) -> impl Iterator<Item = Part<'a>> {
        let parts = self.parts.iter().copied();
        parts.filter(|part| !matches!(part, Part::Text(_)))
    }

    pub(super) fn text(&self) -> Cow<'a, str> {
        match self.parts[..] {
            [Part::Text(text)] => text.into(),
            _ => self.texts().collect::<Vec<_>>().join("\n").into(),
        }
    }

    pub(super) fn size(&self) -> usize {
        self.texts()
            .chain(self.calls.iter().map(|call| call.arguments))
            .map(str::len)
            .sum()
    }
}
