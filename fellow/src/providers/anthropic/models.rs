//! What each Claude takes, from Anthropic's manual and SDK and from Pydantic AI's profiles.

use serde_json::{Value, json};

use crate::{
    client::ReasoningEffort::{self, High, Low, Max, Medium, XHigh},
    error::Error,
    providers::wire::nearest_effort,
};

const SMALLEST_BUDGET: u32 = 1024;
const FAMILIES: [&str; 5] = ["haiku", "sonnet", "opus", "fable", "mythos"];

#[derive(Clone, Copy)]
pub(super) struct Model {
    /// Other models are served in this protocol too, and do not sign their thinking.
    pub(super) is_claude: bool,
    /// The reply limit, which the protocol demands, where the host sets none.
    pub(super) default_max_tokens: u32,
    /// With none, it thinks on a budget of tokens, and cannot while a call is forced.
    efforts: &'static [ReasoningEffort],
    /// The type that turns thinking off, if there is one.
    thinking_off: Option<&'static str>,
    thinks_unasked: bool,
    /// Whether it refuses thinking that follows anything other than what it followed when written.
    pub(super) binds_thinking: bool,
    /// Whether it takes a temperature while it does not think.
    pub(super) takes_temperature: bool,
    pub(super) takes_forced_calls: bool,
    /// Whether it has strict tools and structured output.
    pub(super) takes_schemas: bool,
}

const NO_CLAUDE: Model = Model {
    is_claude: false,
    default_max_tokens: 4096,
    efforts: &[],
    thinking_off: Some("disabled"),
    thinks_unasked: false,
    binds_thinking: false,
    takes_temperature: true,
    takes_forced_calls: true,
    takes_schemas: false,
};
const V3: Model = Model {
    is_claude: true,
    ..NO_CLAUDE
};
const V4: Model = Model {
    default_max_tokens: 32_000,
    ..V3
};
const V4_5: Model = Model {
    takes_schemas: true,
    ..V4
};
const V4_6: Model = Model {
    efforts: &[Low, Medium, High, Max],
    ..V4_5
};
const V4_7: Model = Model {
    efforts: &[Low, Medium, High, XHigh, Max],
    takes_temperature: false,
    ..V4_6
};
const V5: Model = Model {
    thinks_unasked: true,
    ..V4_7
};
const HAIKU_5_5: Model = Model {
    binds_thinking: true,
    ..V5
};
const FABLE_5: Model = Model {
    thinking_off: None,
    ..V5
};
const NEWEST: Model = Model {
    binds_thinking: true,
    takes_forced_calls: false,
    ..FABLE_5
};
const SONNET_5_5: Model = Model {
    thinking_off: Some("between_tools"),
    ..NEWEST
};

/// The family, which may be any, and the last version that a row is for. The first row that fits
/// counts, and a Claude that none fits is taken for the newest.
const MODELS: [(&str, (u32, u32), Model); 11] = [
    ("", (3, 7), V3),
    ("", (4, 0), V4),
    ("", (4, 5), V4_5),
    ("", (4, 6), V4_6),
    ("", (4, 8), V4_7),
    ("haiku", (5, 5), HAIKU_5_5),
    ("sonnet", (5, 0), V5),
    ("sonnet", (5, 5), SONNET_5_5),
    ("opus", (5, 0), V5),
    ("fable", (5, 0), FABLE_5),
    ("mythos", (5, 0), FABLE_5),
];

impl Model {
    /// Reads names such as `claude-sonnet-4-5-20250929`, `claude-3-5-haiku` and
    /// `anthropic/claude-opus-4.6`.
    pub(super) fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
        let Some(start) = words
            .iter()
            .position(|word| *word == "claude" || FAMILIES.contains(word))
        else {
            return NO_CLAUDE;
        };
        // A longer number is a date.
        let number = |word: &&str| word.parse::<u32>().ok().filter(|_| word.len() <= 2);
        let mut numbers = words[start..]
            .iter()
            .map(number)
            .skip_while(Option::is_none);
        let Some(major) = numbers.next().flatten() else {
            return if name.contains("claude") {
                NEWEST
            } else {
                NO_CLAUDE
            };
        };
        let version = (major, numbers.next().flatten().unwrap_or(0));
        let row = MODELS
            .iter()
            .find(|(family, last, _)| name.contains(family) && version <= *last);
        row.map_or(NEWEST, |(_, _, model)| *model)
    }

    pub(super) fn thinks_on_a_budget(self) -> bool {
        self.efforts.is_empty()
    }

    /// The field `thinking`, which is null if it is left out, and the effort that goes with it.
    pub(super) fn thinking(
        self,
        effort: Option<ReasoningEffort>,
        summaries: Option<bool>,
        max_tokens: u32,
    ) -> Result<(Value, Option<ReasoningEffort>), Error> {
        let adaptive = || {
            let display = if summaries == Some(false) {
                "omitted"
            } else {
                "summarized"
            };
            json!({"type": "adaptive", "display": display})
        };
        Ok(match (effort, self.thinking_off) {
            (None, _) if self.thinks_unasked && summaries.is_some() => (adaptive(), None),
            (None, _) => (Value::Null, None),
            (Some(ReasoningEffort::None), Some(off)) => (json!({"type": off}), None),
            (Some(effort), _) if self.thinks_on_a_budget() => {
                let tokens = budget(effort, max_tokens)?;
                (json!({"type": "enabled", "budget_tokens": tokens}), None)
            }
            (Some(effort), _) => (adaptive(), nearest_effort(effort, self.efforts)),
        })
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
        Low => 2048,
        Medium => 8192,
        High => 16_384,
        XHigh | Max => u32::MAX,
    };
    Ok(wanted.min(max_tokens / 4 * 3).max(SMALLEST_BUDGET))
}
