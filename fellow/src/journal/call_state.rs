//! All that the journal says of one call.

use std::sync::Arc;

use serde_json::Value;

use super::{
    account::Beneath,
    effect::Effect,
    entry::{Overrides, Promise, Start},
    node::{CallIndex, CallNode},
    pending::{PendingCall, WaitingFor},
    record::Time,
    stage::{CommandResult, Recorded, Stage},
    thread::Thread,
};
use crate::{
    error::ErrorKind,
    message::Message,
    output::{CommandOutput, Failure},
};

pub(crate) const INTERRUPTED: &str = "interrupted: the call had started, and its outcome is \
                                      unknown. Check whether it took effect before you repeat it.";

pub(crate) struct CallState {
    pub(crate) node: Arc<CallNode>,
    pub(crate) stage: Stage,
    /// Where in the journal its reply stands, or else its own first entry.
    pub(crate) made_at: usize,
    /// How its handler began, if it has side effects.
    pub(crate) start: Option<Start>,
    /// When it first began, or the call that it continues did. Format 1 has no times.
    pub(crate) started_at: Option<Time>,
    /// The idempotency key of an earlier call, which outlasts a start that is taken back.
    pub(crate) inherited_key: Option<String>,
    /// Whether an earlier pass of its handler was cut short, and may have taken effect.
    pub(crate) has_lost_pass: bool,
    /// Whether it has taken the result of an earlier call.
    pub(crate) has_earlier_result: bool,
    /// The calls that it continues, and where in the journal it took over from the last.
    pub(crate) continued: Vec<Arc<CallNode>>,
    pub(super) continued_at: usize,
    /// Whether it was open when the conversation was copied, so that it may run in the original.
    pub(crate) is_copied: bool,
    /// The doubts that its latest question named.
    pub(crate) doubts_shown: Vec<CallIndex>,
    /// Whether those were its only reason.
    pub(crate) is_asked_for_doubts_alone: bool,
    /// What its handler is to get in place of the caller's arguments, by an approval that counted.
    pub(crate) edited: Option<String>,
    /// Whether the model has been told that it waits, and its turn has gone on without it.
    pub(crate) in_background: bool,
    /// Whether its handler has gone as far as it can, and nothing that it waits for has come since.
    pub(super) is_parked: bool,
    pub(crate) overtaken: Overtaken,
    /// The overrides of the run that made it, once a later run may be the one to carry it out.
    pub(crate) made_under: Option<Arc<Overrides>>,
    /// The calls that its handler or its sub-agent has made.
    pub(crate) children: Vec<CallIndex>,
    /// For a script, those of its calls that have a result, in the order and with the time of that.
    pub(crate) finished_children: Vec<(CallIndex, Option<Time>)>,
    /// What its sub-agent has said and been told.
    pub(crate) thread: Option<Box<Thread>>,
    pub(crate) observations: Observations,
    /// The finished effects beneath it, at any depth.
    pub(crate) beneath: Vec<Beneath>,
    /// The untold effects that its result must tell of.
    pub(crate) news: Vec<CallIndex>,
    /// The calls below this one that ran with other arguments than their caller's, in words.
    pub(super) edits: Vec<String>,
    /// How often the host has been asked about it.
    pub(super) questions: u32,
    /// When it last began to wait.
    pub(super) asked_at: Option<Time>,
}

/// Whether the user has sent a prompt since a call was made or, in the background, started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overtaken {
    No,
    Yes,
    /// The host had let the call go on when that prompt came, so it runs to its end.
    ButWanted,
    /// The prompt came when the conversation was frozen, so the call ends whatever the host had said.
    ForGood,
}

/// What a call that failed leaves for an equal call to continue.
#[derive(Default)]
pub(super) struct Remains {
    pub(super) children: Vec<CallIndex>,
    pub(super) thread: Option<Box<Thread>>,
    pub(super) observations: Observations,
    pub(super) beneath: Vec<Beneath>,
    pub(super) continued: Vec<Arc<CallNode>>,
    pub(super) edits: Vec<String>,
    pub(super) started_at: Option<Time>,
}

