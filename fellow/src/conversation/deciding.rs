//! How a host approves, denies, answers and settles calls.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;

use super::{
    handle::Conversation,
    verdict::{HostsAnswer, Verdict},
};
use crate::{error::Error, message::Message, output::CommandOutput};

impl Conversation {
    /// Lets a pending call run on resume, with the arguments and questions that were shown. If one
    /// of those has changed by then, the call waits again.
    ///
    /// Like `deny` and `answer`, it fails with [`NotPending`](crate::ErrorKind::NotPending) if the call
    /// does not wait for that, as when somebody else has decided first or the question has expired, or if
    /// it now asks something else, under a new [id](crate::PendingCall::id).
    ///
    /// ```
    /// # async fn decide(chat: &fellow::Conversation, call: &fellow::PendingCall) -> Result<(), fellow::Error> {
    /// use fellow::serde_json::json;
    ///
    /// chat.approve(call.id()).by("sam").with_arguments(json!({"amount": 50})).await
    /// # }
    /// ```
    pub fn approve(&self, call_id: &str) -> Approve {
        Approve(Deciding::new(self, [call_id], HostsAnswer::Approve(None)))
    }

    /// Approves all these calls in one write or, if one of them cannot be approved, none.
    ///
    /// ```
    /// # async fn decide(chat: &fellow::Conversation) -> Result<(), fellow::Error> {
    /// let shown = chat.pending();
    /// chat.approve_all(shown.iter().map(|call| call.id())).by("sam").await
    /// # }
    /// ```
    pub fn approve_all(&self, call_ids: impl IntoIterator<Item = impl AsRef<str>>) -> ApproveAll {
        ApproveAll(Deciding::new(self, call_ids, HostsAnswer::Approve(None)))
    }

    /// Refuses a pending call. On resume the model is told the reason. A wait for a time or a signal
    /// ends with an error that has the reason.
    pub fn deny(&self, call_id: &str, reason: impl Into<String>) -> Deny {
        Deny(Deciding::new(
            self,
            [call_id],
            HostsAnswer::Deny(reason.into()),
        ))
    }

    /// Takes back an approval whose call has not started, as when no agent can serve it any more.
    /// The call then counts as denied for this reason. The id may be the pending call's, or the
    /// [call's own](crate::PendingCall::call_id).
    pub fn withdraw(&self, call_id: &str, reason: impl Into<String>) -> Deny {
        Deny(Deciding::new(
            self,
            [call_id],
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
        let verdict = Verdict::new([call_id], HostsAnswer::Answer(message));
        verdict.send_to(self.clone()).await
    }

    /// Says how a call with an [unknown outcome](Self::unknown_outcomes) ended: with this result,
    /// or with `None` if it had no effect. The model is told in the next run.
    ///
    /// A call that had no effect runs on resume if its turn is still open. One that has made a call
    /// with an effect has had that effect, so `None` is refused for it.
    pub async fn settle(&self, call_id: &str, result: Option<&str>) -> Result<(), Error> {
        let message = result.map(|text| CommandOutput::new(text).into_message(call_id));
        let verdict = Verdict::new([call_id], HostsAnswer::Settle(message));
        verdict.send_to(self.clone()).await
    }
}

/// An approval that is recorded when it is awaited. See [`Conversation::approve`].
#[derive(Debug)]
#[must_use = "an approval counts only when it is awaited"]
pub struct Approve(Deciding);

impl Approve {
    /// Names who approves, for the [record](Conversation::decisions).
    pub fn by(mut self, name: impl Into<String>) -> Self {
        self.0.verdict.by = Some(name.into());
        self
    }

    /// Replaces all the call's arguments with this JSON, as text or as a `serde_json::Value`.
    ///
    /// On resume they are validated, and the policies run again. If they are invalid, the call is
    /// pending again, with the [problem](crate::PendingCall::problem). A default that was shown and comes
    /// back unchanged counts as left out.
    pub fn with_arguments(mut self, arguments: impl fmt::Display) -> Self {
        self.0.verdict.answer = HostsAnswer::Approve(Some(arguments.to_string()));
        self
    }

    /// Approves only if the call still has this [revision](crate::PendingCall::revision).
    pub fn revision(mut self, revision: u32) -> Self {
        self.0.verdict.revision = Some(revision);
        self
    }
}

/// Approvals that are recorded when they are awaited. See [`Conversation::approve_all`].
#[derive(Debug)]
#[must_use = "approvals count only when they are awaited"]
pub struct ApproveAll(Deciding);

impl ApproveAll {
    /// Names who approves, for the [record](Conversation::decisions).
    pub fn by(mut self, name: impl Into<String>) -> Self {
        self.0.verdict.by = Some(name.into());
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
        self.0.verdict.by = Some(name.into());
        self
    }
}

impl Future for Approve {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(cx)
    }
}

impl Future for ApproveAll {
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

/// A verdict that can be changed until it is first polled.
struct Deciding {
    conversation: Conversation,
    verdict: Verdict,
    sending: Option<BoxFuture<'static, Result<(), Error>>>,
}

impl Deciding {
    fn new(
        conversation: &Conversation,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
        answer: HostsAnswer,
    ) -> Self {
        Self {
            conversation: conversation.clone(),
            verdict: Verdict::new(ids, answer),
            sending: None,
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let begin = || -> BoxFuture<'static, _> {
            Box::pin(self.verdict.clone().send_to(self.conversation.clone()))
        };
        self.sending.get_or_insert_with(begin).as_mut().poll(cx)
    }
}

impl fmt::Debug for Deciding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.verdict.ids.fmt(f)
    }
}
