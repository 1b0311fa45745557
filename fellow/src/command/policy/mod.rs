//! Rules that decide whether a call may run.
//!
//! A command's own policies run first, then those for every command. Any denial wins over an ask,
//! and a policy that fails, panics or outlasts the command's timeout denies.
//!
//! ```
//! use fellow::{Context, Registry, policy::{Decision, Invocation}};
//!
//! let mut registry = Registry::new();
//! registry.policy(|call: &Invocation, _: &Context| match call.arguments()["amount"].as_u64() {
//!     Some(1001..) => Decision::deny("the most that can be paid is 1000"),
//!     Some(101..) => Decision::ask("Pay more than 100?"),
//!     _ => Decision::Allow,
//! });
//! ```

mod blacklist;
mod confirmation;
mod invocation;

use std::{panic::AssertUnwindSafe, sync::Arc};

use async_trait::async_trait;
use futures_util::FutureExt;

pub use blacklist::DenyIfFieldInBlacklist;
pub use confirmation::RequireUserConfirmation;
pub use invocation::Invocation;

use super::{CommandError, CommandOutput, Context, execute::panic_message, pipeline::denial};

/// Decides whether a call may run. A closure of the same parameters that returns a [`Decision`] is
/// a policy too.
#[async_trait]
pub trait Policy: Send + Sync + 'static {
    /// Looks at a call before it runs, and again on resume if it was left waiting.
    async fn check(&self, call: &Invocation, context: &Context) -> Result<Decision, CommandError>;

    /// A name for listings.
    fn name(&self) -> &str {
        std::any::type_name::<Self>()
    }
}

#[async_trait]
impl<F> Policy for F
where
    F: Fn(&Invocation, &Context) -> Decision + Send + Sync + 'static,
{
    async fn check(&self, call: &Invocation, context: &Context) -> Result<Decision, CommandError> {
        Ok(self(call, context))
    }
}

#[async_trait]
impl Policy for Arc<dyn Policy> {
    async fn check(&self, call: &Invocation, context: &Context) -> Result<Decision, CommandError> {
        self.as_ref().check(call, context).await
    }

    fn name(&self) -> &str {
        self.as_ref().name()
    }
}

/// What a [`Policy`] says about a call.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// This policy has no objection.
    Allow,
    /// The call must not run. The model is told this reason.
    Deny(String),
    /// The call may run if a person approves. They are asked this question.
    Ask(String),
}

impl Decision {
    /// [`Decision::Deny`], from any text.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Deny(reason.into())
    }

    /// [`Decision::Ask`], from any text.
    pub fn ask(question: impl Into<String>) -> Self {
        Self::Ask(question.into())
    }
}

/// What an [approver](crate::AgentBuilder::approver) answers. A `bool` converts into it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// The call may run.
    Approve,
    /// The call must not run. The model is told this reason.
    Deny(String),
}

impl Approval {
    /// [`Approval::Deny`], from any text.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Deny(reason.into())
    }
}

impl From<bool> for Approval {
    fn from(approved: bool) -> Self {
        if approved {
            Self::Approve
        } else {
            Self::Deny("the user declined".to_owned())
        }
    }
}

/// Runs a call's policies, and gives the first denial, or else what they want asked.
pub(super) async fn consult(
    call: &Invocation,
    context: &Context,
) -> Result<Option<String>, CommandOutput> {
    let scope = context.scope();
    let policies: Vec<_> = scope.rules.registry.policies_for(call.name()).collect();
    let mut questions: Vec<String> = Vec::new();
    for policy in policies {
        let checking = AssertUnwindSafe(async { policy.check(call, context).await }).catch_unwind();
        let checked = tokio::select! {
            biased;
            checked = checking => checked,
            () = scope.clock.sleep(context.timeout_of(call.command())) => return Err(denial("a policy timed out")),
        };
        match checked {
            Ok(Ok(Decision::Allow)) => {}
            Ok(Ok(Decision::Ask(question))) if questions.contains(&question) => {}
            Ok(Ok(Decision::Ask(question))) => questions.push(question),
            Ok(Ok(Decision::Deny(reason))) => return Err(denial(&reason)),
            Ok(Err(error)) => {
                let message = format!("denied: a policy failed: {error}");
                return Err(CommandError { message, ..error }.into());
            }
            Err(panic) => {
                return Err(denial(&format!(
                    "a policy panicked: {}",
                    panic_message(&*panic)
                )));
            }
        }
    }
    Ok((!questions.is_empty()).then(|| questions.join("\n")))
}
