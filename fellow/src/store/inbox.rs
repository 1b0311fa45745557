//! What waits beside a journal while another holds its lease.

use serde::{Deserialize, Serialize};

/// A message, a decision, a signal, a stop or a cancellation in a conversation's
/// [inbox](crate::Store::inbox).
///
/// A store keeps its three parts, in its serialized form or field by field, and need not understand
/// its text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InboxItem {
    id: String,
    text: String,
    is_cancellation: bool,
}

impl InboxItem {
    /// For a [`Store`](crate::Store) to return: an item that it kept field by field.
    pub fn new(id: impl Into<String>, text: impl Into<String>, is_cancellation: bool) -> Self {
        Self {
            id: id.into(),
            text: text.into(),
            is_cancellation,
        }
    }

    /// At most 32 letters and digits, which no other item has.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// One line of JSON.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it makes [`Lease::append_unless_cancelled`](crate::Lease::append_unless_cancelled)
    /// refuse.
    pub fn is_cancellation(&self) -> bool {
        self.is_cancellation
    }
}

/// What in an inbox makes a lease refuse an append.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fence {
    None,
    Cancellation,
}
