//! What a list shows of one conversation.

use std::{collections::BTreeMap, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::cursor::PageCursor;
use crate::{
    error::{Error, ErrorKind},
    journal::{Label, Time, label_of},
};

/// How a stored conversation stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConversationStatus {
    /// There is nothing to do until the next prompt.
    Idle,
    /// A call is [pending](crate::Conversation::pending).
    Waiting,
    /// A run has work to do, and holds the conversation.
    Running,
    /// Work is due, and no run holds the conversation, as after a crash, a drain, a message, a decision,
    /// a signal or a deadline. A worker, or [`resume`](crate::Agent::resume), goes on with it.
    Interrupted,
    /// Work is left that nothing should take up by itself: a run was stopped or cancelled, reached a
    /// limit, or met an error that will not pass. It is for the host to resume it, or not.
    Halted,
}

/// One conversation that [`Store::find`](crate::Store::find) has found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConversationInfo {
    id: String,
    label: Label,
    leased: bool,
    has_inbox: bool,
}

impl ConversationInfo {
    /// For a [`Store`](crate::Store) to return: the conversation with this id and its latest
    /// label, which nobody holds a lease on.
    pub fn new(id: impl Into<String>, label: Label) -> Self {
        Self {
            id: id.into(),
            label,
            leased: false,
            has_inbox: false,
        }
    }

    /// Says whether somebody holds the conversation's lease.
    #[must_use]
    pub fn with_leased(self, leased: bool) -> Self {
        Self { leased, ..self }
    }

    /// Says whether something is in the conversation's [inbox](crate::Store::inbox), which makes it due.
    #[must_use]
    pub fn with_inbox(self, has_inbox: bool) -> Self {
        Self { has_inbox, ..self }
    }

    /// Replaces the label's time of the last change with the one by which the store sorts.
    #[must_use]
    pub fn with_updated_at(mut self, time: SystemTime) -> Self {
        self.label.updated_at = Some(time);
        self
    }

    /// The id by which to [open](crate::Conversation::open) it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// How it stands. One that has a pending call and also work to do is `Running`,
    /// `Interrupted` or `Halted` here, and [`is`](Self::is) tells that it waits too.
    pub fn status(&self) -> ConversationStatus {
        let has_work = self.label.unfinished || self.is_due(Time::now().into());
        if has_work && self.leased {
            ConversationStatus::Running
        } else if has_work {
            ConversationStatus::Interrupted
        } else if self.label.halted {
            ConversationStatus::Halted
        } else if self.label.waiting {
            ConversationStatus::Waiting
        } else {
            ConversationStatus::Idle
        }
    }

    /// Whether a query for this status finds it. `Waiting` holds whenever a call is pending.
    pub fn is(&self, status: ConversationStatus) -> bool {
        match status {
            ConversationStatus::Waiting => self.label.waiting,
            status => self.status() == status,
        }
    }

    /// The host's own keys and values.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        self.label.metadata()
    }

    /// When it began, unless it began in journal format 1, which has no times.
    pub fn created_at(&self) -> Option<SystemTime> {
        self.label.created_at
    }

    /// When it last changed. A store may let this stand still in the course of a run. It is `None`
    /// only if neither the journal nor the store keeps times.
    pub fn updated_at(&self) -> Option<SystemTime> {
        self.label.updated_at
    }

    /// Since when, or from when on, it is due, apart from its inbox: see [`Label::due_at`].
    pub fn due_at(&self) -> Option<SystemTime> {
        self.label.due_at()
    }

    /// An item in the inbox has no time, and must not wait behind a deadline that is still far off.
    pub(super) fn due_from(&self) -> Option<SystemTime> {
        if self.has_inbox {
            return Some(SystemTime::UNIX_EPOCH);
        }
        self.due_at()
    }

    fn is_due(&self, now: SystemTime) -> bool {
        self.due_from().is_some_and(|time| time <= now)
    }

    pub(super) fn is_free_and_due(&self, now: SystemTime) -> bool {
        !self.leased && self.is_due(now)
    }

    pub(super) fn cursor(&self) -> PageCursor {
        PageCursor::new(self.updated_at(), &self.id)
    }
}

/// The label for what was read of a conversation that has none. One that cannot be understood is
/// listed as idle, so that it hides no other and can still be deleted. Nothing is known of its
/// effects, so it has doubts.
pub(crate) fn label_from(id: &str, read: Result<Vec<String>, Error>) -> Result<Label, Error> {
    match read.and_then(|records| label_of(id, records)) {
        Err(error) if error.kind() == ErrorKind::Unreadable => {
            tracing::warn!(%error, "a conversation that cannot be read is listed as idle");
            Ok(Label {
                doubts: true,
                ..Label::default()
            })
        }
        label => label,
    }
}

/// Whether a store that has saved one of these labels has to save the other.
pub(crate) fn differ_in_more_than_time(one: &Label, other: &Label) -> bool {
    let at_the_same_time = Label {
        updated_at: one.updated_at,
        ..other.clone()
    };
    *one != at_the_same_time
}
