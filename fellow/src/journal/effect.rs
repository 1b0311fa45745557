//! A call with side effects that has started.

use serde::{Deserialize, Serialize};
use serde_json::Value;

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
