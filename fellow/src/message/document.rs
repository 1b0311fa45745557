//! A file that a model reads.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

/// Providers count a PDF by its pages, and most of its bytes are fonts and pictures.
const FILE_BYTES_PER_BYTE_READ: usize = 8;
const SIZE_OF_A_FILE: RangeInclusive<usize> = 3_000..=100_000;
const TEXT_TYPES: [&str; 4] = [
    "text/",
    "application/json",
    "application/xml",
    "application/yaml",
];

/// A document in a prompt or in a command's result.
///
/// PDF and plain text work with the most models. One that a provider cannot take fails the request.
///
/// ```
/// use fellow::{Document, Message};
///
/// let report = Document::new("application/pdf", b"%PDF-1.7").with_name("report.pdf");
/// let prompt = Message::user("Sum this up.").with_document(report);
/// assert_eq!(prompt.documents().count(), 1);
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    media_type: Arc<str>,
    data: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<Arc<str>>,
}

impl Document {
    /// A document from the bytes of its file, with a media type such as `application/pdf`.
    pub fn new(media_type: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self::from_base64(media_type, &BASE64_STANDARD.encode(bytes))
    }

    /// A document whose bytes are already in standard Base64.
    pub fn from_base64(media_type: &str, data: &str) -> Self {
        Self {
            media_type: media_type.into(),
            data: data.into(),
            name: None,
        }
    }

    /// Sets the file's name, which some providers show to the model.
    #[must_use]
    pub fn with_name(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }

    /// The media type, such as `application/pdf`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The bytes, in standard Base64.
    pub fn base64(&self) -> &str {
        &self.data
    }

    /// The file's name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The text of a document that is text in UTF-8. Every model can read that.
    #[cfg_attr(not(any(feature = "local", feature = "transport")), allow(dead_code))]
    pub(crate) fn text(&self) -> Option<String> {
        if !self.has_type_of_text() {
            return None;
        }
        String::from_utf8(BASE64_STANDARD.decode(self.base64()).ok()?).ok()
    }

    fn has_type_of_text(&self) -> bool {
        let media_type = self.media_type.trim().to_ascii_lowercase();
        TEXT_TYPES.iter().any(|start| media_type.starts_with(start))
    }

    /// Roughly how many bytes of a model's window the document takes.
    pub(super) fn size(&self) -> usize {
        let bytes = self.data.len() / 4 * 3;
        if self.has_type_of_text() {
            return bytes;
        }
        (bytes / FILE_BYTES_PER_BYTE_READ).clamp(*SIZE_OF_A_FILE.start(), *SIZE_OF_A_FILE.end())
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Document({}, {} in Base64)",
            self.media_type,
            self.data.len()
        )
    }
}
