//! The messages and the metadata that a host adds to a conversation.

use super::{handle::Conversation, letter::Content};
use crate::{
    error::Error,
    journal::{Entry, Facts, Halt, Overrides},
    message::{Message, Role},
};

/// Why a call ends that the user's next prompt has overtaken.
pub(crate) const NEW_PROMPT: &str = "the user sent a new message instead";

impl Conversation {
    /// Adds a message without running the agent. If a run is under way, in whichever process, the message
    /// steers it: the model reads it before its next reply.
    ///
    /// A user's prompt denies the calls that wait for the host, but for those in the background. A call
    /// that waits for a time or a signal moves to the background. A system
    /// message leaves them pending. So does an assistant's, with which a person can answer in the
    /// model's place.
    pub async fn push(&self, prompt: impl Into<Message>) -> Result<(), Error> {
        self.push_keyed(prompt.into(), None).await
    }

    /// Like [`push`](Self::push), but does nothing if a prompt with this key was added before, so
    /// that it is safe to retry.
    pub async fn push_once(
        &self,
        key: impl Into<String>,
        prompt: impl Into<Message>,
    ) -> Result<(), Error> {
        self.push_keyed(prompt.into(), Some(key.into())).await
    }

    async fn push_keyed(&self, prompt: Message, key: Option<String>) -> Result<(), Error> {
        let is_an_answer = prompt.role() == Role::Assistant
            && prompt.calls().is_empty()
            && !prompt.text().trim().is_empty();
        if !is_an_answer {
            check_prompt(&prompt)?;
        }
        self.send(Content::Prompt {
            message: prompt,
            key,
        })
        .await
    }

    /// Tells the model something that is no new task, such as "go on". The next run asks the model
    /// even if it had finished. It denies no pending call, and [`Context::task`] stays as it is.
    ///
    /// [`Context::task`]: crate::Context::task
    pub async fn remind(&self, text: impl Into<String>) -> Result<(), Error> {
        let text = text.into();
        if text.trim().is_empty() {
            return Err(Error::setup("a reminder must have text"));
        }
        self.send(Content::Reminder(text)).await
    }

    /// Sets a value of the host's own, such as the user or a title, by which
    /// [`Store::find`](crate::Store::find) can find the conversation. An empty value removes the key.
    ///
    /// The model does not see it. All keys and values together may have 64 KiB.
    pub async fn set_metadata(
        &self,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Result<(), Error> {
        let key = key.into();
        let value = value.into();
        self.send(Content::Metadata { key, value }).await
    }
}

impl Facts {
    /// The entry for a prompt, after those that end the calls which it overtakes.
    pub(crate) fn entries_for_prompt(
        &self,
        message: Message,
        key: Option<String>,
        run: Option<Overrides>,
    ) -> Vec<Entry> {
        let mut entries = match message.role() {
            Role::User => self.end_overtaken_calls(),
            _ => Vec::new(),
        };
        let run = run.map(Box::new);
        entries.push(Entry::Prompt { message, key, run });
        entries
    }

    /// The same for the steering that a run has left unread, if the user has sent any.
    pub(crate) fn entries_for_unread_steering(&self) -> Vec<Entry> {
        if !self.root.has_unread_prompt() {
            return Vec::new();
        }
        let mut entries = self.end_overtaken_calls();
        entries.push(Entry::SteeringPrompted);
        entries
    }

    /// The entries that end the calls of policies and hooks which an earlier run has left open.
    pub(crate) fn end_calls_left_aside(&self) -> Vec<Entry> {
        let aside: Vec<_> = self.calls.aside().collect();
        // One that was made within another's sub-agent ends first.
        let newest_first = aside.into_iter().rev();
        newest_first
            .flat_map(|call| self.calls.to_withdraw(call))
            .map(|call| Entry::finished(&call.node.id, call.excuse("its run had ended")))
            .collect()
    }

    /// A call that has started, or that the host has decided, needs an agent to end it. It stays
    /// open, and the model reads the prompt after its result.
    fn end_overtaken_calls(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        // In a frozen conversation, the waits and the calls in the background end too.
        let is_frozen = self.halt == Some(Halt::Frozen);
        let background = self.calls.background().filter(|_| is_frozen);
        for state in background.chain(self.unfinished(&self.root)) {
            let open = self.calls.open_below(state).into_iter().chain([state]);
            let ending = open.filter(|open| is_frozen || !open.is_in_a_wait());
            for pending in ending.filter_map(|open| open.pending()) {
                entries.push(Entry::ApprovalDenied {
                    id: pending.call_id().to_owned(),
                    reason: NEW_PROMPT.to_owned(),
                    by: None,
                });
            }
            let has_begun = state.start.is_some() || !state.children.is_empty();
            let is_decided = self.calls.has_go_ahead(state) || state.is_denied();
            if !has_begun && !is_decided {
                let output = state.excuse(NEW_PROMPT);
                entries.push(Entry::finished(&state.node.id, output));
            }
        }
        entries
    }
}

pub(crate) fn check_prompt(message: &Message) -> Result<(), Error> {
    if matches!(message.role(), Role::User | Role::System) && message.calls().is_empty() {
        return Ok(());
    }
    Err(Error::setup(
        "a prompt must be a user or system message without calls",
    ))
}
