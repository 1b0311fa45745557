//! What each generation of Claude takes, from Anthropic's manual and SDK.

use serde_json::json;

use crate::{client::ReasoningEffort, error::Error, providers::wire::Fields};

const SMALLEST_BUDGET: u32 = 1024;

/// How a model is told to think.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Thinking {
    /// With a budget of tokens. This rules out a forced call.
    Budget,
    /// With an effort. `off` is the type that turns thinking off, if there is one.
    Adaptive { off: Option<&'static str> },
}

#[derive(Clone, Copy)]
pub(super) struct Model {
    thinking: Thinking,
    /// The reply limit, which the protocol demands, where the host sets none.
    pub(super) default_max_tokens: u32,
    /// Other models are served in this protocol too, and do not sign their thinking.
    pub(super) is_claude: bool,
}

const CAN_STOP: Thinking = Thinking::Adaptive {
    off: Some("disabled"),
};
const ALWAYS_THINKS: Thinking = Thinking::Adaptive { off: None };

/// The first part of a name that matches counts. A Claude that is not listed is taken for a new one.
const THINKING: [(&str, Thinking); 13] = [
    (
        "sonnet-5-5",
        Thinking::Adaptive {
            off: Some("between_tools"),
        },
    ),
    ("opus-5-5", ALWAYS_THINKS),
    ("haiku-5", CAN_STOP),
    ("sonnet-5", CAN_STOP),
    ("opus-5", CAN_STOP),
    ("opus-4-8", CAN_STOP),
    ("opus-4-7", CAN_STOP),
    ("opus-4-6", CAN_STOP),
    ("sonnet-4-6", CAN_STOP),
    ("opus-4", Thinking::Budget),
    ("sonnet-4", Thinking::Budget),
    ("haiku-4", Thinking::Budget),
    ("claude-3", Thinking::Budget),
];

impl Model {
    pub(super) fn named(name: &str) -> Self {
        // Routers write `claude-haiku-4.5`.
        let name = name.to_ascii_lowercase().replace('.', "-");
        let is_claude = name.contains("claude");
        let listed = THINKING.iter().find(|(part, _)| name.contains(part));
        Self {
            thinking: match listed {
                Some((_, thinking)) => *thinking,
                None if is_claude => ALWAYS_THINKS,
                None => Thinking::Budget,
            },
            // Every Claude from the fourth generation on can write this much.
            default_max_tokens: if is_claude && !name.contains("claude-3") {
                32_000
            } else {
                4096
            },
            is_claude,
        }
    }

    pub(super) fn thinks_on_a_budget(self) -> bool {
        self.thinking == Thinking::Budget
    }

    /// Sets the fields of a request that ask for this effort.
    pub(super) fn ask_for(
        self,
        effort: ReasoningEffort,
        max_tokens: u32,
        fields: &mut Fields<'_>,
    ) -> Result<(), Error> {
        match (self.thinking, effort) {
            (Thinking::Budget, ReasoningEffort::None) => {
                fields.set("thinking", json!({"type": "disabled"}))
            }
            (Thinking::Budget, effort) => {
                let tokens = budget(effort, max_tokens)?;
                fields.set(
                    "thinking",
                    json!({"type": "enabled", "budget_tokens": tokens}),
                );
            }
            (Thinking::Adaptive { off: Some(off) }, ReasoningEffort::None) => {
                fields.set("thinking", json!({"type": off}));
            }
            (Thinking::Adaptive { .. }, effort) => {
                // Newer models hide their thinking unless they are asked to show it.
                fields.set(
                    "thinking",
                    json!({"type": "adaptive", "display": "summarized"}),
                );
                fields.set("output_config", json!({"effort": effort_name(effort)}));
            }
        }
        Ok(())
    }
}

fn effort_name(effort: ReasoningEffort) -> &'static str {
    match effort {
        ReasoningEffort::None | ReasoningEffort::Minimal | ReasoningEffort::Low => "low",
        ReasoningEffort::Medium => "medium",
        ReasoningEffort::High => "high",
        ReasoningEffort::XHigh => "xhigh",
        ReasoningEffort::Max => "max",
    }
}

/// The budget leaves a quarter of the reply for the answer, where it can.
fn budget(effort: ReasoningEffort, max_tokens: u32) -> Result<u32, Error> {
    if max_tokens <= SMALLEST_BUDGET {
        return Err(Error::setup(format!(
            "this model thinks for at least {SMALLEST_BUDGET} tokens: raise `max_reply_tokens` \
             above that, or set no reasoning effort"
        )));
    }
    let wanted = match effort {
        ReasoningEffort::None | ReasoningEffort::Minimal => SMALLEST_BUDGET,
        ReasoningEffort::Low => 2048,
        ReasoningEffort::Medium => 8192,
        ReasoningEffort::High => 16_384,
        ReasoningEffort::XHigh | ReasoningEffort::Max => u32::MAX,
    };
    Ok(wanted.min(max_tokens / 4 * 3).max(SMALLEST_BUDGET))
}
