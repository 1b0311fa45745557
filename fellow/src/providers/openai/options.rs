//! The choices that the builder takes.

use serde::{Deserialize, Serialize};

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

/// How hard a reasoning model thinks. Each model takes only some of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReasoningEffort {
    /// No reasoning.
    None,
    /// Hardly any.
    Minimal,
    /// A little.
    Low,
    /// A moderate amount.
    Medium,
    /// Much.
    High,
    /// More than `High`.
    XHigh,
    /// As much as the model can.
    Max,
}

/// Whether the model must call a command.
///
/// A call is forced only in answer to a prompt. After a result the model is free, so that the run
/// can end.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    Auto,
    /// It must not call any.
    None,
    /// It must call at least one.
    Required,
    /// It must call the command of this name, if the request has it.
    Command(String),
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
