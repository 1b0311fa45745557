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

mod approval;
mod blacklist;
mod confirmation;
mod fields;
mod invocation;

use std::{convert::Infallible, sync::Arc, time::Duration};

use async_trait::async_trait;

pub use approval::Approval;
pub use blacklist::DenyIfFieldInBlacklist;
pub use confirmation::RequireUserConfirmation;
pub(super) use fields::check_fields;
pub use invocation::Invocation;

use crate::{call::Context, output::CommandError};

/// Decides whether a call may run. A closure of the same parameters that returns a [`Decision`] is
/// a policy too, if it names their types.
///
/// Implement the trait when the decision needs async work, such as a look-up in a database:
///
/// ```
/// use fellow::{CommandError, Context, command, commands, policy::{Decision, Invocation, Policy}};
/// # async fn balance() -> std::io::Result<u64> { Ok(100) }
///
/// /// Pays a bill.
/// #[command]
/// fn pay(#[arg] euros: u64) {}
///
/// struct Covered;
///
/// #[fellow::async_trait]
/// impl Policy for Covered {
///     async fn check(&self, call: &Invocation, _: &Context) -> Result<Decision, CommandError> {
///         let euros = call.arguments()["euros"].as_u64().unwrap_or(u64::MAX);
///         if euros > balance().await? {
///             return Ok(Decision::deny("the balance is too low"));
///         }
///         Ok(Decision::Allow)
///     }
/// }
///
/// # #[tokio::main] async fn main() {
/// let mut registry = commands![pay];
/// registry.policy_for("pay", Covered);
/// assert!(registry.call("pay", r#"{"euros": 500}"#, &Context::default()).await.is_denied());
/// # }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a policy",
    note = "a policy is a sync fn or closure that takes `&Invocation` and `&Context`, and returns a \
            `Decision`. For async work, implement `Policy` under `#[fellow::async_trait]`"
)]
#[async_trait]
pub trait Policy: Send + Sync + 'static {
    /// Looks at a call before it runs, and again on resume if it was left waiting.
    async fn check(&self, call: &Invocation, context: &Context) -> Result<Decision, CommandError>;

    /// Whether a command must keep out of this path, which it resolved from `field` or came across
    /// in a folder. Commands ask through [`Context::forbids_path`].
    fn forbids_path(&self, field: &str, path: &str) -> bool {
        let _ = (field, path);
        false
    }

    /// The fields of the arguments that it judges by name. A name that no command has is an error
    /// when the agent is built, since the policy would guard nothing.
    fn fields(&self) -> &[String] {
        &[]
    }

    /// A name for listings.
    fn name(&self) -> &str {
        std::any::type_name::<Self>()
    }
}

#[diagnostic::do_not_recommend]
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

    fn forbids_path(&self, field: &str, path: &str) -> bool {
        self.as_ref().forbids_path(field, path)
    }

    fn fields(&self) -> &[String] {
        self.as_ref().fields()
    }

    fn name(&self) -> &str {
        self.as_ref().name()
    }
}

/// Any [`Policy`]. Methods ask for this trait so that the compiler can name the fix for a closure
/// whose parameters have no types. `Kind` is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a policy",
    label = "not a policy",
    note = "a policy is a sync fn or closure that returns a `Decision`, and a closure must name its \
            types: `|call: &Invocation, context: &Context|`",
    note = "for async work, implement `Policy` under `#[fellow::async_trait]`"
)]
pub trait AnyPolicy<Kind>: Policy {}

#[diagnostic::do_not_recommend]
impl<P: Policy> AnyPolicy<()> for P {}

// With only one impl to try, the compiler says instead that `Fn` is "not general enough".
#[diagnostic::do_not_recommend]
impl<P: Policy + Into<Infallible>> AnyPolicy<Infallible> for P {}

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
    /// Like `Ask`, but the model is told at once that the call waits, and the chat goes on. The run
    /// after the decision carries it out. For a nested call, the model's own call above it goes on in
    /// the background.
    ///
    /// The call keeps the limits of the run that made it, and can reach only that run's subset of
    /// commands. If that run had replaced one of the agent's states, the later run must supply that
    /// state too. If the later run does not have the command, the call waits for a run that does.
    AskInBackground(String),
    /// A question that [expires](Self::expires_in).
    #[non_exhaustive]
    Expiring {
        /// What a person is asked.
        question: String,
        /// Whether the chat goes on meanwhile.
        in_background: bool,
        /// How long they have.
        expires_in: Duration,
    },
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

    /// [`Decision::AskInBackground`], from any text.
    pub fn ask_in_background(question: impl Into<String>) -> Self {
        Self::AskInBackground(question.into())
    }

    /// Denies the call unless it has been approved, and has started, within this time of the question.
    /// A question in the background can expire too. A decision that asks nothing stays as it is.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use fellow::policy::Decision;
    /// let decision = Decision::ask("Refund 500?").expires_in(Duration::from_hours(48));
    /// ```
    #[must_use]
    pub fn expires_in(self, expires_in: Duration) -> Self {
        let expiring = |question, in_background| Self::Expiring {
            question,
            in_background,
            expires_in,
        };
        match self {
            Self::Ask(question) => expiring(question, false),
            Self::AskInBackground(question) => expiring(question, true),
            Self::Expiring {
                question,
                in_background,
                ..
            } => expiring(question, in_background),
            Self::Allow | Self::Deny(_) => self,
        }
    }
}
