//! What a client answers.

use serde::{Deserialize, Serialize};

use super::Usage;
use crate::message::{Call, Message};

/// A model's whole answer to one request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    message: Message,
    #[serde(default)]
    finish: Finish,
    #[serde(default)]
    usage: Usage,
}

/// Why the model stopped writing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had said all it wanted to, with or without calls.
    #[default]
    Complete,
    /// It reached the token limit.
    Length,
    /// The provider's filter stopped it.
    ContentFilter,
    /// It declined to answer. The text says why.
    Refusal,
}

impl Reply {
    /// A complete reply. `message` comes from [`Message::assistant`].
    pub fn new(message: Message) -> Self {
        Self {
            message,
            finish: Finish::Complete,
            usage: Usage::default(),
        }
    }

    /// Sets why the model stopped.
    #[must_use]
    pub fn with_finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// Sets the tokens that this request used.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// The model's text and calls.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Why the model stopped.
    pub fn finish(&self) -> Finish {
        self.finish
    }

    /// The tokens that this request used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Whether the token limit fell between the name of this call and its arguments.
    pub(crate) fn lost_arguments_of(&self, index: usize) -> bool {
        let is_blank = |call: &Call| call.raw_arguments().trim().is_empty();
        let calls = self.message.calls();
        self.finish == Finish::Length && index + 1 == calls.len() && is_blank(&calls[index])
    }

    pub(crate) fn map_message(self, change: impl FnOnce(Message) -> Message) -> Self {
        Self {
            message: change(self.message),
            ..self
        }
    }
}
