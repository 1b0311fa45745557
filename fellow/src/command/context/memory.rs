//! Notes that commands keep with the conversation.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    conversation::{Conversation, Entry},
    error::Error,
    message::arguments::{MAX_DEPTH, is_too_deep},
};

/// Values by key, kept with the conversation and stored with it. The model does not see them.
///
/// ```
/// # fn main() -> Result<(), fellow::Error> {
/// # let ctx = fellow::Context::default();
/// let visits: u32 = ctx.memory().get("visits")?.unwrap_or(0);
/// ctx.memory().set("visits", visits + 1)?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Memory<'a>(pub(super) &'a Conversation);

impl Memory<'_> {
    /// The value under this key. It is an error if there is one of another type.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        let value = self.0.read(|facts| facts.notes.get(key).cloned());
        let typed = value.map(serde_json::from_value).transpose();
        typed.map_err(|error| Error::setup(format!("the note {key:?} has another type: {error}")))
    }

    /// Sets the value under this key. A value that serializes as null removes the key.
    pub fn set(&self, key: impl Into<String>, value: impl Serialize) -> Result<(), Error> {
        let key = key.into();
        let problem = match serde_json::to_value(value) {
            Ok(value) if is_too_deep(&value) => {
                format!("it is nested more than {MAX_DEPTH} levels deep")
            }
            Ok(value) => {
                self.0.add(Entry::Note { key, value });
                return Ok(());
            }
            Err(error) => error.to_string(),
        };
        Err(Error::setup(format!(
            "the note {key:?} cannot be kept: {problem}"
        )))
    }

    /// Forgets the value under this key.
    pub fn remove(&self, key: impl Into<String>) {
        self.0.add(Entry::Note {
            key: key.into(),
            value: Value::Null,
        });
    }

    /// The keys that have values, sorted.
    pub fn keys(&self) -> Vec<String> {
        self.0.read(|facts| facts.notes.keys().cloned().collect())
    }
}
