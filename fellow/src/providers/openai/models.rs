//! What each of OpenAI's models takes, from its manual and SDK and from Pydantic AI's profiles.

use crate::{
    client::ReasoningEffort::{self, High, Low, Max, Medium, Minimal, None as Off, XHigh},
    providers::wire::nearest_effort,
};

#[derive(Clone, Copy)]
pub(super) struct Model {
    /// It has none if it cannot reason.
    efforts: &'static [ReasoningEffort],
    reasons_unasked: bool,
    pub(super) has_cache_writes: bool,
}

const PLAIN: Model = Model {
    efforts: &[],
    reasons_unasked: false,
    has_cache_writes: false,
};
const V5_6: Model = Model {
    has_cache_writes: true,
    ..reasoning(&[Off, Low, Medium, High, XHigh, Max])
};
const NEWEST: Model = Model {
    has_cache_writes: true,
    ..reasoning(&[Low, Medium, High, XHigh, Max])
};

const fn reasoning(efforts: &'static [ReasoningEffort]) -> Model {
    Model {
        efforts,
        reasons_unasked: true,
        ..PLAIN
    }
}

const fn reasoning_if_asked(efforts: &'static [ReasoningEffort]) -> Model {
    Model { efforts, ..PLAIN }
}

/// The first name that a model's name starts with counts, unless the version goes on after it. Any
/// other GPT is taken for the newest.
const MODELS: [(&str, Model); 28] = [
    ("gpt-3.5", PLAIN),
    ("gpt-35", PLAIN),
    ("gpt-4", PLAIN),
    ("gpt-4.1", PLAIN),
    ("gpt-4.5", PLAIN),
    ("chatgpt-4", PLAIN),
    ("o1", reasoning(&[Low, Medium, High])),
    ("o3", reasoning(&[Low, Medium, High])),
    ("o4", reasoning(&[Low, Medium, High])),
    ("gpt-5-chat", PLAIN),
    ("gpt-5-pro", reasoning(&[High])),
    ("gpt-5", reasoning(&[Minimal, Low, Medium, High])),
    ("gpt-5.1-chat", reasoning(&[Medium])),
    ("gpt-5.1-codex", reasoning(&[Low, Medium, High])),
    ("gpt-5.1", reasoning_if_asked(&[Off, Low, Medium, High])),
    ("gpt-5.2-chat", reasoning(&[Medium])),
    ("gpt-5.2-pro", reasoning(&[Medium, High, XHigh])),
    (
        "gpt-5.2",
        reasoning_if_asked(&[Off, Low, Medium, High, XHigh]),
    ),
    ("gpt-5.3-chat", reasoning(&[Medium])),
    (
        "gpt-5.3",
        reasoning_if_asked(&[Off, Low, Medium, High, XHigh]),
    ),
    ("gpt-5.4-pro", reasoning(&[Medium, High, XHigh])),
    (
        "gpt-5.4",
        reasoning_if_asked(&[Off, Low, Medium, High, XHigh]),
    ),
    ("gpt-5.5-pro", reasoning(&[Medium, High, XHigh])),
    ("gpt-5.5", reasoning(&[Off, Low, Medium, High, XHigh])),
    ("gpt-5.6", V5_6),
    ("gpt-6-luna", V5_6),
    ("gpt-6-sol", V5_6),
    ("gpt-6.1-terra", V5_6),
];

impl Model {
    /// `None` if the name is not that of one of OpenAI's closed models.
    pub(super) fn named(name: &str) -> Option<Self> {
        // A fine-tuned model is named `ft:<base>:<owner>::<id>`, and Bedrock writes `openai.<base>`.
        let name = name.strip_prefix("ft:").unwrap_or(name);
        let name = name.split_once("openai.").map_or(name, |(_, base)| base);
        let is_version = |c: char| c == '.' || c.is_ascii_digit();
        let fits = |start: &str| {
            name.strip_prefix(start)
                .is_some_and(|rest| !rest.starts_with(is_version))
        };
        match MODELS.iter().find(|(start, _)| fits(start)) {
            Some((_, model)) => Some(*model),
            None => Some(NEWEST).filter(|_| {
                name.strip_prefix("gpt-")
                    .is_some_and(|rest| rest.starts_with(is_version))
            }),
        }
    }

    pub(super) fn can_reason(self) -> bool {
        !self.efforts.is_empty()
    }

    pub(super) fn effort(self, wanted: ReasoningEffort) -> Option<ReasoningEffort> {
        nearest_effort(wanted, self.efforts)
    }

    /// A model takes none while it reasons. `effort` is one that it has.
    pub(super) fn takes_temperature(self, effort: Option<ReasoningEffort>) -> bool {
        effort.map_or(!self.reasons_unasked, |effort| effort == Off)
    }
}
