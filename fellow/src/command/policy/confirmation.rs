//! The policy that always asks.

use async_trait::async_trait;

use super::{Decision, Invocation, Policy};
use crate::{call::Context, output::CommandError};

/// Asks for approval of every call.
///
/// ```
/// use fellow::{Agent, command, commands, policy::RequireUserConfirmation, testing::ScriptedClient};
///
/// /// Refunds an order.
/// #[command]
/// fn refund(#[arg] order: u32) {}
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let agent = Agent::builder(ScriptedClient::new().call("refund", r#"{"order": 7}"#))
///     .commands(commands![refund])
///     .policy_for("refund", RequireUserConfirmation::new("Refund {args}?"))
///     .build()?;
/// let outcome = agent.run("Refund order 7.").await?;
/// assert_eq!(outcome.pending()[0].reason(), r#"Refund {"order":7}?"#);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct RequireUserConfirmation {
    message: String,
}

impl RequireUserConfirmation {
    /// Asks with this message, in which `{command_name}` and `{args}` are filled in.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
        }
    }
}

impl Default for RequireUserConfirmation {
    fn default() -> Self {
        Self::new("Run {command_name} with {args}?")
    }
}

#[async_trait]
impl Policy for RequireUserConfirmation {
    async fn check(&self, call: &Invocation, _: &Context) -> Result<Decision, CommandError> {
        // The arguments go in last, so that a placeholder among them stays text.
        let question = self.message.replace("{command_name}", call.name());
        Ok(Decision::Ask(
            question.replace("{args}", &call.arguments().to_string()),
        ))
    }

    fn name(&self) -> &str {
        "require_user_confirmation"
    }
}
