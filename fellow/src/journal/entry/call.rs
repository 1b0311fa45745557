//! What the entries hold of a call.

use std::{ops::Not, time::Duration};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{journal::kept::Kept, message::Call};

/// What the fold must know of a result, and cannot tell from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Remarks {
    /// Set if a hook has made a success of a failure, or the other way round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) took_effect: Option<bool>,
    /// Whether it ends the run.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) fatal: bool,
    /// The earlier call whose result this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) takes: Option<String>,
    /// The earlier calls that it tells of, for which the call did not run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tells: Vec<String>,
    /// Set if the result was cut for its model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) whole: Option<Kept>,
    /// Set if a wait has ended by the next signal of this name, and not by its deadline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) takes_signal: Option<String>,
    /// The words of the error behind a failure, scrubbed, unless the result has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct NamedCall {
    pub(crate) name: String,
    pub(crate) arguments: String,
}

impl NamedCall {
    pub(crate) fn of(call: &Call) -> Self {
        Self {
            name: call.intended_name().to_owned(),
            arguments: call.raw_arguments().to_owned(),
        }
    }
}

/// How a handler with side effects began.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Start {
    /// What the handler got, unless that is what the caller wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) arguments: Option<String>,
    /// Its command's promise, if it makes one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) promise: Option<Promise>,
    /// Its idempotency key, if that is an earlier call's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) repeatable: bool,
    /// Whether it runs a model's script.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) script: bool,
    /// Whether its command is not the one that its agent has under that name.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) private: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) earlier: Option<Box<Succession>>,
}

/// What a start does to the doubts about earlier calls, which are named by their ids.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Succession {
    /// It goes on with this one, over its recorded calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) continues: Option<String>,
    /// It is equal to these, and takes their place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) replaces: Vec<String>,
    /// It was approved in spite of these, which have other arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) narrows: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Promise {
    Idempotent,
    Resumable,
}

/// What a person is asked about a call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Question {
    pub(crate) id: String,
    /// The arguments as they are shown, with their constant defaults.
    #[serde(deserialize_with = "json_text")]
    pub(crate) arguments: String,
    pub(crate) reason: String,
    /// What the handler will get, if an earlier approval changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) edited: Option<String>,
    /// Why an earlier approval did not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) problem: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) repeats_unknown_outcome: bool,
    /// The ids of the earlier calls that it may repeat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) doubts: Vec<String>,
    /// Whether those are its only reason, so that it ends with them.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) for_doubts_alone: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) in_background: bool,
    /// How long after this entry the call is denied, unless it has started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expires_in: Option<Duration>,
}

/// Arguments are stored as text, which keeps every digit. Format 1 has an object.
pub(super) fn json_text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::String(text) => text,
        object => object.to_string(),
    })
}
