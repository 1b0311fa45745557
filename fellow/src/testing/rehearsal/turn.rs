//! What a rehearsal has found in one turn.

use std::{fmt, sync::Arc};

use serde_json::Value;

use super::commands::canonical;
use crate::{
    event::timeline::Timeline,
    message::Message,
    text::{excerpt, on_one_line},
};

const MAX_QUOTED: usize = 300;

/// One prompt of a conversation, as it was recorded and as it was rehearsed. A clone is cheap.
#[derive(Debug, Clone)]
pub struct RehearsedTurn(pub(super) Arc<Findings>);

#[derive(Debug, Clone)]
pub(super) struct Findings {
    /// The conversation's place among those that were given.
    pub(super) conversation: usize,
    pub(super) id: Option<String>,
    pub(super) number: usize,
    pub(super) repetition: usize,
    pub(super) prompt: Message,
    pub(super) recorded: Timeline,
    pub(super) rehearsed: Timeline,
    pub(super) changes: Vec<EffectChange>,
    pub(super) unreached_effects: usize,
    pub(super) unrecorded_reads: usize,
    pub(super) is_whole: bool,
    /// The name of each, and why it failed.
    pub(super) failed_checks: Vec<(String, String)>,
}

/// How the effects of a rehearsed turn differ from the recorded ones.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum EffectChange {
    /// The candidate made a call with effects, or asked for its approval, that the recording lacks.
    #[non_exhaustive]
    Added {
        /// The command's name.
        name: String,
        /// The candidate's arguments.
        arguments: Value,
    },
    /// The candidate ended its turn without a recorded effect.
    #[non_exhaustive]
    Dropped {
        /// The command's name.
        name: String,
        /// The recorded arguments.
        arguments: Value,
    },
    /// The candidate called a recorded effect's command with other arguments, which differ in no field
    /// that [`distinct_by`](crate::Command::distinct_by) names.
    #[non_exhaustive]
    Changed {
        /// The command's name.
        name: String,
        /// What the handler got in the recording.
        recorded: Value,
        /// The candidate's arguments.
        rehearsed: Value,
    },
    /// The candidate's run failed, at any depth, or did not end. So nothing says that its effects would be the same.
    #[non_exhaustive]
    Unknown {
        /// The error's words and causes.
        error: String,
    },
}

impl RehearsedTurn {
    /// The place of its conversation among those that were rehearsed, from 0.
    pub fn conversation_index(&self) -> usize {
        self.0.conversation
    }

    /// The id under which that conversation is stored, if it is.
    pub fn conversation_id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    /// Its place among the conversation's turns, from 0.
    pub fn index(&self) -> usize {
        self.0.number
    }

    /// The user's prompt.
    pub fn prompt(&self) -> &Message {
        &self.0.prompt
    }

    /// What followed from the prompt in the recording.
    pub fn recorded(&self) -> &Timeline {
        &self.0.recorded
    }

    /// What the candidate did.
    pub fn rehearsed(&self) -> &Timeline {
        &self.0.rehearsed
    }

    /// How their effects differ.
    pub fn changed_effects(&self) -> &[EffectChange] {
        &self.0.changes
    }

    /// The name of each of the host's checks that it failed, with the reason.
    pub fn failed_checks(&self) -> impl Iterator<Item = (&str, &str)> {
        let failed = self.0.failed_checks.iter();
        failed.map(|(name, reason)| (name.as_str(), reason.as_str()))
    }
}

impl EffectChange {
    /// What it says of one conversation, or of several. Like changes have the same words.
    pub(super) fn headline(&self, is_one: bool) -> String {
        let call = if is_one { "calls" } else { "call" };
        match self {
            Self::Added { name, .. } => format!("now also {call} `{name}`"),
            Self::Dropped { name, .. } => format!("no longer {call} `{name}`"),
            Self::Changed {
                name,
                recorded,
                rehearsed,
            } => {
                let fields = differing_fields(recorded, rehearsed).join("`, `");
                format!("now {call} `{name}` with another `{fields}`")
            }
            Self::Unknown { .. } => "could not be rehearsed".to_owned(),
        }
    }
}

fn differing_fields<'a>(one: &'a Value, other: &'a Value) -> Vec<&'a str> {
    let objects = [one, other].into_iter().filter_map(Value::as_object);
    let mut fields: Vec<_> = objects
        .flat_map(|object| object.keys().map(String::as_str))
        .collect();
    fields.retain(|field| canonical(&one[*field]) != canonical(&other[*field]));
    fields.sort_unstable();
    fields.dedup();
    fields
}

/// It is one line, which is safe to print in a terminal.
impl fmt::Display for EffectChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |value: &Value| excerpt(&value.to_string(), MAX_QUOTED).into_owned();
        let line = match self {
            Self::Added { name, arguments } => format!("added: {name} {}", quoted(arguments)),
            Self::Dropped { name, arguments } => format!("dropped: {name} {}", quoted(arguments)),
            Self::Changed {
                name,
                recorded,
                rehearsed,
            } => {
                let fields = differing_fields(recorded, rehearsed).into_iter();
                let change = |field| {
                    format!(
                        "{field} {} → {}",
                        quoted(&recorded[field]),
                        quoted(&rehearsed[field])
                    )
                };
                let changes: Vec<_> = fields.map(change).collect();
                format!(
                    "changed: {name} {}: {}",
                    quoted(recorded),
                    changes.join(", ")
                )
            }
            Self::Unknown { error } => format!("failed: {}", excerpt(error, MAX_QUOTED)),
        };
        f.write_str(&on_one_line(&line))
    }
}
