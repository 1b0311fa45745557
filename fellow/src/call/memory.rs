//! Notes that commands keep with the conversation.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::context::Context;
use crate::{
    error::Error,
    journal::Entry,
    message::arguments::{MAX_DEPTH, is_too_deep},
};

/// Values by key, kept with the conversation and stored with it. The model does not see them.
///
/// A handler that runs again reads what it read the first time. A sub-agent has notes of its own.
///
/// ```
/// # fn main() -> Result<(), fellow::Error> {
/// # let ctx = fellow::Context::default();
/// let visits: u32 = ctx.memory().get("visits")?.unwrap_or(0);
/// ctx.memory().set("visits", visits + 1)?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Memory<'a>(pub(super) &'a Context);

impl Memory<'_> {
    /// The value under this key. It is an error if there is one of another type.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        Option::deserialize(&*self.read(Some(key)))
            .map_err(|error| Error::setup(format!("the note {key:?} has another type: {error}")))
    }

    /// Sets the value under this key. A value that serializes as null removes the key.
    ///
    /// It fails for a value that could not be read back, and once the run has ended.
    pub fn set(&self, key: impl Into<String>, value: impl Serialize) -> Result<(), Error> {
        let key = key.into();
        let unfit = |problem| Error::setup(format!("the note {key:?} cannot be kept: {problem}"));
        let value = serde_json::to_value(value).map_err(|error| unfit(error.to_string()))?;
        if is_too_deep(&value) {
            return Err(unfit(format!(
                "it is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        if Value::deserialize(&value).ok().as_ref() != Some(&value) {
            return Err(unfit("it has a key that serde_json reserves".to_owned()));
        }
        self.write(key, value)
    }

    /// Forgets the value under this key.
    pub fn remove(&self, key: impl Into<String>) {
        if let Err(error) = self.write(key.into(), Value::Null) {
            tracing::warn!(%error, "a note was not removed");
        }
    }

    /// The keys that have values, sorted.
    pub fn keys(&self) -> Vec<String> {
        Vec::deserialize(&*self.read(None)).unwrap_or_default()
    }

    fn read(&self, key: Option<&str>) -> Arc<Value> {
        let context = self.0;
        let agent = context.agent();
        let Some(handler) = context.replayed_handler() else {
            return agent.thread(|thread| thread.read_note(key));
        };
        if let Some(value) = handler.replay.as_ref().and_then(|replay| replay.read(key)) {
            return value;
        }
        let entry = Entry::NoteRead {
            call: context.call_id().to_owned(),
            key: key.map(str::to_owned),
        };
        // Under one lock, so that the value is the one that a second pass is given.
        let mut writing = context.writer().lock();
        // If the call has ended, there is no second pass.
        let _ = writing.add(context.node().map(Arc::as_ref), agent.serves(), entry);
        writing.facts().thread(agent.serves()).read_note(key)
    }

    fn write(&self, key: String, value: Value) -> Result<(), Error> {
        let context = self.0;
        let handler = context.replayed_handler();
        let replay = handler.and_then(|handler| handler.replay.as_ref());
        if replay.is_some_and(|replay| replay.has_written(&key, &value)) {
            return Ok(());
        }
        let call = handler.map(|_| context.call_id().to_owned());
        context.agent().add(Entry::Note { key, value, call })
    }
}
