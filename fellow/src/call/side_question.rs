//! Asks the model a question for a handler, or recalls the answer from an earlier pass.

use std::hash::Hasher;

use super::{context::Context, replay::Replayed};
use crate::{error::Error, journal::Entry, message::Message};

pub(super) async fn ask_or_recall(question: Message, context: &Context) -> Result<String, Error> {
    let Some(handler) = context.replayed_handler() else {
        return context.agent().ask(question).await;
    };
    let _running = handler.nest.enter();
    let hash = stable_hash(&question);
    if let Some(replay) = &handler.replay
        && let Some(Replayed::Answer(answer)) = replay.answer(&hash).await
    {
        return answer.map_err(|(kind, message)| Error::new(kind, message));
    }
    let answer = context.agent().ask(question).await;
    // A handler acts on a failure too, so a later pass must get the same. But a run that cannot
    // record has not failed on this question's account.
    let (text, error) = match &answer {
        Ok(text) => (text.clone(), None),
        Err(_) if context.writer().check().is_err() => return answer,
        Err(error) => (error.message().to_owned(), Some(error.kind())),
    };
    // If the call has ended, no later pass can need the answer.
    let _ = context.record(Entry::SideAnswer {
        call: context.call_id().to_owned(),
        question: hash,
        text,
        error,
    });
    answer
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
