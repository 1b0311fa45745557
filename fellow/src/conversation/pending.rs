//! A call that waits for the host.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A call that waits for a person's approval, or for a result from the host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingCall {
    pub(crate) id: String,
    pub(crate) name: String,
    /// Boxed, since this type would otherwise set the size of every event.
    pub(crate) arguments: Box<Value>,
    pub(crate) reason: String,
    pub(crate) waiting_for: WaitingFor,
}

/// What a [`PendingCall`] needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitingFor {
    /// [`approve`](crate::Conversation::approve) or [`deny`](crate::Conversation::deny).
    Approval,
    /// [`answer`](crate::Conversation::answer) or [`deny`](crate::Conversation::deny).
    Result,
}

impl PendingCall {
    /// The id by which to approve, deny or answer the call.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The command's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The exact arguments that the command will get: repaired, with defaults filled in.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// The question that the policies ask. It may quote the model, so show it as text. It is empty
    /// for a call that waits for a result.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What the call needs.
    pub fn waiting_for(&self) -> WaitingFor {
        self.waiting_for
    }
}
