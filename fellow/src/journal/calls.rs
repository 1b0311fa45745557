//! How far each open call has come, at any depth.

use std::sync::Arc;

use foldhash::{HashMap, HashSet, fast::RandomState};
use indexmap::IndexMap;
use serde_json::Value;

use super::{
    effect::SideEffect,
    entry::{Entry, Overrides, Start},
    node::{CallNode, Caller},
    pending::{PendingCall, WaitingFor},
};
use crate::{
    message::Message,
    output::{CommandOutput, Failure},
};

pub(crate) const INTERRUPTED: &str = "interrupted: the call had started, and its outcome is \
                                      unknown. Check whether it took effect before you repeat it.";

#[derive(Default)]
pub(crate) struct Calls {
    /// The calls without a result, and the finished ones whose parent is among those.
    /// Boxed, since they are large and a map keeps room for twice as many.
    pub(super) states: HashMap<String, Box<CallState>>,
    /// Every id that has been used.
    pub(super) ids: HashSet<String>,
    /// The calls that wait in the background, or have been decided there, oldest first.
    pub(super) background: Vec<String>,
    /// The calls that must not run twice, from their start until their outcome is known.
    pub(crate) unsettled: IndexMap<String, Unsettled, RandomState>,
}

pub(crate) struct CallState {
    pub(crate) node: Arc<CallNode>,
    pub(crate) progress: CallProgress,
    pub(crate) result: Option<Recorded<CommandResult>>,
    /// The ids of the calls that its handler or its sub-agent has made.
    pub(crate) children: Vec<String>,
    pub(crate) observations: Observations,
    /// The calls at or below this one that ran with other arguments than their caller's, in words.
    pub(crate) edits: Vec<String>,
    pub(super) revision: Option<u32>,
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

/// What a handler has learned and noted, apart from the results of its calls.
#[derive(Clone, Default)]
pub(crate) struct Observations {
    /// Each with the hash of its question.
    pub(crate) answers: Vec<(String, Recorded<String>)>,
    pub(crate) reads: Vec<(Option<String>, Arc<Value>)>,
    pub(crate) writes: Vec<(String, Value)>,
}

/// How far one call has come.
#[derive(Clone, Default)]
pub(crate) struct CallProgress {
    /// Whether the journal has an entry for the call itself.
    pub(crate) is_made: bool,
    /// Whether the token limit fell between its name and its arguments.
    pub(crate) lost_arguments: bool,
    pub(crate) start: Option<Start>,
    pub(crate) wait: Option<Wait>,
    /// What its handler is to get in place of the caller's arguments, by an approval that counted.
    pub(crate) edited: Option<String>,
    /// Whether the model has been told that it waits, and its turn has gone on without it.
    pub(crate) in_background: bool,
    /// Whether the user has sent a prompt since it was made or, in the background, started.
    pub(crate) is_overtaken: bool,
    /// Whether the host had let it go on when that prompt came, so that it runs to its end.
    pub(crate) outlasts_the_prompt: bool,
    /// The overrides of the run that made it, once a later run may be the one to carry it out.
    pub(crate) made_under: Option<Arc<Overrides>>,
}

/// What was asked of the host about a call, and how that stands.
#[derive(Clone)]
pub(crate) enum Wait {
    Asked(PendingCall),
    Approved {
        shown: PendingCall,
        /// What the approver put in place of the arguments. Nothing has checked it yet.
        arguments: Option<String>,
    },
    Denied {
        reason: String,
    },
    Supplied(Message),
}

#[derive(Clone)]
pub(crate) struct Unsettled {
    pub(crate) node: Arc<CallNode>,
    pub(crate) start: Start,
}

impl Unsettled {
    pub(crate) fn arguments(&self) -> &str {
        let arguments = self.start.arguments.as_deref();
        arguments.unwrap_or(self.node.call().arguments())
    }

    pub(crate) fn idempotency_key(&self) -> String {
        let key = self.start.key.clone();
        key.unwrap_or_else(|| self.node.idempotency_key())
    }

    pub(crate) fn to_effect(&self) -> SideEffect {
        SideEffect {
            id: self.node.id.clone(),
            name: self.node.call().name().to_owned(),
            arguments: self.arguments().to_owned(),
            key: self.idempotency_key(),
            result: None,
        }
    }
}

impl CallProgress {
    pub(crate) fn pending(&self) -> Option<&PendingCall> {
        match &self.wait {
            Some(Wait::Asked(pending)) => Some(pending),
            _ => None,
        }
    }

    pub(crate) fn waits_for(&self, what: WaitingFor) -> bool {
        self.pending()
            .is_some_and(|call| call.waiting_for() == what)
    }

    pub(crate) fn is_denied(&self) -> bool {
        matches!(self.wait, Some(Wait::Denied { .. }))
    }

    pub(crate) fn forget_unchecked_edit(&mut self) {
        if let Some(Wait::Approved { arguments, .. }) = &mut self.wait {
            *arguments = None;
        }
    }

