//! Where a call stands. Only the fold changes it, as `docs/architecture.md` shows.

use super::pending::PendingCall;
use crate::{
    message::Message,
    output::{CommandOutput, Failure},
};

#[derive(Default)]
pub(crate) enum Stage {
    /// A reply has the call, and its turn has not come.
    #[default]
    Queued,
    /// Its turn has come.
    Made,
    /// It waits for a decision, or for a result from the host.
    Asked(PendingCall),
    Approved(Approved),
    /// A person has refused it, for this reason.
    Denied(String),
    /// The host has given its result, which has not passed the hooks yet.
    Supplied(Message),
    /// Its handler has begun. The approval counts again if the start is taken back.
    Started(Option<Approved>),
    Finished(Recorded<CommandResult>),
}

#[derive(Clone)]
pub(crate) struct Approved {
    pub(crate) shown: PendingCall,
    /// What the approver put in place of the arguments.
    pub(crate) arguments: Option<String>,
}

/// Something that a handler was given, and where in the journal.
#[derive(Clone)]
pub(crate) struct Recorded<T> {
    pub(crate) value: T,
    pub(crate) position: usize,
}

#[derive(Clone)]
pub(crate) struct CommandResult {
    pub(crate) message: Message,
    pub(crate) failure: Option<Failure>,
}

impl Stage {
    pub(crate) fn approval(&self) -> Option<&Approved> {
        match self {
            Self::Approved(approval) | Self::Started(Some(approval)) => Some(approval),
            _ => None,
        }
    }

    /// What the host was last shown of a call that waits, or that it has approved.
    pub(crate) fn shown(&self) -> Option<&PendingCall> {
        match self {
            Self::Asked(shown) => Some(shown),
            _ => Some(&self.approval()?.shown),
        }
    }
}

impl CommandResult {
    pub(crate) fn to_output(&self) -> CommandOutput {
        CommandOutput::from_message(&self.message, self.failure)
    }
}
