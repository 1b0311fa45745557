//! What a run has learned about a call, beyond what the journal says of it.

use super::{
    check::{Checked, Objection},
    gate::Concern,
};
use crate::{journal::Effect, message::Message, output::CommandOutput};

/// None of this outlasts the run, so the next run finds it out again.
#[derive(Default)]
pub(super) struct Findings {
    /// Whether the call can be left to a later run.
    pub(super) can_wait: bool,
    pub(super) has_approver: bool,
    /// Whether its command is not the one that its agent has under that name.
    pub(super) is_private: bool,
    /// Whether the agent has its command, and only this run has not.
    pub(super) is_left_out: bool,
    /// Whether it has waited for its script to take the results that a failed one left.
    pub(super) has_awaited_its_script: bool,
    /// The result that the host has given this run for the call.
    pub(super) answer: Option<Message>,
    /// Why the call must not run: its command, its arguments, a policy or its place.
    pub(super) refusal: Option<Objection>,
    /// Set once its arguments have been read, and no policy denies it.
    pub(super) checked: Option<Checked>,
    pub(super) asking: Asking,
    /// How often the approver has changed the arguments.
    pub(super) edits: usize,
    pub(super) attempt: Attempt,
    /// What `reconcile` says of this call's own start.
    pub(super) own: Option<Finding>,
    /// Whether a start was taken back, since it was found to have had no effect.
    pub(super) is_rerun: bool,
}

impl Findings {
    pub(super) fn concern_about(&mut self, earlier: &Effect) -> Option<&mut Concern> {
        let mut concerns = self.checked.as_mut()?.concerns.iter_mut();
        concerns.find(|concern| concern.is_about(earlier))
    }
}

/// How far this run has come with the question about a call.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Asking {
    #[default]
    NotYet,
    /// The question is in the journal.
    Recorded,
    /// The approver has left it for later.
    Deferred,
    /// The approver has approved the call as it was checked.
    Approved,
}

/// How far this run has come with a call's handler.
#[derive(Default)]
pub(super) enum Attempt {
    #[default]
    NotYet,
    /// The start is durable.
    Ready,
    /// With what the handler gave, or what to say of its end.
    Ended(CommandOutput),
}

/// What `reconcile` has found out about a call.
pub(super) enum Finding {
    Happened(CommandOutput),
    DidNotHappen,
    Unknown,
    /// The run was cancelled first.
    Cancelled,
}