    /// What to say of the call if it ends here.
    pub(crate) fn excuse(&self, why_not_run: &str) -> CommandOutput {
        match (&self.start, &self.wait) {
            (Some(start), _) if start.promise.is_none() => {
                CommandOutput::failed(Failure::Unknown, INTERRUPTED)
            }
            (_, Some(Wait::Denied { reason })) => CommandOutput::denied(reason),
            (Some(_), _) => CommandOutput::error(format!(
                "interrupted: the call had started, and was not finished, since {why_not_run}."
            )),
            // The host's words have not passed the hooks, so they cannot be quoted.
            (None, Some(Wait::Supplied(_))) => CommandOutput::error(format!(
                "the host has given its result, which is not shown, since {why_not_run}."
            )),
            (None, Some(Wait::Asked(_))) => CommandOutput::denied(why_not_run),
            (None, _) => CommandOutput::error(format!("not run: {why_not_run}")),
        }
    }
}

impl CommandResult {
    pub(crate) fn to_output(&self) -> CommandOutput {
        CommandOutput::from_message(&self.message, self.failure)
    }
}

impl Calls {
    pub(crate) fn get(&self, id: &str) -> Option<&CallState> {
        self.states.get(id).map(Box::as_ref)
    }

    /// The call with this id, if it has no result yet.
    pub(crate) fn open(&self, id: &str) -> Option<&CallState> {
        self.get(id).filter(|state| state.result.is_none())
    }

    pub(crate) fn is_used(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    pub(crate) fn background(&self) -> impl Iterator<Item = &CallState> {
        self.background.iter().filter_map(|id| self.get(id))
    }

    pub(crate) fn unsettled(&self) -> impl Iterator<Item = &Unsettled> {
        self.unsettled.values()
    }

    pub(crate) fn children<'a>(&'a self, of: &'a CallState) -> impl Iterator<Item = &'a CallState> {
        of.children.iter().filter_map(|id| self.get(id))
    }

    /// The open calls below this one, each after those below it.
    pub(crate) fn open_below<'a>(&'a self, state: &'a CallState) -> Vec<&'a CallState> {
        let mut found = Vec::new();
        for child in self.children(state) {
            if child.result.is_none() {
                found.extend(self.open_below(child));
                found.push(child);
            }
        }
        found
    }

    /// Whether the host has let this call go on, or one below it, and no run has acted on that.
    pub(crate) fn has_go_ahead(&self, state: &CallState) -> bool {
        let has_own = |state: &CallState| match state.progress.wait {
            Some(Wait::Approved { .. }) => state.progress.start.is_none(),
            Some(Wait::Supplied(_)) => true,
            _ => false,
        };
        has_own(state) || self.open_below(state).into_iter().any(has_own)
    }

    /// The entries that end the open calls below this one, which must come before its own result.
    pub(crate) fn withdraw_below(&self, state: &CallState, why: &str) -> Vec<Entry> {
        let open = self.open_below(state).into_iter();
        open.filter(|below| below.progress.is_made)
            .map(|below| Entry::finished(&below.node.id, below.progress.excuse(why)))
            .collect()
    }

    pub(super) fn insert(&mut self, node: Arc<CallNode>, progress: CallProgress) {
        let parent = node.parent.as_ref();
        if let Some(parent) = parent.and_then(|parent| self.states.get_mut(&parent.id)) {
            parent.children.push(node.id.clone());
        }
        self.ids.insert(node.id.clone());
        let state = CallState {
            node: node.clone(),
            progress,
            result: None,
            children: Vec::new(),
            observations: Observations::default(),
            edits: Vec::new(),
            revision: None,
        };
        self.states.insert(node.id.clone(), Box::new(state));
    }

    /// Keeps a call's result for as long as its parent needs it, and forgets what lies below it.
    /// Gives the ids of all that it forgot.
    pub(super) fn finish(&mut self, id: &str, result: Recorded<CommandResult>) -> Vec<String> {
        let Some(mut state) = self.states.remove(id) else {
            return Vec::new();
        };
        if result.value.failure != Some(Failure::Unknown) {
            self.unsettled.shift_remove(id);
        }
        let mut forgotten = std::mem::take(&mut state.children);
        let mut next = 0;
        while let Some(below) = forgotten.get(next) {
            let below = self.states.remove(below);
            forgotten.extend(below.into_iter().flat_map(|below| below.children));
            next += 1;
        }
        let parent = state.node.parent.as_ref();
        if let Some(parent) = parent.and_then(|parent| self.states.get_mut(&parent.id)) {
            if state.node.caller == Caller::Code && result.value.failure != Some(Failure::Denied) {
                parent.edits.extend(state.all_edits());
            }
            state.result = Some(result);
            state.observations = Observations::default();
            self.states.insert(id.to_owned(), state);
        }
        forgotten
    }
}

impl CallState {
    /// What the model must hear of approvals that changed this call, or calls that it made.
    pub(crate) fn all_edits(&self) -> Vec<String> {
        let own = match &self.progress.wait {
            Some(Wait::Approved {
                arguments: Some(arguments),
                ..
            }) => Some(arguments),
            _ => self.progress.edited.as_ref(),
        };
        let name = self.node.call().name();
        let own = own.map(|arguments| {
            format!("The approver changed the arguments of `{name}` to {arguments}.")
        });
        own.into_iter().chain(self.edits.iter().cloned()).collect()
    }
}
