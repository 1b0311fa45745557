//! A call that waits for the host.

use std::{ops::Not, sync::Arc, time::SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{entry::Question, node::CallNode, record::Time};

/// A call that waits: for a person's approval, a result from the host, a signal or a time.
///
/// ```
/// # use fellow::{Agent, command, commands, policy::RequireUserConfirmation, testing::ScriptedClient};
/// # /// Pays.
/// # #[command] fn pay() {}
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let agent = Agent::builder(ScriptedClient::new().call("pay", "{}")).commands(commands![pay])
/// #     .policy(RequireUserConfirmation::new("Pay?")).build()?;
/// let outcome = agent.run("Pay the rent.").await?;
/// let call = &outcome.pending()[0];
/// assert_eq!((call.name(), call.reason()), ("pay", "Pay?"));
/// outcome.conversation().approve(call.id()).by("sam").await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PendingCall(Arc<Details>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Details {
    id: String,
    /// Set if it is not the same as `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call_id: Option<String>,
    name: String,
    arguments: Value,
    reason: String,
    waiting_for: WaitingFor,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    within: Vec<String>,
    #[serde(default)]
    revision: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    repeats_unknown_outcome: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    in_background: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    since: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    until: Option<Time>,
}

/// What a call waits for, since when and until when.
pub(super) struct Wait<'a> {
    pub(super) waiting_for: WaitingFor,
    pub(super) signal: Option<&'a str>,
    pub(super) since: Option<Time>,
    pub(super) until: Option<Time>,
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
    /// Nothing but its [time](PendingCall::until). [`deny`](crate::Conversation::deny) ends it early,
    /// with an error.
    Time,
    /// A [`signal`](crate::Conversation::signal) of [its name](PendingCall::signal), its
    /// [time](PendingCall::until), or [`deny`](crate::Conversation::deny).
    Signal,
}

impl PendingCall {
    pub(super) fn new(
        node: &CallNode,
        question: &Question,
        wait: &Wait<'_>,
        revision: u32,
    ) -> Self {
        let waiting_for = wait.waiting_for;
        let mut id = node.id.clone();
        let mut call_id = None;
        if revision > 0 && waiting_for == WaitingFor::Approval {
            call_id = Some(id.clone());
            id = format!("{id}~{revision}");
        }
        Self(Arc::new(Details {
            id,
            call_id,
            name: node.name().to_owned(),
            arguments: serde_json::from_str(&question.arguments).unwrap_or_default(),
            reason: question.reason.clone(),
            waiting_for,
            within: node.within(),
            revision,
            problem: question.problem.clone(),
            repeats_unknown_outcome: question.repeats_unknown_outcome,
            in_background: question.in_background,
            signal: wait.signal.map(str::to_owned),
            since: wait.since,
            until: wait.until,
        }))
    }

    /// Whether it shows the same arguments and the same questions.
    pub(crate) fn asks(&self, question: &Question) -> bool {
        let arguments = serde_json::from_str::<Value>(&question.arguments).unwrap_or_default();
        self.reason() == question.reason && *self.arguments() == arguments
    }

    /// The same question about other arguments.
    pub(crate) fn with_arguments(&self, arguments: Value) -> Self {
        let details = Details::clone(&self.0);
        Self(Arc::new(Details {
            arguments,
            ..details
        }))
    }

    pub(super) fn move_to_the_background(&mut self) {
        Arc::make_mut(&mut self.0).in_background = true;
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.0.until
    }

    pub(crate) fn has_run_out(&self, now: Time) -> bool {
        self.0.until.is_some_and(|deadline| deadline <= now)
    }

    /// The id by which to approve, deny or answer the call.
    ///
    /// When a call is asked about anew, it gets a new one, so an old form cannot answer it: the
    /// [call's own id](Self::call_id), a `~` and a number.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The id that the call has in events, and in [`Context::call_id`](crate::Context::call_id).
    pub fn call_id(&self) -> &str {
        self.0.call_id.as_deref().unwrap_or(&self.0.id)
    }

    /// The command's name. For a wait it is `ctx.sleep` or `ctx.wait_for`, and the last name of
    /// [`within`](Self::within) is the command that waits.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The arguments that the command will get, with the constant defaults of the fields that were
    /// left out.
    pub fn arguments(&self) -> &Value {
        &self.0.arguments
    }

    /// The questions that the policies ask, one to a line. They may quote the model, so show them
    /// as text. It is empty unless the call waits for an approval.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// What the call needs.
    pub fn waiting_for(&self) -> WaitingFor {
        self.0.waiting_for
    }

    /// The name of the signal that it waits for, if it waits for one.
    pub fn signal(&self) -> Option<&str> {
        self.0.signal.as_deref()
    }

    /// Since when it waits. Journal format 1 has no times.
    pub fn since(&self) -> Option<SystemTime> {
        self.0.since.map(SystemTime::from)
    }

    /// When its wait ends, or its question [expires](crate::policy::Decision::expires_in).
    pub fn until(&self) -> Option<SystemTime> {
        self.0.until.map(SystemTime::from)
    }

    /// The names of the commands and sub-agents above a nested call, outermost first.
    pub fn within(&self) -> &[String] {
        &self.0.within
    }

    /// How often the call has had to wait again, as when its question changed.
    pub fn revision(&self) -> u32 {
        self.0.revision
    }

    /// Why the call waits again although it was approved, such as edited arguments that are invalid.
    pub fn problem(&self) -> Option<&str> {
        self.0.problem.as_deref()
    }

    /// Whether this call could repeat an earlier one that may have taken effect. Only somebody who has
    /// looked should approve it, and never a standing rule.
    pub fn repeats_unknown_outcome(&self) -> bool {
        self.0.repeats_unknown_outcome
    }

    /// Whether the chat goes on while this call waits.
    pub fn is_in_background(&self) -> bool {
        self.0.in_background
    }
}
