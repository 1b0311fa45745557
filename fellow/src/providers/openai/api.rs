//! The choice between OpenAI's protocols.

use serde::{Deserialize, Serialize};

/// Which of OpenAI's protocols to speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// Chat Completions, the default for most servers.
    Chat,
    /// Responses, the default for OpenAI, Azure and Perplexity. Nothing is stored on the server.
    Responses,
}

impl Api {
    /// The path of a request, under the base URL.
    pub(super) fn route(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses => "responses",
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
