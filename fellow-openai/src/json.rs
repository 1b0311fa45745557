//! The JSON values that both protocols share, borrowed from the input where possible.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

/// A string. Serde borrows a `Cow` only when it is a field by itself, and not in an `Option`.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(Cow::Borrowed(text))
    }
}

/// A string that is empty when missing or null.
pub fn text<'a>(field: &'a Option<Text<'_>>) -> &'a str {
    field.as_ref().map_or("", |text| &text.0)
}

/// The text of a call's arguments, which some servers send as an object and not in a string.
pub fn arguments(field: Option<&RawValue>) -> serde_json::Result<Cow<'_, str>> {
    match field.map_or("", RawValue::get) {
        quoted if quoted.starts_with('"') => {
            serde_json::from_str(quoted).map(|text: Text<'_>| text.0)
        }
        other => Ok(Cow::Borrowed(other)),
    }
}

/// Content, as a string or as a list of parts.
pub enum Content<'a> {
    /// A string, or the text of a part.
    Text(Cow<'a, str>),
    /// A list of parts.
    Parts(Vec<Content<'a>>),
    /// What a part has under `thinking`.
    Thinking(Box<Content<'a>>),
    /// What a part has under `refusal`.
    Refusal(Box<Content<'a>>),
}

/// What a piece of [`Content`] is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Voice {
    /// A part of the answer.
    Answer,
    /// A part of the model's reasoning.
    Thinking,
    /// A part of the model's reason for declining.
    Refusal,
}

impl Content<'_> {
    /// Gives each piece of text in order. Pieces that do not say what they are have `voice`.
    pub fn each(&self, voice: Voice, take: &mut impl FnMut(Voice, &str)) {
        match self {
            Self::Text(text) if text.is_empty() => {}
            Self::Text(text) => take(voice, text),
            Self::Parts(parts) => parts.iter().for_each(|part| part.each(voice, take)),
            Self::Thinking(inner) => inner.each(Voice::Thinking, take),
            Self::Refusal(inner) => inner.each(Voice::Refusal, take),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of parts")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Content::Text(Cow::Borrowed(text)))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Content::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let parts = std::iter::from_fn(|| list.next_element().transpose());
        parts.collect::<Result<_, _>>().map(Content::Parts)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut part: A) -> Result<Self::Value, A::Error> {
        let mut found = Vec::new();
        while let Some(Text(key)) = part.next_key()? {
            let wrap: fn(Content<'de>) -> Content<'de> = match &*key {
                "text" => |text| text,
                "thinking" => |inner| Content::Thinking(Box::new(inner)),
                "refusal" => |inner| Content::Refusal(Box::new(inner)),
                _ => {
                    part.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            found.extend(part.next_value::<Option<Content<'de>>>()?.map(wrap));
        }
        Ok(Content::Parts(found))
    }
}
