//! What a page gets to see.

use std::sync::Arc;

use super::{
    body::Body, message::UiMessage, page_copy::PageCopy, request::Request, shown::Shown,
    transcript::Transcript,
};
use crate::{agent::Events, conversation::Conversation, journal::Journal};

/// Turns conversations and runs into UI messages, with only what the host has chosen to show.
///
/// A new view is safe to show to a customer: it has the text of the user and of the agent, and each
/// call's name and state. No view has an error's own words, the reason for a denial, who decided,
/// system messages, or what Fellow tells the model. Of a sub-agent or a command's own calls, it has
/// only those that wait for somebody.
///
/// ```
/// use fellow::ui::View;
///
/// let customer = View::new().arguments(["refund"]).results(["list_orders"]);
/// let operator = customer.clone().reasoning().questions(["refund"]).logs(["refund"]);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct View(Arc<Shown>);

impl View {
    /// A view of the text, and of each call's name and state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also shows the model's reasoning. It is only streamed, and is not in
    /// [`messages`](Self::messages).
    pub fn reasoning(mut self) -> Self {
        Arc::make_mut(&mut self.0).reasoning = true;
        self
    }

    /// Also shows the arguments of these commands, as `input`, and streams them while the model writes
    /// them. That of any other is `{}`.
    pub fn arguments(mut self, commands: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = commands.into_iter().map(Into::into);
        Arc::make_mut(&mut self.0).arguments.extend(names);
        self
    }

    /// Also shows the results of these commands when they succeed, as `output`: a JSON object or
    /// array as such, and all else as text. That of any other is `null`.
    pub fn results(mut self, commands: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = commands.into_iter().map(Into::into);
        Arc::make_mut(&mut self.0).results.extend(names);
        self
    }

    /// Also streams the logs and the progress of these commands, as the transient data parts
    /// `data-log` and `data-progress`.
    pub fn logs(mut self, commands: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = commands.into_iter().map(Into::into);
        Arc::make_mut(&mut self.0).logs.extend(names);
        self
    }

    /// Also shows what the policies ask about these commands, as `approval.requestReason`. A
    /// question may quote the arguments.
    pub fn questions(mut self, commands: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = commands.into_iter().map(Into::into);
        Arc::make_mut(&mut self.0).questions.extend(names);
        self
    }

    /// The whole conversation, for a page to start from. It is as of the handle's
    /// [`position`](Conversation::position).
    pub fn messages(&self, conversation: &Conversation) -> Vec<UiMessage> {
        self.transcript(conversation).into_messages()
    }

    /// The answer to a request: the run that it started, as the browser's next message, or as more
    /// of the one in which it answered a call. `events` must not have been read from.
    ///
    /// When a call of an earlier message changes, as after an approval in the background, the
    /// stream has its new part as the transient data part `data-call`.
    pub fn respond(&self, request: &Request, events: Events) -> Body {
        Body::of_run(self.0.clone(), events, request.page().clone())
    }

    /// The message of a run that is under way, from its start, for a page that was reloaded or
    /// opened later. This is what the SDK's `resumeStream` asks for.
    pub fn replay(&self, events: Events) -> Body {
        Body::of_run(self.0.clone(), events, PageCopy::default())
    }

    pub(super) fn transcript(&self, conversation: &Conversation) -> Transcript {
        self.transcript_of(&conversation.journal(), conversation)
    }

    pub(super) fn transcript_of(
        &self,
        journal: &Journal,
        conversation: &Conversation,
    ) -> Transcript {
        Transcript::of(
            self.0.clone(),
            &journal.entries[..journal.stored],
            conversation,
        )
    }
}
