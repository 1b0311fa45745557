//! A host's word on calls, and whether those calls can take it.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{
    handle::Conversation,
    letter::{Content, Holder},
};
use crate::{
    error::{Error, ErrorKind},
    journal::{Entry, Facts, Stage, Time, WaitingFor},
    message::{
        Message,
        arguments::{Unreadable, parse_value},
    },
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub(super) ids: Vec<String>,
    pub(super) answer: HostsAnswer,
    pub(super) by: Option<String>,
    pub(super) revision: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum HostsAnswer {
    Approve(Option<String>),
    Deny(String),
    Withdraw(String),
    Answer(Message),
    Settle(Option<Message>),
}

impl Verdict {
    pub(super) fn new(ids: impl IntoIterator<Item = impl AsRef<str>>, answer: HostsAnswer) -> Self {
        let ids: IndexSet<_> = ids.into_iter().map(|id| id.as_ref().to_owned()).collect();
        Self {
            ids: ids.into_iter().collect(),
            answer,
            by: None,
            revision: None,
        }
    }

    pub(super) async fn send_to(self, conversation: Conversation) -> Result<(), Error> {
        if let HostsAnswer::Approve(Some(arguments)) = &self.answer {
            check_edit(arguments).map_err(Error::setup)?;
        }
        conversation.send(Content::Verdict(self)).await
    }

    pub(super) fn entries(
        &self,
        facts: &Facts,
        sent: Time,
        holder: Holder,
    ) -> Result<Vec<Entry>, Error> {
        let entry_for = |id: &String| {
            let own_id = || self.find_call(id, facts, sent).map(str::to_owned);
            let by = self.by.clone();
            Ok(match self.answer.clone() {
                HostsAnswer::Approve(arguments) => Entry::ApprovalGiven {
                    id: own_id()?,
                    by,
                    arguments,
                },
                HostsAnswer::Deny(reason) | HostsAnswer::Withdraw(reason) => {
                    Entry::ApprovalDenied {
                        id: own_id()?,
                        reason,
                        by,
                    }
                }
                HostsAnswer::Answer(message) => {
                    own_id()?;
                    Entry::ResultSupplied { message }
                }
                HostsAnswer::Settle(message) => {
                    check_settling(facts, id, message.is_some(), holder)?;
                    Entry::OutcomeSupplied {
                        id: id.clone(),
                        message,
                    }
                }
            })
        };
        self.ids.iter().map(entry_for).collect()
    }

    /// The own id of the call, if it can take this verdict.
    fn find_call<'a>(&self, id: &str, facts: &'a Facts, sent: Time) -> Result<&'a str, Error> {
        let without_number = id.rsplit_once('~').map(|(own, _)| own);
        let call = facts.calls.open_by_id(id);
        let call = call.or_else(|| facts.calls.open_by_id(without_number?));
        let call = call.filter(|call| !call.node.is_aside);
        let shown = match (call.map(|call| &call.stage), &self.answer) {
            (Some(Stage::Approved(approval)), HostsAnswer::Withdraw(_)) => {
                return Ok(approval.shown.call_id());
            }
            (_, HostsAnswer::Withdraw(_)) => {
                return Err(not_pending(format!(
                    "no call {id:?} has an approval that has yet to run"
                )));
            }
            (Some(Stage::Asked(shown)), _) if !facts.has_signal_for(shown) => shown,
            _ => return Err(not_pending(format!("no call {id:?} is pending"))),
        };
        let has_changed =
            shown.id() != id || self.revision.is_some_and(|seen| seen != shown.revision());
        let problem = match (&self.answer, shown.waiting_for()) {
            _ if has_changed => "has changed since it was shown, and waits under a new id",
            (_, WaitingFor::Approval) if shown.has_run_out(sent) => "has expired",
            (HostsAnswer::Deny(_), _)
            | (HostsAnswer::Approve(_), WaitingFor::Approval)
            | (HostsAnswer::Answer(_), WaitingFor::Result) => return Ok(shown.call_id()),
            (_, WaitingFor::Approval) => "waits for `approve` or `deny`",
            (_, WaitingFor::Result) => "waits for `answer` or `deny`",
            (_, WaitingFor::Signal) => "waits for a `signal`",
            (_, WaitingFor::Time) => "waits for its time",
        };
        Err(not_pending(format!("call {id:?} {problem}")))
    }
}

/// Refuses an approver's arguments that are past the limits on any call's, before they are stored.
/// Whatever else is wrong with them is for the call's command to say.
pub(crate) fn check_edit(arguments: &str) -> Result<(), String> {
    match parse_value(arguments) {
        Ok(_) | Err(Unreadable::Syntax(_) | Unreadable::CutOff | Unreadable::Ambiguous(_)) => {
            Ok(())
        }
        Err(fault) => Err(format!("the approver's arguments {fault}")),
    }
}

fn check_settling(
    facts: &Facts,
    id: &str,
    has_happened: bool,
    holder: Holder,
) -> Result<(), Error> {
    let unknown = || not_pending(format!("no call {id:?} has an unknown outcome"));
    let index = facts.calls.index_of(id).ok_or_else(unknown)?;
    let has_effects_beneath = match facts.calls.open(index) {
        Some(call) => {
            let is_plain = call
                .start
                .as_ref()
                .is_some_and(|start| start.promise.is_none());
            if !is_plain || !matches!(call.stage, Stage::Started(_)) {
                return Err(unknown());
            }
            if holder == Holder::Run {
                return Err(not_pending(format!(
                    "call {id:?} may still be running, since another holds the conversation. Settle it \
                     once that has ended"
                )));
            }
            facts.has_effects_beneath(call)
        }
        None => {
            let doubt = facts
                .account
                .get(index)
                .filter(|doubt| doubt.is_unresolved());
            facts.account.has_any_beneath(doubt.ok_or_else(unknown)?)
        }
    };
    if has_effects_beneath && !has_happened {
        return Err(not_pending(format!(
            "call {id:?} has had an effect, or may have, through a call that it made. Settle those \
             calls first, or settle this one with a result"
        )));
    }
    Ok(())
}

fn not_pending(message: String) -> Error {
    Error::new(ErrorKind::NotPending, message)
}
