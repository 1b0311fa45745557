//! Side questions to the model.

use std::hash::Hasher;

use tracing::Instrument;

use super::{frame::Context, replay::Replayed};
use crate::{
    error::{Error, ErrorKind},
    journal::Entry,
    message::Message,
};

impl Context {
    /// Asks the model a question apart from the conversation. It is retried like any request, and
    /// counts in the run's usage. An answer that was cut off or refused is an error.
    ///
    /// A handler that runs again gets the answer that it got before.
    pub async fn ask(&self, prompt: impl Into<Message>) -> Result<String, Error> {
        let asking = self.ask_or_recall(prompt.into());
        let asking = asking.instrument(self.span().clone());
        let answer = self.token().run_until_cancelled(asking).await;
        answer.unwrap_or_else(|| Err(Error::new(ErrorKind::Cancelled, "the call was cancelled")))
    }

    /// [`ask`](Self::ask) for a sync handler. It blocks the thread, so in async code it is an error.
    pub fn ask_blocking(&self, prompt: impl Into<Message>) -> Result<String, Error> {
        self.block_on("ask", self.ask(prompt.into()))?
    }

    async fn ask_or_recall(&self, question: Message) -> Result<String, Error> {
        let scope = self.scope();
        let Some(handler) = self.repeatable_handler() else {
            return scope.host.ask(question, scope).await;
        };
        let _running = handler.nest.enter();
        let hash = stable_hash(&question);
        if let Some(replay) = &handler.replay
            && let Some(Replayed::Answer(text)) = replay.answer(&hash).await
        {
            return Ok(text);
        }
        let text = scope.host.ask(question, scope).await?;
        // If the call has ended, no later pass can need the answer.
        let _ = self.record(|| Entry::SideAnswer {
            call: self.call_id().to_owned(),
            question: hash,
            text: text.clone(),
        });
        Ok(text)
    }
}

/// It is stored, so it must be the same on every machine and in every release.
fn stable_hash(question: &Message) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(question.text().as_bytes());
    for image in question.images() {
        hasher.write(image.url().as_bytes());
    }
    for document in question.documents() {
        hasher.write(document.base64().as_bytes());
    }
    format!("{:016x}", hasher.finish())
}
