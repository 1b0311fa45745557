//! What the entries hold of a run.

use std::{collections::BTreeMap, ops::Not, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    client::{ModelSettings, Usage},
    error::ErrorKind,
    journal::stop::Stop,
};

/// What a request was for whose reply is no part of the conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SideRequest {
    /// It was for a summary of the oldest turns.
    Summary,
    /// It was a command's [question](crate::Context::ask).
    Question,
    /// It was for the next reply, which was sent back or never came whole.
    Discarded,
}

/// The error that the sender of an item of the inbox gets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HaltCause {
    Stopped,
    Cancelled,
    OutOfAttempts,
}

/// The work that a run leaves due, although it has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DueWork {
    /// Only calls in the background.
    Background,
    All,
}

/// Why the model was told something that is no prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NoticeCause {
    UnusableReply,
    RepeatedCalls,
    RejectedReply,
    SettledOutcome,
    Reminder,
}

/// What a run set in place of its agent's settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Overrides {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) only: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) instructions: Option<String>,
    /// The name of the output's type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<String>,
    /// The names of the types of the run's own state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) states: Vec<String>,
    /// Those of them that stood in place of an agent's state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) replaced_states: Vec<String>,
    /// The model of the run's own client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) client: Option<String>,
    #[serde(skip_serializing_if = "ModelSettings::is_empty")]
    pub(crate) settings: ModelSettings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_steps: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_time: Option<Duration>,
}

/// How a run ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub(crate) stop: Stop,
    /// The outcome's text, unless it is that of the last reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) text: Option<String>,
    pub(crate) steps: usize,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) by_hook: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) usage: BTreeMap<String, Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cost: Option<f64>,
    /// Whether the conversation was halted, so that the run took only the calls in the background.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) background_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) due: Option<DueWork>,
}

impl Ending {
    /// Whether the run may have left a call in the background that could go on.
    pub(crate) fn was_cut_short(&self) -> bool {
        use Stop::{Cancelled, Drained, Stopped, TimeLimit};
        let chose_to_end = self.by_hook || self.background_only;
        !chose_to_end && matches!(self.stop, Stopped | Cancelled | Drained | TimeLimit)
    }
}
