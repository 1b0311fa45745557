//! All that the journal says of one call.

use std::sync::Arc;

use serde_json::Value;

use super::{
    entry::{Overrides, Start},
    node::{CallIndex, CallNode},
    pending::{PendingCall, WaitingFor},
    stage::{CommandResult, Recorded, Stage},
    thread::Thread,
};
use crate::output::{CommandOutput, Failure};

pub(crate) const INTERRUPTED: &str = "interrupted: the call had started, and its outcome is \
                                      unknown. Check whether it took effect before you repeat it.";

pub(crate) struct CallState {
    pub(crate) node: Arc<CallNode>,
    pub(crate) stage: Stage,
    /// How its handler began, if it has side effects.
    pub(crate) start: Option<Start>,
    /// What its handler is to get in place of the caller's arguments, by an approval that counted.
    pub(crate) edited: Option<String>,
    /// Whether the model has been told that it waits, and its turn has gone on without it.
    pub(crate) in_background: bool,
    pub(crate) overtaken: Overtaken,
    /// The overrides of the run that made it, once a later run may be the one to carry it out.
    pub(crate) made_under: Option<Arc<Overrides>>,
    /// The calls that its handler or its sub-agent has made.
    pub(crate) children: Vec<CallIndex>,
    /// What its sub-agent has said and been told.
    pub(crate) thread: Option<Box<Thread>>,
    pub(crate) observations: Observations,
    /// The calls below this one that ran with other arguments than their caller's, in words.
    pub(super) edits: Vec<String>,
    /// How often the host has been asked about it.
    pub(super) questions: u32,
}

/// Whether the user has sent a prompt since a call was made or, in the background, started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overtaken {
    No,
    Yes,
    /// The host had let the call go on when that prompt came, so it runs to its end.
    ButWanted,
}

/// What a handler has learned and noted, apart from the results of its calls.
#[derive(Clone, Default)]
pub(crate) struct Observations {
    /// Each with the hash of its question.
    pub(crate) answers: Vec<(String, Recorded<String>)>,
    pub(crate) reads: Vec<(Option<String>, Arc<Value>)>,
    pub(crate) writes: Vec<(String, Value)>,
}

impl CallState {
    pub(super) fn new(node: Arc<CallNode>) -> Self {
        Self {
            node,
            stage: Stage::Queued,
            start: None,
            edited: None,
            in_background: false,
            overtaken: Overtaken::No,
            made_under: None,
            children: Vec::new(),
            thread: None,
            observations: Observations::default(),
            edits: Vec::new(),
            questions: 0,
        }
    }

    /// Whether the journal has an entry for the call itself.
    pub(crate) fn is_made(&self) -> bool {
        !matches!(self.stage, Stage::Queued)
    }

    pub(crate) fn is_denied(&self) -> bool {
        matches!(self.stage, Stage::Denied(_))
    }

    pub(crate) fn pending(&self) -> Option<&PendingCall> {
        match &self.stage {
            Stage::Asked(pending) => Some(pending),
            _ => None,
        }
    }

    pub(crate) fn waits_for(&self, what: WaitingFor) -> bool {
        self.pending()
            .is_some_and(|call| call.waiting_for() == what)
    }

    pub(crate) fn result(&self) -> Option<&Recorded<CommandResult>> {
        match &self.stage {
            Stage::Finished(result) => Some(result),
            _ => None,
        }
    }

    /// What to say of the call if it ends here.
    pub(crate) fn excuse(&self, why_not_run: &str) -> CommandOutput {
        match (&self.start, &self.stage) {
            (Some(start), _) if start.promise.is_none() => {
                CommandOutput::failed(Failure::Unknown, INTERRUPTED)
            }
            (_, Stage::Denied(reason)) => CommandOutput::denied(reason),
            (Some(_), _) => CommandOutput::error(format!(
                "interrupted: the call had started, and was not finished, since {why_not_run}."
            )),
            // The host's words have not passed the hooks, so they cannot be quoted.
            (None, Stage::Supplied(_)) => CommandOutput::error(format!(
                "the host has given its result, which is not shown, since {why_not_run}."
            )),
            (None, Stage::Asked(_)) => CommandOutput::denied(why_not_run),
            (None, _) => CommandOutput::error(format!("not run: {why_not_run}")),
        }
    }

    /// What the model must hear of approvals that changed this call, or calls that it made.
    pub(crate) fn all_edits(&self) -> Vec<String> {
        let approval = self.stage.approval();
        let latest = approval.and_then(|approval| approval.arguments.as_ref());
        let name = self.node.call().name();
        let own = latest.or(self.edited.as_ref()).map(|arguments| {
            format!("The approver changed the arguments of `{name}` to {arguments}.")
        });
        own.into_iter().chain(self.edits.iter().cloned()).collect()
    }

    /// Takes back the start of a handler that had no effect.
    pub(super) fn take_back_start(&mut self) {
        self.start = None;
        if let Stage::Started(approval) = &mut self.stage {
            self.stage = approval.take().map_or(Stage::Made, Stage::Approved);
        }
    }
}
