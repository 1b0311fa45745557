//! The host's own account of what requests use, which can refuse the next one.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::task::JoinHandle;

use super::state::AgentState;
use crate::{
    client::Spent,
    conversation::Conversation,
    error::{Error, ErrorKind},
    host_code::host_code,
    output::CommandError,
};

/// Hears what every request of an agent has used, and can refuse the next one. Summaries, side
/// questions and the requests of sub-agents count too.
///
/// An `Err` or a panic in either method ends the run with an error, or fails the side question.
/// A sub-agent's call stays open for the next run. A [`Worker`](crate::Worker) tries again if it was
/// `allows` that failed, unless the error is [fatal](CommandError::fatal).
/// Each may take as long as the agent's [`call_timeout`](crate::AgentBuilder::call_timeout).
///
/// ```
/// use std::sync::Mutex;
/// use fellow::{Agent, Budget, CommandError, Conversation, Spent, Stop, testing::ScriptedClient};
///
/// struct Requests(Mutex<u32>);
///
/// #[fellow::async_trait]
/// impl Budget for Requests {
///     async fn allows(&self, _: &Conversation) -> Result<bool, CommandError> {
///         Ok(*self.0.lock().unwrap() < 1)
///     }
///
///     async fn charge(&self, _: &Conversation, _: &Spent) -> Result<(), CommandError> {
///         *self.0.lock().unwrap() += 1;
///         Ok(())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let client = ScriptedClient::new().text("Hello.");
/// let agent = Agent::builder(client).budget(Requests(Mutex::new(0))).build()?;
/// assert_eq!(agent.run("Hello.").await?.stop(), Stop::Finished);
/// assert_eq!(agent.run("Hello again.").await?.stop(), Stop::CostLimit);
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Budget: Send + Sync + 'static {
    /// Whether this conversation may make another request. If not, its run ends as
    /// [`Stop::CostLimit`](crate::Stop::CostLimit), and a side question fails. It can be asked more
    /// than once for one request.
    async fn allows(&self, chat: &Conversation) -> Result<bool, CommandError>;

    /// Hears once of each request that got a reply, or that is known to have used tokens.
    ///
    /// It runs on a task of its own, so a cancellation does not cut it short, and the run waits for it.
    /// A request whose process dies first is not heard of.
    async fn charge(&self, chat: &Conversation, spent: &Spent) -> Result<(), CommandError>;
}

/// The charges that are under way.
pub(super) type Charges = Vec<JoinHandle<Result<(), CommandError>>>;

impl AgentState {
    /// Its own budget, and those of the agents above it. A rehearsal is no customer's spending.
    fn budgets(&self) -> impl Iterator<Item = &Arc<dyn Budget>> {
        let is_real = self.settings.rules.stand_in.is_none();
        let agents = self.and_those_above().filter(move |_| is_real);
        agents.filter_map(|agent| agent.settings.limits.budget.as_ref())
    }

    pub(super) async fn may_make_a_request(&self) -> Result<bool, Error> {
        let rules = &self.settings.rules;
        if let Some(stand_in) = &rules.stand_in {
            return Ok(!stand_in.has_ended_the_run());
        }
        let budgets: Vec<_> = self.budgets().collect();
        if let Some(error) = self.run.failure().filter(is_a_budgets) {
            return Err(error);
        }
        for budget in budgets {
            let asking = async { budget.allows(&self.run.conversation).await };
            match Box::pin(guarded(asking, rules.timeout)).await {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(failure) if failure.fatal => return Err(error_of(failure)),
                Err(failure) => return Err(error_of(failure).with_retryable(true)),
            }
        }
        Ok(true)
    }

    pub(super) fn charge(&self, spent: impl Fn() -> Spent) {
        for budget in self.budgets() {
            let budget = budget.clone();
            let chat = self.run.conversation.clone();
            let spent = spent();
            let limit = self.settings.rules.timeout;
            let charging =
                async move { guarded(async { budget.charge(&chat, &spent).await }, limit).await };
            self.live().charges.push(tokio::spawn(charging));
        }
    }

    /// Completes when the budgets have heard of this agent's requests so far.
    pub(super) async fn await_charges(&self) -> Result<(), Error> {
        let charges = std::mem::take(&mut self.live().charges);
        for charge in charges {
            let shut_down = |_| Error::new(ErrorKind::Cancelled, "the runtime is shutting down");
            charge.await.map_err(shut_down)?.map_err(error_of)?;
        }
        Ok(())
    }
}

async fn guarded<T>(
    work: impl Future<Output = Result<T, CommandError>>,
    limit: Duration,
) -> Result<T, CommandError> {
    match tokio::time::timeout(limit, host_code(work)).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(panic)) => Err(CommandError::new(format!("it panicked: {panic}"))),
        Err(_) => Err(CommandError::new("it timed out")),
    }
}

/// Tells a budget's error from a command's fatal one, which has the same kind.
struct BudgetFailure;

fn error_of(failure: CommandError) -> Error {
    failure
        .into_error("the budget failed")
        .with_remains(BudgetFailure)
}

pub(super) fn is_a_budgets(error: &Error) -> bool {
    error.remains::<BudgetFailure>().is_some()
}
