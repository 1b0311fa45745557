//! What each Gemini takes, from Google's manual and SDK and from Pydantic AI's profiles.

use serde_json::{Value, json};

use crate::{
    client::ReasoningEffort::{self, High, Low, Max, Medium, Minimal, XHigh},
    providers::wire::nearest_effort,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Generation {
    /// Gemini 2.5 and older take no media inside a result, and no schema for the answer beside tools.
    Second,
    /// Gemini 3 and newer take both, and demand a signature on a turn's first call.
    Third,
}

/// How a model is told to think.
#[derive(Clone, Copy)]
enum Thinking {
    Never,
    /// With a budget of at least so many tokens.
    Budget(u32),
    Levels(&'static [ReasoningEffort]),
}

#[derive(Clone, Copy)]
pub(super) struct Model {
    pub(super) generation: Generation,
    thinking: Thinking,
}

const FROM_MINIMAL: Thinking = Thinking::Levels(&[Minimal, Low, Medium, High]);
const UP_TO_XHIGH: Thinking = Thinking::Levels(&[Low, Medium, High, XHigh]);
/// What all the newest models take. It is for any model that is not listed.
const NEWEST: Thinking = Thinking::Levels(&[Low, Medium, High]);

/// The first part of a name that matches counts.
const MODELS: [(&str, Generation, Thinking); 15] = [
    ("gemini-1.", Generation::Second, Thinking::Never),
    ("gemini-2.0", Generation::Second, Thinking::Never),
    ("gemini-2.5-pro", Generation::Second, Thinking::Budget(128)),
    ("gemini-2.5", Generation::Second, Thinking::Budget(0)),
    (
        "gemini-3-pro",
        Generation::Third,
        Thinking::Levels(&[Low, High]),
    ),
    ("gemini-3-flash", Generation::Third, FROM_MINIMAL),
    ("gemini-3.1-flash", Generation::Third, FROM_MINIMAL),
    ("gemini-3.5-flash", Generation::Third, FROM_MINIMAL),
    ("gemini-3.6-flash", Generation::Third, FROM_MINIMAL),
    ("gemini-4-hydrogen", Generation::Third, UP_TO_XHIGH),
    ("gemini-4-neon", Generation::Third, UP_TO_XHIGH),
    (
        "gemini-helium",
        Generation::Third,
        Thinking::Levels(&[Minimal, Low, Medium, High, XHigh]),
    ),
    ("gemma-2", Generation::Second, Thinking::Never),
    ("gemma-3", Generation::Second, Thinking::Never),
    (
        "gemma-",
        Generation::Second,
        Thinking::Levels(&[Minimal, High]),
    ),
];

impl Model {
    pub(super) fn named(name: &str) -> Self {
        let listed = MODELS.iter().find(|(part, ..)| name.contains(part));
        let (_, generation, thinking) = listed.copied().unwrap_or(("", Generation::Third, NEWEST));
        Self {
            generation,
            thinking,
        }
    }

    /// The `thinkingConfig`, which is null if it is left out.
    pub(super) fn thinking(
        self,
        effort: Option<ReasoningEffort>,
        summaries: Option<bool>,
    ) -> Value {
        let mut config = match (self.thinking, effort) {
            (Thinking::Never, _) => return Value::Null,
            (_, None) => Value::Null,
            (Thinking::Budget(least), Some(effort)) => {
                json!({"thinkingBudget": budget(effort).max(least)})
            }
            (Thinking::Levels(levels), Some(effort)) => {
                json!({"thinkingLevel": nearest_effort(effort, levels).map(level)})
            }
        };
        if effort != Some(ReasoningEffort::None) && summaries.unwrap_or(effort.is_some()) {
            config["includeThoughts"] = true.into();
        }
        config
    }
}

fn budget(effort: ReasoningEffort) -> u32 {
    match effort {
        ReasoningEffort::None => 0,
        Minimal => 512,
        Low => 1024,
        Medium => 8192,
        High | XHigh | Max => 24_576,
    }
}

fn level(effort: ReasoningEffort) -> &'static str {
    match effort {
        ReasoningEffort::None | Minimal => "MINIMAL",
        Low => "LOW",
        Medium => "MEDIUM",
        High => "HIGH",
        XHigh | Max => "XHIGH",
    }
}
