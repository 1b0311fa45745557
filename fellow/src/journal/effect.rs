//! A call with side effects that has started.

use std::{ops::Not, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    entry::{Promise, Start},
    node::CallNode,
    record::Time,
};

/// A call of a command that is not read-only, from the moment that its start is recorded.
pub(crate) struct Effect {
    pub(crate) node: Arc<CallNode>,
    pub(crate) start: Start,
}

impl Effect {
    pub(crate) fn name(&self) -> &str {
        self.node.call().intended_name()
    }

    /// What the handler got.
    pub(crate) fn arguments(&self) -> &str {
        let arguments = self.start.arguments.as_deref();
        arguments.unwrap_or(self.node.call().arguments())
    }

    pub(crate) fn idempotency_key(&self) -> String {
        let key = self.start.key.clone();
        key.unwrap_or_else(|| self.node.idempotency_key())
    }

    pub(crate) fn to_public(&self) -> SideEffect {
        SideEffect {
            id: self.node.id.clone(),
            name: self.name().to_owned(),
            arguments: self.arguments().to_owned(),
            key: self.idempotency_key(),
            result: None,
        }
    }
}

/// An effect in the part of a conversation that a fork leaves out, as the fork stores it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LeftOutEffect {
    #[serde(flatten)]
    pub(crate) effect: SideEffect,
    /// Before format 3, it follows from the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outcome: Option<LeftOutOutcome>,
    /// The sub-agents above it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) agents: Vec<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) private: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) repeatable: bool,
    /// With the time from which its 24 hours count, if a later call can continue it by its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) promise: Option<(Promise, Time)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LeftOutOutcome {
    Happened,
    Lost,
    Partial,
    /// It failed with no effect, or a later call has taken its place.
    Harmless,
}

/// A call with side effects that has started, as [`unknown_outcomes`] and [`effects_after_fork`]
/// list it.
///
/// [`unknown_outcomes`]: crate::Conversation::unknown_outcomes
/// [`effects_after_fork`]: crate::Conversation::effects_after_fork
///
/// ```
/// use fellow::{Conversation, Error};
/// # async fn receipt_from_the_bank(key: &str) -> Result<Option<String>, Error> { Ok(None) }
///
/// async fn settle_all(chat: &Conversation) -> Result<(), Error> {
///     for effect in chat.unknown_outcomes() {
///         let receipt = receipt_from_the_bank(effect.idempotency_key()).await?;
///         chat.settle(effect.id(), receipt.as_deref()).await?;
///     }
///     Ok(())
/// }
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SideEffect {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
    pub(crate) key: String,
    pub(crate) result: Option<String>,
}

impl SideEffect {
    /// The call's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The command's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments that the handler got.
    pub fn arguments(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap_or_default()
    }

    /// What [`Context::idempotency_key`](crate::Context::idempotency_key) gave the handler.
    pub fn idempotency_key(&self) -> &str {
        &self.key
    }

    /// The text of its result, or `None` if its outcome is unknown.
    pub fn result(&self) -> Option<&str> {
        self.result.as_deref()
    }
}
