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
    journal::{Entry, PendingCall, WaitingFor},
    message::Message,
    output::CommandOutput,
};

impl Conversation {
    /// Lets a pending call run on resume, with the arguments and questions that were shown. If one
    /// of those has changed by then, the call waits again.
    ///
    /// Like `deny` and `answer`, it fails with [`NotPending`](ErrorKind::NotPending) if the call
    /// does not wait for that, as when somebody else has decided first, or if it now asks something
    /// other than what this handle last showed.
    ///
    /// ```
    /// # async fn decide(chat: &fellow::Conversation, call: &fellow::PendingCall) -> Result<(), fellow::Error> {
    /// use fellow::serde_json::json;
    ///
    /// chat.approve(call.id()).by("sam").with_arguments(json!({"amount": 50})).await
    /// # }
    /// ```
    pub fn approve(&self, call_id: &str) -> Approve {
        Approve(Deciding::new(self, call_id, Verdict::Approve(None)))
    }

    /// Refuses a pending call. On resume the model is told the reason.
    pub fn deny(&self, call_id: &str, reason: impl Into<String>) -> Deny {
        Deny(Deciding::new(self, call_id, Verdict::Deny(reason.into())))
    }

    /// Supplies the result, as text or as a message with images, of a call to a command that is
    /// [answered by the host](crate::Command::answered_by_host).
    ///
    /// The next run passes it through the agent's hooks before the model or an event has it, but
    /// until then it is stored as it is. To give a result that is never stored unfiltered, use
    /// [`Run::answer`](crate::Run::answer).
    pub async fn answer(&self, call_id: &str, result: impl Into<Message>) -> Result<(), Error> {
        let message = CommandOutput::from_host(&result.into()).into_message(call_id);
        let request = Request::new(self, call_id, Verdict::Answer(message));
        request.record().await
    }

    /// Says how a call with an [unknown outcome](Self::unknown_outcomes) ended: with this result,
    /// or with `None` if it had no effect. The model is told in the next run.
    ///
    /// A call that had no effect runs on resume if its turn is still open.
    pub async fn settle(&self, call_id: &str, result: Option<&str>) -> Result<(), Error> {
        let message = result.map(|text| CommandOutput::new(text).into_message(call_id));
        let session = Session::open_same(self, self.writer()).await?;
        let settling = session.finish_with(|facts| {
            if !facts.calls.unsettled.contains_key(call_id) {
                return Err(not_pending(format!(
                    "no call {call_id:?} has an unknown outcome"
                )));
            }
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
    /// pending again, with the [problem](PendingCall::problem). A default that was shown and comes
    /// back unchanged counts as left out.
    pub fn with_arguments(mut self, arguments: impl fmt::Display) -> Self {
        self.0.request.verdict = Verdict::Approve(Some(arguments.to_string()));
        self
    }

    /// Approves only if the call still has this [revision](PendingCall::revision). Use it where
    /// the person was shown the call through another handle, as on a web page.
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
    fn new(conversation: &Conversation, id: &str, verdict: Verdict) -> Self {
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
    verdict: Verdict,
    by: Option<String>,
    revision: Option<u32>,
    /// The call as the handle showed it, if it knew of it.
    shown: Option<PendingCall>,
}

#[derive(Clone)]
enum Verdict {
    Approve(Option<String>),
    Deny(String),
    Answer(Message),
}

impl Request {
    fn new(conversation: &Conversation, id: &str, verdict: Verdict) -> Self {
        let shown = conversation.read(|facts| facts.calls.open_by_id(id)?.pending().cloned());
        Self {
            conversation: conversation.clone(),
            id: id.to_owned(),
            verdict,
            by: None,
            revision: None,
            shown,
        }
    }

    async fn record(self) -> Result<(), Error> {
        let session = Session::open_same(&self.conversation, self.conversation.writer()).await?;
        let recording = session.finish_with(|facts| {
            let state = facts.calls.open_by_id(&self.id);
            self.check(state.and_then(|state| state.pending()))?;
            Ok(vec![self.into_entry()])
        });
        recording.await
    }

    fn check(&self, pending: Option<&PendingCall>) -> Result<(), Error> {
        let id = &self.id;
        let call = pending.ok_or_else(|| not_pending(format!("no call {id:?} is pending")))?;
        let has_changed = self.revision.is_some_and(|seen| seen != call.revision())
            || self.shown.as_ref().is_some_and(|shown| {
                shown.arguments() != call.arguments() || shown.reason() != call.reason()
            });
        let problem = match (&self.verdict, call.waiting_for()) {
            (Verdict::Approve(_), WaitingFor::Result) => "waits for `answer` or `deny`",
            (Verdict::Answer(_), WaitingFor::Approval) => "waits for `approve` or `deny`",
            (Verdict::Approve(_), _) if has_changed => "has changed since it was shown",
            _ => return Ok(()),
        };
        Err(not_pending(format!("call {id:?} {problem}")))
    }

    fn into_entry(self) -> Entry {
        let Self { id, by, .. } = self;
        match self.verdict {
            Verdict::Approve(arguments) => Entry::ApprovalGiven { id, by, arguments },
            Verdict::Deny(reason) => Entry::ApprovalDenied { id, reason, by },
            Verdict::Answer(message) => Entry::ResultSupplied { message },
        }
    }
}

fn not_pending(message: String) -> Error {
    Error::new(ErrorKind::NotPending, message)
}
