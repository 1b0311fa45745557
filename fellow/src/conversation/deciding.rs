//! How a host approves, denies, answers and settles calls.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;

use super::{handle::Conversation, session::Session};
use crate::{
    error::{Error, ErrorKind},
    journal::{Entry, Facts, Stage, WaitingFor},
    message::{
        Message,
        arguments::{Unreadable, parse_value},
    },
    output::CommandOutput,
};

impl Conversation {
    /// Lets a pending call run on resume, with the arguments and questions that were shown. If one
    /// of those has changed by then, the call waits again.
    ///
    /// Like `deny` and `answer`, it fails with [`NotPending`](ErrorKind::NotPending) if the call
    /// does not wait for that, as when somebody else has decided first, or if it now asks something
    /// else, under a new [id](crate::PendingCall::id).
    ///
    /// ```
    /// # async fn decide(chat: &fellow::Conversation, call: &fellow::PendingCall) -> Result<(), fellow::Error> {
    /// use fellow::serde_json::json;
    ///
    /// chat.approve(call.id()).by("sam").with_arguments(json!({"amount": 50})).await
    /// # }
    /// ```
    pub fn approve(&self, call_id: &str) -> Approve {
        Approve(Deciding::new(self, call_id, HostsAnswer::Approve(None)))
    }

    /// Refuses a pending call. On resume the model is told the reason.
    pub fn deny(&self, call_id: &str, reason: impl Into<String>) -> Deny {
        Deny(Deciding::new(
            self,
            call_id,
            HostsAnswer::Deny(reason.into()),
        ))
    }

    /// Takes back an approval whose call has not started, as when no agent can serve it any more.
    /// The call then counts as denied for this reason. The id may be the pending call's, or the
    /// [call's own](crate::PendingCall::call_id).
    pub fn withdraw(&self, call_id: &str, reason: impl Into<String>) -> Deny {
        Deny(Deciding::new(
            self,
            call_id,
            HostsAnswer::Withdraw(reason.into()),
        ))
    }

    /// Supplies the result, as text or as a message with images, of a call to a command that is
    /// [answered by the host](crate::Command::answered_by_host).
    ///
    /// The next run passes it through the agent's hooks before the model or an event has it, but
    /// until then it is stored as it is. To give a result that is never stored unfiltered, use
    /// [`Run::answer`](crate::Run::answer).
    pub async fn answer(&self, call_id: &str, result: impl Into<Message>) -> Result<(), Error> {
        let message = CommandOutput::from_host(&result.into()).into_message(call_id);
        let request = Request::new(self, call_id, HostsAnswer::Answer(message));
        request.record().await
    }

    /// Says how a call with an [unknown outcome](Self::unknown_outcomes) ended: with this result,
    /// or with `None` if it had no effect. The model is told in the next run.
    ///
    /// A call that had no effect runs on resume if its turn is still open. One that has made a call
    /// with an effect has had that effect, so `None` is refused for it.
    pub async fn settle(&self, call_id: &str, result: Option<&str>) -> Result<(), Error> {
        let message = result.map(|text| CommandOutput::new(text).into_message(call_id));
        let session = Session::open_same(self, self.writer()).await?;
        let settling = session.finish_with(|facts| {
            check_settling(facts, call_id, message.is_some())?;
            let id = call_id.to_owned();
            Ok(vec![Entry::OutcomeSupplied { id, message }])
        });
        settling.await
    }
}

/// An approval that is recorded when it is awaited. See [`Conversation::approve`].
#[derive(Debug)]
#[must_use = "an approval counts only when it is awaited"]
pub struct Approve(Deciding);

impl Approve {
    /// Names who approves, for the [record](Conversation::decisions).
    pub fn by(mut self, name: impl Into<String>) -> Self {
        self.0.request.by = Some(name.into());
        self
    }

    /// Replaces all the call's arguments with this JSON, as text or as a `serde_json::Value`.
    ///
    /// On resume they are validated, and the policies run again. If they are invalid, the call is
    /// pending again, with the [problem](crate::PendingCall::problem). A default that was shown and comes
    /// back unchanged counts as left out.
    pub fn with_arguments(mut self, arguments: impl fmt::Display) -> Self {
        self.0.request.verdict = HostsAnswer::Approve(Some(arguments.to_string()));
        self
    }

