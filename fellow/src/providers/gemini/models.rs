//! What each generation of Gemini takes, from Google's manual and SDK.

use serde_json::{Value, json};

use crate::client::ReasoningEffort;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Generation {
    /// Gemini 2.5 and older think on a budget, and take no media inside a result.
    Second,
    /// Gemini 3 and newer think at a level, and demand a signature on a turn's first call.
    Third,
}

impl Generation {
    pub(super) fn of(model: &str) -> Self {
        if ["gemini-1.", "gemini-2."]
            .iter()
            .any(|old| model.contains(old))
        {
            Self::Second
        } else {
            Self::Third
        }
    }

    /// The `thinkingConfig` for this effort.
    pub(super) fn thinking(self, effort: ReasoningEffort) -> Value {
        let (level, budget) = match effort {
            ReasoningEffort::None => ("MINIMAL", 0),
            ReasoningEffort::Minimal => ("MINIMAL", 512),
            ReasoningEffort::Low => ("LOW", 1024),
            ReasoningEffort::Medium => ("MEDIUM", 8192),
            ReasoningEffort::High | ReasoningEffort::XHigh | ReasoningEffort::Max => {
                ("HIGH", 24_576)
            }
        };
        let mut config = match self {
            Self::Second => json!({"thinkingBudget": budget}),
            Self::Third => json!({"thinkingLevel": level}),
        };
        if effort != ReasoningEffort::None {
            config["includeThoughts"] = true.into();
        }
        config
    }
}
