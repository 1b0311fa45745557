//! How a host tells a waiting handler that something has happened.

use std::fmt;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{handle::Conversation, letter::Content};
use crate::{
    error::Error,
    journal::{Entry, Facts, Time},
};

const MAX_KEPT: usize = 1_000;
const MAX_VALUE_BYTES: usize = 256 << 10;
const MAX_NAME_BYTES: usize = 1 << 10;

impl Conversation {
    /// Gives this value to a handler that [waits for](crate::Context::wait_for) a signal of this name.
    ///
    /// If none waits yet, the signal is kept for the first that does, and makes nothing due. Each is
    /// taken once, in the order in which they came. A conversation keeps at most 1,000 that nothing
    /// waits for. A value may have 256 KiB of JSON, and a name or a key 1 KiB.
    ///
    /// ```
    /// # async fn webhook(chat: &fellow::Conversation, delivery_id: &str) -> Result<(), fellow::Error> {
    /// use fellow::serde_json::json;
    ///
    /// chat.signal("job 7", json!({"rows": 3})).key(delivery_id).await
    /// # }
    /// ```
    pub fn signal(&self, name: impl Into<String>, value: impl Serialize) -> Signal {
        Signal {
            conversation: self.clone(),
            name: name.into(),
            value: serde_json::to_string(&value),
            key: None,
        }
    }
}

/// A signal that is sent when it is awaited. See [`Conversation::signal`].
#[must_use = "a signal is sent only when it is awaited"]
pub struct Signal {
    conversation: Conversation,
    name: String,
    value: serde_json::Result<String>,
    key: Option<String>,
}

impl Signal {
    /// Does nothing if a signal with this name and this key was sent before, so that a webhook which is
    /// delivered twice counts once.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    async fn send(self) -> Result<(), Error> {
        let Self {
            conversation,
            name,
            value,
            key,
        } = self;
        let no_json = |error| Error::setup("a signal's value must be JSON").with_source(error);
        let value = value.map_err(no_json)?;
        if value.len() > MAX_VALUE_BYTES {
            return Err(Error::setup("a signal's value may have 256 KiB of JSON"));
        }
        serde_json::from_str::<Value>(&value).map_err(no_json)?;
        check_name(&name)?;
        key.as_deref().map_or(Ok(()), check_name)?;
        let signal = SignalLetter { name, value, key };
        conversation.send(Content::Signal(signal)).await
    }
}

impl IntoFuture for Signal {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Signal").field(&self.name).finish()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SignalLetter {
    name: String,
    /// JSON.
    value: String,
    key: Option<String>,
}

impl SignalLetter {
    pub(super) fn entry(self, facts: &Facts, sent: Time) -> Result<Option<Entry>, Error> {
        let Self { name, value, key } = self;
        let signals = &facts.signals;
        if key.as_ref().is_some_and(|key| signals.has_seen(&name, key)) {
            return Ok(None);
        }
        // Signals that nothing takes must not keep out one that a handler waits for.
        let is_awaited = || facts.waits_for(&name).count() > signals.count_of(&name);
        if signals.count() >= MAX_KEPT && !is_awaited() {
            return Err(Error::setup(
                "the conversation already keeps 1,000 signals that no handler has taken",
            ));
        }
        Ok(Some(Entry::Signal {
            name,
            value,
            key,
            sent,
        }))
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        return Err(Error::setup(
            "a signal's name or key must have 1 byte to 1 KiB",
        ));
    }
    Ok(())
}
