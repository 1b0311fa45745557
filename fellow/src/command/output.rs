//! What a command gives back.

use std::{fmt, sync::Arc};

use serde::{Serialize, Serializer, ser::SerializeStruct};

use super::CommandError;
use crate::message::{ERROR_PREFIX, Image, Message};

/// The result of a call: text and perhaps images. It is an error if the text starts `[ERROR]`.
#[derive(Debug, Clone, Default)]
pub struct CommandOutput {
    text: String,
    images: Vec<Image>,
    pub(crate) source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    pub(crate) fatal: bool,
}

impl CommandOutput {
    /// A result with this text.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// A failure. `[ERROR]` is put before the message, unless it is there already.
    pub fn error(message: impl Into<String>) -> Self {
        let output = Self::new(message);
        if output.is_error() {
            output
        } else {
            Self::new(format!("{ERROR_PREFIX} {}", output.text))
        }
    }

    /// Adds an image after the text.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Changes the text, as to redact it. A failure stays a failure.
    #[must_use]
    pub fn map_text(mut self, change: impl FnOnce(String) -> String) -> Self {
        let was_error = self.is_error();
        let text = change(self.text);
        self.text = if was_error {
            Self::error(text).text
        } else {
            text
        };
        self
    }

    /// What the model reads.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What the model is shown.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.text.starts_with(ERROR_PREFIX)
    }

    /// The error behind a failure, for the operator. It is not stored, serialized or sent.
    pub fn source(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.source.as_deref()
    }

    pub(crate) fn from_message(message: &Message) -> Self {
        message
            .images()
            .cloned()
            .fold(Self::new(message.text()), Self::with_image)
    }

    pub(crate) fn into_message(mut self, call_id: &str) -> Message {
        // It is kept for as long as the conversation.
        self.text.shrink_to_fit();
        self.images
            .into_iter()
            .fold(Message::result(call_id, self.text), Message::with_image)
    }
}

impl From<CommandError> for CommandOutput {
    fn from(error: CommandError) -> Self {
        Self {
            source: error.source.map(Arc::from),
            fatal: error.fatal,
            ..Self::error(error.message)
        }
    }
}

impl fmt::Display for CommandOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Serialize for CommandOutput {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut output = serializer.serialize_struct("CommandOutput", 3)?;
        output.serialize_field("text", &self.text)?;
        output.serialize_field("images", &self.images)?;
        output.serialize_field("is_error", &self.is_error())?;
        output.end()
    }
}

/// Makes a command's result the JSON of a value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// What a command may return.
#[diagnostic::on_unimplemented(
    message = "a command cannot return `{Self}`",
    label = "not a command's output",
    note = "return `String`, `&'static str`, `()`, `fellow::Json(value)` or `CommandOutput`, or a \
            `Result` of one whose error converts into `Box<dyn Error + Send + Sync>`"
)]
pub trait IntoOutput {
    /// The result that the model gets.
    fn into_output(self) -> CommandOutput;
}

#[diagnostic::do_not_recommend]
impl IntoOutput for CommandOutput {
    fn into_output(self) -> CommandOutput {
        self
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for String {
    fn into_output(self) -> CommandOutput {
        CommandOutput::new(self)
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for &'static str {
    fn into_output(self) -> CommandOutput {
        CommandOutput::new(self)
    }
}

#[diagnostic::do_not_recommend]
impl IntoOutput for () {
    fn into_output(self) -> CommandOutput {
        CommandOutput::new("[OK]")
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> IntoOutput for Json<T> {
    fn into_output(self) -> CommandOutput {
        serde_json::to_string(&self.0)
            .map_err(|error| format!("the command ran, but its result is not JSON: {error}"))
            .into_output()
    }
}

#[diagnostic::do_not_recommend]
impl<T: IntoOutput, E: Into<CommandError>> IntoOutput for Result<T, E> {
    fn into_output(self) -> CommandOutput {
        self.map_or_else(|error| error.into().into(), T::into_output)
    }
}
