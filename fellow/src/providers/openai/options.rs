//! The choices that the builder takes.

use serde::{Deserialize, Serialize};

use crate::client::{ReasoningEffort, ToolChoice};

/// Which of OpenAI's protocols to speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// Chat Completions, the default for every server but OpenAI's own.
    Chat,
    /// Responses, the default for OpenAI's own URL. Nothing is stored on the server.
    Responses,
}

impl Api {
    pub(super) fn protocol(self) -> fellow_openai::Protocol {
        match self {
            Self::Chat => fellow_openai::Protocol::Chat,
            Self::Responses => fellow_openai::Protocol::Responses,
        }
    }

    /// The name in the origin of opaque data, which is stored, so it must never change.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
        }
    }
}

impl ReasoningEffort {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }
}

impl ToolChoice {
    pub(super) fn on_wire(&self) -> fellow_openai::ToolChoice<'_> {
        match self {
            Self::Auto => fellow_openai::ToolChoice::Auto,
            Self::None => fellow_openai::ToolChoice::None,
            Self::Required => fellow_openai::ToolChoice::Required,
            Self::Command(name) => fellow_openai::ToolChoice::Named(name),
        }
    }
}
