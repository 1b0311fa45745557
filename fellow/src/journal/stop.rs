//! Why a run stopped.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a run stopped. Whatever the reason, nothing is lost, and
/// [`Agent::resume`](crate::Agent::resume) goes on from there.
///
/// ```
/// use fellow::{Agent, Stop, testing::ScriptedClient};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let client = ScriptedClient::new().call("search", "{}").text("I found nothing.");
/// let agent = Agent::builder(client).max_steps(1).build()?;
/// let outcome = agent.run("Find a whale.").await?;
/// assert_eq!(outcome.stop(), Stop::StepLimit);
/// assert_eq!(agent.resume(outcome.conversation()).await?.stop(), Stop::Finished);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The model answered without a call, or gave the typed output.
    Finished,
    /// A [pending](crate::Outcome::pending) call needs a decision, a result or a signal, or sleeps.
    Waiting,
    /// [`Agent::step`](crate::Agent::step) took its step, and there is more to do.
    Stepped,
    /// The run got as many replies as it may.
    StepLimit,
    /// The run used as many tokens as it may.
    TokenLimit,
    /// The run took as long as it may.
    TimeLimit,
    /// The model kept making the same calls, with the same results.
    Loop,
    /// The provider ended the answer before the model had finished it.
    CutOff,
    /// The model declined, or the provider's filter stopped it.
    Refused,
    /// The model kept replying with nothing.
    EmptyReply,
    /// The model kept writing calls as text, or in a form that its provider could not read.
    LeakedCall,
    /// The model kept failing to give a valid typed output.
    InvalidOutput,
    /// The host cancelled the run.
    Cancelled,
    /// The conversation has cost as much as it may.
    CostLimit,
    /// The host or a [`Hook`](crate::Hook) stopped the run.
    Stopped,
    /// The model's replies kept being sent back, by a [`Hook`](crate::Hook) or for having too many
    /// calls.
    Rejected,
    /// The run's [worker](crate::SpawnedWorker::drain) was drained. The work stays due, for any other.
    Drained,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finished => "finished",
            Self::Waiting => "waiting for a decision, a result, a signal or a time",
            Self::Stepped => "took one step",
            Self::StepLimit => "reached the step limit",
            Self::TokenLimit => "reached the token limit",
            Self::TimeLimit => "reached the time limit",
            Self::CostLimit => "reached the cost limit",
            Self::Loop => "the model kept repeating the same calls",
            Self::CutOff => "the answer was cut off",
            Self::Refused => "the model refused",
            Self::EmptyReply => "the model kept replying with nothing",
            Self::LeakedCall => "the model kept writing calls as text",
            Self::InvalidOutput => "the model gave no valid output",
            Self::Rejected => "the model's replies kept being sent back",
            Self::Cancelled => "cancelled",
            Self::Drained => "left to another worker",
            Self::Stopped => "stopped by the host",
        })
    }
}
