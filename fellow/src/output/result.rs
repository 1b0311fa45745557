//! The result of a call.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

use super::{
    error::CommandError,
    unknown::{Uncertainty, uncertainty_of},
};
use crate::{
    error::{Error, ErrorKind},
    message::{Document, ERROR_PREFIX, Image, Message},
    text::excerpt,
};

/// What the model reads of a call that has no text to give.
pub(crate) const NOTHING_TO_SAY: &str = "[OK]";

/// The result of a call: text, perhaps with images and documents, and whether the call failed.
///
/// ```
/// use fellow::CommandOutput;
///
/// let failure = CommandOutput::error("there is no such order");
/// assert!(failure.is_error());
/// assert_eq!(failure.text(), "[ERROR] there is no such order");
/// ```
#[derive(Debug, Clone, Default)]
pub struct CommandOutput {
    text: String,
    images: Vec<Image>,
    documents: Vec<Document>,
    pub(crate) failure: Option<Failure>,
    pub(crate) cause: Cause,
    pub(crate) fatal: bool,
    /// What a handler says of its own failure. `failure` may be that of a call that it made.
    pub(crate) uncertainty: Uncertainty,
    pub(crate) is_earlier: bool,
    is_json: bool,
    /// All of the text, if it has been cut for a model.
    pub(crate) uncut: Option<Arc<String>>,
}

/// How a call failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Failure {
    Error,
    /// A policy or a person did not let it run.
    Denied,
    /// It had started, and nobody knows whether it took effect.
    Unknown,
}

/// The error behind a failure. Only its words are stored, so it makes no difference between two results.
#[derive(Debug, Clone, Default)]
pub(crate) struct Cause(pub(crate) Option<Arc<dyn std::error::Error + Send + Sync>>);

impl PartialEq for Cause {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl CommandOutput {
    /// A result with this text. It is a failure if the text starts with `[ERROR]`.
    pub fn new(text: impl Into<String>) -> Self {
        let mut output = Self::success(text);
        if output.text.starts_with(ERROR_PREFIX) {
            output.failure = Some(Failure::Error);
        }
        output
    }

    /// A success, whatever its text starts with. Use it for text that is not yours, such as a log.
    pub fn success(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// A failure. `[ERROR]` is put before the message, unless it is there already.
    pub fn error(message: impl Into<String>) -> Self {
        Self::failed(Failure::Error, message)
    }

    pub(crate) fn failed(failure: Failure, message: impl Into<String>) -> Self {
        Self {
            text: with_error_prefix(message.into()),
            failure: Some(failure),
            ..Self::default()
        }
    }

    pub(crate) fn denied(reason: &str) -> Self {
        let reason = reason.strip_prefix(ERROR_PREFIX).unwrap_or(reason);
        Self::failed(Failure::Denied, format!("denied: {}", reason.trim_start()))
    }

    pub(super) fn of_json(json: String) -> Self {
        Self {
            is_json: true,
            ..Self::success(json)
        }
    }

    /// Adds an image after the text.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Adds a document after the text and the images.
    #[must_use]
    pub fn with_document(mut self, document: Document) -> Self {
        self.documents.push(document);
        self
    }

    /// Changes the text, as to redact it. A failure stays a failure, and a success a success.
    #[must_use]
    pub fn map_text(mut self, change: impl FnOnce(String) -> String) -> Self {
        self.text = change(self.text);
        if self.failure.is_some() {
            self.text = with_error_prefix(self.text);
        }
        self
    }

    /// What the model reads.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Reads a [`Json`](crate::Json) result, a number or a `bool` back as its type.
    ///
    /// It fails with [`NoOutput`](ErrorKind::NoOutput) if the call failed, or gave something else.
    ///
    /// ```
    /// use fellow::{IntoOutput, Json};
    ///
    /// let output = Json(vec![1, 2]).into_output();
    /// assert_eq!(output.json::<Vec<u32>>()?, [1, 2]);
    /// # Ok::<(), fellow::Error>(())
    /// ```
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        if self.is_error() {
            return Err(Error::new(ErrorKind::NoOutput, self.error_message()));
        }
        serde_json::from_str(&self.text).map_err(|error| {
            let result = excerpt(&self.text, 100);
            let wanted = std::any::type_name::<T>();
            let message = format!("the result {result:?} is not a {wanted}: {error}");
            Error::new(ErrorKind::NoOutput, message)
        })
    }

