//! What a person decided about a call.

use std::{sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{pending::PendingCall, record::Time};

/// An approval or a denial on record: who gave it, when, and for what.
///
/// [`Conversation::decisions`](crate::Conversation::decisions) lists them, and each is an
/// [`Event::Decided`](crate::Event::Decided).
///
/// ```
/// # use fellow::{Agent, command, commands, policy::RequireUserConfirmation, testing::ScriptedClient};
/// # /// Pays.
/// # #[command] fn pay() {}
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let agent = Agent::builder(ScriptedClient::new().call("pay", "{}")).commands(commands![pay])
/// #     .policy(RequireUserConfirmation::default()).build()?;
/// let outcome = agent.run("Pay the rent.").await?;
/// let chat = outcome.conversation();
/// chat.deny(outcome.pending()[0].id(), "it is paid already").by("sam").await?;
///
/// let decision = &chat.decisions()[0];
/// assert_eq!(decision.by(), Some("sam"));
/// assert_eq!(decision.denial_reason(), Some("it is paid already"));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DecisionRecord(pub(super) Arc<Details>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Details {
    pub(super) call: PendingCall,
    pub(super) approved: bool,
    pub(super) by: Option<String>,
    pub(super) time: Option<Time>,
    pub(super) edited_arguments: Option<Value>,
    pub(super) denial_reason: Option<String>,
}

impl DecisionRecord {
    /// The call, with the arguments and the questions that were shown.
    pub fn call(&self) -> &PendingCall {
        &self.0.call
    }

    /// Whether it was approved.
    pub fn is_approved(&self) -> bool {
        self.0.approved
    }

    /// Who decided, if the host named them.
    pub fn by(&self) -> Option<&str> {
        self.0.by.as_deref()
    }

    /// When it was decided. A decision from format 1 has no time.
    pub fn time(&self) -> Option<SystemTime> {
        self.0.time.map(SystemTime::from)
    }

    /// The arguments that the approver put in place of those that were shown.
    pub fn edited_arguments(&self) -> Option<&Value> {
        self.0.edited_arguments.as_ref()
    }

    /// Why it was denied.
    pub fn denial_reason(&self) -> Option<&str> {
        self.0.denial_reason.as_deref()
    }
}
