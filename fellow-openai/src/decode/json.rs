//! The JSON values that both protocols share, borrowed from the input where possible.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::reply::{Failure, Reply};

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| Failure::Unreadable(format!("{error}, in: {json}")))
}

/// Fails if the `error` field of a successful response holds a report.
pub(super) fn check(error: Option<&RawValue>) -> Result<(), Failure> {
    match error.map(RawValue::get) {
        None | Some("{}" | "\"\"" | "false") => Ok(()),
        Some(report) => Err(Failure::Reported(report.to_owned())),
    }
}

/// A string. Serde borrows a `Cow` only when it is a field by itself, and not in an `Option`.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(Cow::Borrowed(text))
    }
}

/// A string that is empty when missing or null.
pub(super) fn text<'a>(field: &'a Option<Text<'_>>) -> &'a str {
    field.as_ref().map_or("", |text| &text.0)
}

/// The text of a call's arguments, which some servers send as an object and not in a string.
pub(super) fn arguments(field: Option<&RawValue>) -> Result<Cow<'_, str>, Failure> {
    match field.map_or("", RawValue::get) {
        quoted if quoted.starts_with('"') => parse(quoted).map(|text: Text<'_>| text.0),
        other => Ok(Cow::Borrowed(other)),
    }
}

/// Content, as a string or as a list of parts.
pub(super) enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Content<'a>>),
    Thinking(Box<Content<'a>>),
    Refusal(Box<Content<'a>>),
}

/// What a piece of [`Content`] is.
#[derive(Clone, Copy)]
pub(super) enum Voice {
    Answer,
    Thinking,
    Refusal,
}

impl Reply {
    /// Adds a piece of content to the text, unless it is thinking.
    pub(super) fn say(&mut self, voice: Voice, piece: &str) {
        match voice {
            Voice::Thinking => return,
            Voice::Refusal => self.is_refusal = true,
            Voice::Answer => {}
        }
        self.text.push_str(piece);
    }
}

impl Content<'_> {
    /// Gives each piece of text in order. Pieces that do not say what they are have `voice`.
    pub(super) fn each(&self, voice: Voice, take: &mut impl FnMut(Voice, &str)) {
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