    /// The images that the model is shown.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// The documents that the model is shown.
    pub fn documents(&self) -> &[Document] {
        &self.documents
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether the call failed because a policy or a person did not let it run.
    pub fn is_denied(&self) -> bool {
        self.failure == Some(Failure::Denied)
    }

    /// Whether the call may have taken effect though it failed, as when it was cut short.
    pub fn is_outcome_unknown(&self) -> bool {
        self.failure == Some(Failure::Unknown)
    }

    /// Whether the call did not run, and this is the result of an equal call that turned out to have
    /// taken effect. A model is told so in the text.
    pub fn is_earlier_result(&self) -> bool {
        self.is_earlier
    }

    /// The error behind a failure, for the operator. It is not serialized or sent, and only its
    /// words are stored.
    pub fn source(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.cause.0.as_deref()
    }

    /// Whether the handler returned [`Json`](crate::Json). The text may have been changed since.
    #[cfg_attr(not(feature = "mcp"), expect(dead_code))]
    pub(crate) fn is_json(&self) -> bool {
        self.is_json
    }

    /// The text of a failure, without its prefix.
    pub(crate) fn error_message(&self) -> &str {
        let text = self.text.strip_prefix(ERROR_PREFIX);
        text.unwrap_or(&self.text).trim_start()
    }

    /// Whether there is nothing in it to send.
    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty() && self.images.is_empty() && self.documents.is_empty()
    }

    /// What the host gives as a result. Its text counts as a handler's does.
    pub(crate) fn from_host(message: &Message) -> Self {
        let output = Self::from_message(message, None);
        if message.is_error() || output.text.starts_with(ERROR_PREFIX) {
            return Self {
                failure: Some(Failure::Error),
                text: with_error_prefix(output.text),
                ..output
            };
        }
        output
    }

    pub(crate) fn from_message(message: &Message, failure: Option<Failure>) -> Self {
        Self {
            images: message.images().cloned().collect(),
            documents: message.documents().cloned().collect(),
            failure,
            ..Self::success(message.text())
        }
    }

    pub(crate) fn into_message(mut self, call_id: &str) -> Message {
        // It is kept for as long as the conversation.
        self.text.shrink_to_fit();
        let mut message = Message::result(call_id, self.text);
        for image in self.images {
            message = message.with_image(image);
        }
        for document in self.documents {
            message = message.with_document(document);
        }
        if self.failure.is_some() {
            message = message.into_error();
        }
        message
    }
}

fn with_error_prefix(text: String) -> String {
    if text.starts_with(ERROR_PREFIX) {
        return text;
    }
    format!("{ERROR_PREFIX} {text}")
}

impl From<CommandError> for CommandOutput {
    fn from(error: CommandError) -> Self {
        let uncertainty = match &error.source {
            _ if error.may_have_taken_effect => Uncertainty::Stated,
            Some(source) => uncertainty_of(&**source),
            None => Uncertainty::None,
        };
        Self {
            cause: Cause(error.source.map(Arc::from)),
            fatal: error.fatal,
            uncertainty,
            ..Self::error(error.message)
        }
    }
}

impl fmt::Display for CommandOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A result as JSON.
#[derive(Serialize, Deserialize)]
struct Serialized {
    text: String,
    #[serde(default)]
    images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    documents: Vec<Document>,
    is_error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    failure: Option<Failure>,
}

impl Serialize for CommandOutput {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let serialized = Serialized {
            text: self.text.clone(),
            images: self.images.clone(),
            documents: self.documents.clone(),
            is_error: self.is_error(),
            failure: self.failure,
        };
        serialized.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CommandOutput {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut read = Serialized::deserialize(deserializer)?;
        if read.is_error {
            read.failure.get_or_insert(Failure::Error);
        }
        Ok(Self {
            images: read.images,
            documents: read.documents,
            failure: read.failure,
            ..Self::success(read.text)
        })
    }
}
