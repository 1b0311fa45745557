//! The pieces of a message's content.

use std::{fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::document::Document;

/// An image costs about a thousand tokens, whatever the size of its file.
const IMAGE_SIZE: usize = 3_000;

/// One piece of a message's content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Text.
    Text(String),
    /// An image.
    Image(Image),
    /// A document, such as a PDF.
    Document(Document),
}

impl Part {
    pub(super) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    pub(super) fn as_image(&self) -> Option<&Image> {
        if let Self::Image(image) = self {
            Some(image)
        } else {
            None
        }
    }

    pub(super) fn as_document(&self) -> Option<&Document> {
        if let Self::Document(document) = self {
            Some(document)
        } else {
            None
        }
    }

    /// Roughly how many bytes of a model's window the part takes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Image(_) => IMAGE_SIZE,
            Self::Document(document) => document.size(),
        }
    }
}

/// An image in a prompt or in a command's result.
///
/// ```
/// use fellow::{CommandOutput, Image};
///
/// # let png = [0x89, b'P', b'N', b'G'];
/// let output = CommandOutput::new("This is the page.").with_image(Image::new("image/png", png));
/// assert!(output.images()[0].url().starts_with("data:image/png;base64,"));
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Image(Arc<str>);

impl Image {
    /// An image from the bytes of its file, with a media type such as `image/png`.
    pub fn new(media_type: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self::from_base64(media_type, &BASE64_STANDARD.encode(bytes))
    }

    /// An image whose bytes are already in standard Base64.
    pub fn from_base64(media_type: &str, data: &str) -> Self {
        Self::from_url(format!("data:{media_type};base64,{data}"))
    }

    /// An image that the provider fetches.
    pub fn from_url(url: impl Into<String>) -> Self {
        Self(url.into().into())
    }

    /// The image's address; a `data:` URL if it was made from bytes.
    pub fn url(&self) -> &str {
        &self.0
    }

    /// The media type and the Base64 data, if it was made from bytes.
    pub fn base64(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix("data:")?.split_once(";base64,")
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.base64() {
            Some((media_type, data)) => write!(f, "Image({media_type}, {} in Base64)", data.len()),
            None => write!(f, "Image({})", self.0),
        }
    }
}

/// Content is serialized as a plain string when it is text alone, and as a list otherwise.
pub(super) mod content {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Part;

    #[derive(Deserialize)]
    #[serde(untagged, expecting = "content must be a string or a list of parts")]
    enum Content {
        Text(String),
        Parts(Vec<Part>),
    }

    pub(crate) fn serialize<S: Serializer>(parts: &[Part], to: S) -> Result<S::Ok, S::Error> {
        match parts {
            [] => to.serialize_str(""),
            [Part::Text(text)] => to.serialize_str(text),
            parts => parts.serialize(to),
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Part>, D::Error> {
        Ok(match Option::deserialize(from)? {
            Some(Content::Text(text)) if !text.is_empty() => vec![Part::Text(text)],
            Some(Content::Parts(parts)) => parts,
            _ => Vec::new(),
        })
    }
}
