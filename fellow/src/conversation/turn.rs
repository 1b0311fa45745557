//! A reply whose calls do not all have results yet.

use std::collections::HashMap;

use serde_json::Value;

use super::{PendingCall, WaitingFor};
use crate::{
    client::Reply,
    message::{Call, ERROR_PREFIX, Message},
};

pub(crate) const INTERRUPTED: &str = "interrupted: the call had started, and its outcome is \
                                      unknown. Check whether it took effect before you repeat it.";

pub(crate) struct Turn {
    pub(crate) reply: Reply,
    progress: Vec<Progress>,
    index_by_id: HashMap<String, usize>,
    /// The first call without a result.
    next: usize,
}

/// How far one call has come.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub(crate) started: bool,
    pub(crate) wait: Option<Wait>,
    pub(super) result: Option<Message>,
}

/// What was asked of the host about a call, and how that stands.
#[derive(Clone)]
pub(crate) enum Wait {
    Asked(PendingCall),
    Approved { arguments: Value },
    Denied { reason: String },
    Supplied(Message),
}

impl Turn {
    pub(super) fn new(reply: Reply) -> Self {
        let calls = reply.message().calls();
        Self {
            progress: vec![Progress::default(); calls.len()],
            index_by_id: calls
                .iter()
                .map(|call| call.id().to_owned())
                .zip(0..)
                .collect(),
            next: 0,
            reply,
        }
    }

    /// The calls that have no result, each with its place in the reply.
    pub(crate) fn unfinished(&self) -> impl Iterator<Item = (usize, &Call, &Progress)> {
        let calls = self.reply.message().calls();
        (self.next..calls.len())
            .map(move |index| (index, &calls[index], &self.progress[index]))
            .filter(|(.., progress)| progress.result.is_none())
    }

    pub(super) fn unfinished_mut(&mut self, id: &str) -> Option<(&Call, &mut Progress)> {
        let index = *self.index_by_id.get(id)?;
        let progress = &mut self.progress[index];
        progress
            .result
            .is_none()
            .then(|| (&self.reply.message().calls()[index], progress))
    }

    /// Moves past the calls that have results, and says whether that was all of them.
    pub(super) fn advance(&mut self) -> bool {
        let next = self.unfinished().next().map(|(index, ..)| index);
        self.next = next.unwrap_or(self.progress.len());
        next.is_none()
    }

    pub(super) fn pending(&self) -> impl Iterator<Item = &PendingCall> {
        self.unfinished()
            .filter_map(|(.., progress)| progress.pending())
    }

    /// The reply, and the results that it has so far.
    pub(super) fn recorded(&self) -> impl Iterator<Item = &Message> {
        let results = self
            .progress
            .iter()
            .filter_map(|progress| progress.result.as_ref());
        [self.reply.message()].into_iter().chain(results)
    }

    /// One result for each call. For a call that has none, this says why.
    pub(super) fn results(&self, why_not_run: &str) -> impl Iterator<Item = Message> {
        let calls = self.reply.message().calls().iter().zip(&self.progress);
        calls.map(move |(call, progress)| progress.result_or_excuse(call, why_not_run))
    }
}

impl Progress {
    pub(crate) fn pending(&self) -> Option<&PendingCall> {
        if let Some(Wait::Asked(pending)) = &self.wait {
            Some(pending)
        } else {
            None
        }
    }

    pub(super) fn awaiting(&self, what: WaitingFor) -> Option<&PendingCall> {
        self.pending()
            .filter(|pending| pending.waiting_for() == what)
    }

    pub(super) fn result_or_excuse(&self, call: &Call, why_not_run: &str) -> Message {
        let excuse = match (&self.result, &self.wait) {
            (Some(result), _) | (None, Some(Wait::Supplied(result))) => return result.clone(),
            _ if self.started => INTERRUPTED.to_owned(),
            (None, Some(Wait::Denied { reason })) => format!("denied: {reason}"),
            (None, Some(Wait::Asked(_))) => format!("denied: {why_not_run}"),
            _ => format!("not run: {why_not_run}"),
        };
        Message::result(call.id(), format!("{ERROR_PREFIX} {excuse}"))
    }
}