/// The answer to a side question, or the kind and the words of the error in its place.
pub(crate) type SideAnswer = Result<String, (ErrorKind, String)>;

/// What a handler has learned and noted, apart from the results of its calls.
#[derive(Clone, Default)]
pub(crate) struct Observations {
    /// Each with the hash of its question.
    pub(crate) answers: Vec<(String, Recorded<SideAnswer>)>,
    pub(crate) reads: Vec<(Option<String>, Arc<Value>)>,
    pub(crate) writes: Vec<(String, Value)>,
}

impl CallState {
    pub(super) fn new(node: Arc<CallNode>, made_at: usize) -> Self {
        Self {
            node,
            stage: Stage::Queued,
            made_at,
            start: None,
            started_at: None,
            inherited_key: None,
            has_lost_pass: false,
            has_earlier_result: false,
            continued: Vec::new(),
            continued_at: 0,
            is_copied: false,
            doubts_shown: Vec::new(),
            is_asked_for_doubts_alone: false,
            beneath: Vec::new(),
            news: Vec::new(),
            edited: None,
            in_background: false,
            is_parked: false,
            overtaken: Overtaken::No,
            made_under: None,
            children: Vec::new(),
            finished_children: Vec::new(),
            thread: None,
            observations: Observations::default(),
            edits: Vec::new(),
            questions: 0,
            asked_at: None,
        }
    }

    /// Whether the journal has an entry for the call itself.
    pub(crate) fn is_made(&self) -> bool {
        !matches!(self.stage, Stage::Queued)
    }

    /// Whether it has started to run a model's script.
    pub(crate) fn is_a_script(&self) -> bool {
        self.start.as_ref().is_some_and(|start| start.script)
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

    /// Whether it waits for a time or a signal.
    pub(crate) fn is_in_a_wait(&self) -> bool {
        self.waits_for(WaitingFor::Time) || self.waits_for(WaitingFor::Signal)
    }

    pub(crate) fn result(&self) -> Option<&Recorded<CommandResult>> {
        match &self.stage {
            Stage::Finished(result) => Some(result),
            _ => None,
        }
    }

    pub(crate) fn effect(&self) -> Option<Effect> {
        let start = self.start.clone()?;
        let node = self.node.clone();
        Some(Effect { node, start })
    }

    /// Its effect and its result, if it has started and ended well.
    pub(crate) fn successful_effect(&self) -> Option<(Effect, Message)> {
        let result = &self.result()?.value;
        let effect = self.effect().filter(|_| result.failure.is_none())?;
        Some((effect, result.message.clone()))
    }

    /// What to say of the call if it ends here.
    pub(crate) fn excuse(&self, why_not_run: &str) -> CommandOutput {
        match (&self.start, &self.stage) {
            (Some(start), _) if start.promise != Some(Promise::Resumable) => {
                CommandOutput::failed(Failure::Unknown, INTERRUPTED)
            }
            (Some(_), _) => CommandOutput::error(format!(
                "interrupted: the call had started, and was not finished, since {why_not_run}."
            )),
            (None, Stage::Denied(reason)) => CommandOutput::denied(reason),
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

    pub(super) fn overtake(&mut self, is_for_good: bool, is_wanted: bool) {
        self.overtaken = if is_for_good || self.overtaken == Overtaken::ForGood {
            Overtaken::ForGood
        } else if is_wanted {
            Overtaken::ButWanted
        } else {
            Overtaken::Yes
        };
    }

    /// Takes back the start of a handler that had no effect.
    pub(super) fn take_back_start(&mut self) {
        self.inherited_key = self.start.take().and_then(|start| start.key);
        self.started_at = None;
        self.has_lost_pass = false;
        if let Stage::Started(approval) = &mut self.stage {
            self.stage = approval.take().map_or(Stage::Made, Stage::Approved);
        }
    }
}
