//! What a store is told about a conversation, so that it can find it without reading its journal.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::{facts::Facts, log::Journal};
use crate::error::Error;

/// How a conversation stands, as Fellow tells a store with each
/// [append](crate::Lease::append_labelled).
///
/// A store keeps the latest one, in its serialized form or field by field, and answers
/// [`find`](crate::Store::find) from it. The default is that of an idle conversation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub(crate) waiting: bool,
    pub(crate) unfinished: bool,
    #[serde(default)]
    pub(crate) halted: bool,
    #[serde(default)]
    pub(crate) doubts: bool,
    #[serde(default)]
    pub(crate) due_at: Option<SystemTime>,
    /// Shared, since a label is made for every append.
    pub(crate) metadata: Arc<BTreeMap<String, String>>,
    pub(crate) created_at: Option<SystemTime>,
    pub(crate) updated_at: Option<SystemTime>,
}

impl Label {
    /// Whether a call is [pending](crate::Conversation::pending).
    pub fn is_waiting(&self) -> bool {
        self.waiting
    }

    /// Whether a run has work to do. A conversation can be waiting and unfinished at once.
    pub fn is_unfinished(&self) -> bool {
        self.unfinished
    }

    /// When a worker should take the conversation up, if ever: since when its work has been due, the
    /// end of a back-off, or the first deadline of a wait. It rarely changes in the course of a run.
    pub fn due_at(&self) -> Option<SystemTime> {
        // A label of journal format 2 says only that there is work.
        let unknown = Some(SystemTime::UNIX_EPOCH).filter(|_| self.unfinished);
        self.due_at.or(unknown)
    }

    /// Whether work is left that is not due, and that only the host takes up.
    pub fn is_halted(&self) -> bool {
        self.halted
    }

    /// Whether a call failed, or was cut short, and may have had effects that nobody has settled.
    /// Only the conversation keeps such a call from being repeated, so do not delete it yet.
    pub fn has_doubts(&self) -> bool {
        self.doubts
    }

    /// The host's own keys and values.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The time of the first entry. The entries of journal format 1 have none.
    pub fn created_at(&self) -> Option<SystemTime> {
        self.created_at
    }

    /// The time of the last entry. The entries of journal format 1 have none.
    pub fn updated_at(&self) -> Option<SystemTime> {
        self.updated_at
    }

    pub(crate) fn of(facts: &Facts) -> Self {
        let is_here = facts.moved.is_none();
        Self {
            waiting: is_here && facts.calls.is_any_pending(),
            unfinished: is_here && facts.is_unfinished(),
            halted: is_here && !facts.is_unfinished() && facts.halt.is_some(),
            doubts: is_here && facts.account.has_unresolved(),
            due_at: facts.due_at().map(SystemTime::from),
            metadata: facts.metadata.clone(),
            created_at: facts.created_at.map(SystemTime::from),
            updated_at: facts.updated_at.map(SystemTime::from),
        }
    }
}

/// The label that follows from all the records of a conversation.
pub(crate) fn label_of(id: &str, records: Vec<String>) -> Result<Label, Error> {
    Ok(Label::of(&Journal::load(id, records)?.facts))
}