    /// Approves only if the call still has this [revision](crate::PendingCall::revision).
    pub fn revision(mut self, revision: u32) -> Self {
        self.0.request.revision = Some(revision);
        self
    }
}

/// A denial that is recorded when it is awaited. See [`Conversation::deny`].
#[derive(Debug)]
#[must_use = "a denial counts only when it is awaited"]
pub struct Deny(Deciding);

impl Deny {
    /// Names who denies, for the [record](Conversation::decisions).
    pub fn by(mut self, name: impl Into<String>) -> Self {
        self.0.request.by = Some(name.into());
        self
    }
}

impl Future for Approve {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(cx)
    }
}

impl Future for Deny {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(cx)
    }
}

/// A request that can be changed until it is first polled.
struct Deciding {
    request: Request,
    recording: Option<BoxFuture<'static, Result<(), Error>>>,
}

impl Deciding {
    fn new(conversation: &Conversation, id: &str, verdict: HostsAnswer) -> Self {
        Self {
            request: Request::new(conversation, id, verdict),
            recording: None,
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let begin = || -> BoxFuture<'static, _> { Box::pin(self.request.clone().record()) };
        self.recording.get_or_insert_with(begin).as_mut().poll(cx)
    }
}

impl fmt::Debug for Deciding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.request.id.fmt(f)
    }
}

#[derive(Clone)]
struct Request {
    conversation: Conversation,
    id: String,
    verdict: HostsAnswer,
    by: Option<String>,
    revision: Option<u32>,
}

#[derive(Clone)]
enum HostsAnswer {
    Approve(Option<String>),
    Deny(String),
    Withdraw(String),
    Answer(Message),
}

impl Request {
    fn new(conversation: &Conversation, id: &str, verdict: HostsAnswer) -> Self {
        Self {
            conversation: conversation.clone(),
            id: id.to_owned(),
            verdict,
            by: None,
            revision: None,
        }
    }

    async fn record(self) -> Result<(), Error> {
        if let HostsAnswer::Approve(Some(arguments)) = &self.verdict {
            check_edit(arguments).map_err(Error::setup)?;
        }
        let session = Session::open_same(&self.conversation, self.conversation.writer()).await?;
        let recording = session.finish_with(|facts| {
            let id = self.find_call(facts)?.to_owned();
            Ok(vec![self.into_entry(id)])
        });
        recording.await
    }

    /// The own id of the call, if it can take this verdict.
    fn find_call<'a>(&self, facts: &'a Facts) -> Result<&'a str, Error> {
        let id = &self.id;
        let without_number = id.rsplit_once('~').map(|(own, _)| own);
        let call = facts.calls.open_by_id(id);
        let call = call.or_else(|| facts.calls.open_by_id(without_number?));
        let call = call.filter(|call| !call.node.is_aside);
        let shown = match (call.map(|call| &call.stage), &self.verdict) {
            (Some(Stage::Approved(approval)), HostsAnswer::Withdraw(_)) => {
                return Ok(approval.shown.call_id());
            }
            (_, HostsAnswer::Withdraw(_)) => {
                return Err(not_pending(format!(
                    "no call {id:?} has an approval that has yet to run"
                )));
            }
            (Some(Stage::Asked(shown)), _) => shown,
            _ => return Err(not_pending(format!("no call {id:?} is pending"))),
        };
        let has_changed =
            shown.id() != id || self.revision.is_some_and(|seen| seen != shown.revision());
        let problem = match (&self.verdict, shown.waiting_for()) {
            (HostsAnswer::Approve(_), WaitingFor::Result) => "waits for `answer` or `deny`",
            (HostsAnswer::Answer(_), WaitingFor::Approval) => "waits for `approve` or `deny`",
            _ if has_changed => "has changed since it was shown, and waits under a new id",
            _ => return Ok(shown.call_id()),
        };
        Err(not_pending(format!("call {id:?} {problem}")))
    }

    fn into_entry(self, id: String) -> Entry {
        let by = self.by;
        match self.verdict {
            HostsAnswer::Approve(arguments) => Entry::ApprovalGiven { id, by, arguments },
            HostsAnswer::Deny(reason) | HostsAnswer::Withdraw(reason) => {
                Entry::ApprovalDenied { id, reason, by }
            }
            HostsAnswer::Answer(message) => Entry::ResultSupplied { message },
        }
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

fn check_settling(facts: &Facts, id: &str, has_happened: bool) -> Result<(), Error> {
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
