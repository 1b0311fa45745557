//! The whole text of a result that was cut for a model.
//!
//! It is a part of the result's entry, so every store keeps it. Once it is stored, memory has only its
//! place, and it is read back when a model asks for it.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{entry::Entry, record::Record};
use crate::{error::Error, sync::lock};

/// Reads the record at a position from the store that has a conversation.
pub(crate) type RecordSource =
    Arc<dyn Fn(usize) -> BoxFuture<'static, Result<Option<Record>, Error>> + Send + Sync>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Kept {
    /// The length of the result. The text is shorter if that is past the limit.
    pub(crate) bytes: usize,
    /// Tells it from the result at the same place of a conversation that has taken this one's id.
    token: u32,
    text: Text,
}

/// The entry and the facts share it, and so does a fork.
#[derive(Clone)]
struct Text(Arc<Mutex<Place>>);

#[derive(Clone)]
enum Place {
    Memory(Arc<String>),
    Store(RecordSource, usize),
    /// It was a fork's, whose origin had been deleted when the fork was stored.
    Gone,
}

impl Kept {
    pub(crate) fn new(text: Arc<String>, bytes: usize) -> Self {
        Self {
            bytes,
            token: fastrand::u32(..),
            text: Text::at(Place::Memory(text)),
        }
    }

    pub(crate) fn of(record: &Record) -> Option<&Self> {
        match &record.entry {
            Entry::CallFinished { remarks, .. } => remarks.as_ref()?.whole.as_ref(),
            _ => None,
        }
    }

    /// Drops the text from memory, since its entry is stored at this position.
    pub(crate) fn leave_to(&self, source: &RecordSource, position: usize) {
        let mut place = lock(&self.text.0);
        if matches!(*place, Place::Memory(_)) {
            *place = Place::Store(source.clone(), position);
        }
    }

    /// `None` if its store no longer has it.
    pub(crate) async fn text(&self) -> Result<Option<Arc<String>>, Error> {
        let place = lock(&self.text.0).clone();
        let (source, position) = match place {
            Place::Memory(text) => return Ok(Some(text)),
            Place::Store(source, position) => (source, position),
            Place::Gone => return Ok(None),
        };
        let record = source(position).await?;
        let stored = record.as_ref().and_then(Self::of);
        let same = stored.filter(|stored| *stored == self);
        Ok(same.and_then(|stored| stored.text.in_memory()))
    }
}

/// The record as a line for another store, with any text that it has left to its own.
pub(crate) async fn whole_line(record: &Record) -> Result<String, Error> {
    let mut record = record.clone();
    if let Entry::CallFinished { remarks, .. } = &mut record.entry
        && let Some(kept) = remarks.as_mut().and_then(|remarks| remarks.whole.as_mut())
    {
        kept.text = Text::at(kept.text().await?.map_or(Place::Gone, Place::Memory));
    }
    record.to_line()
}

impl Text {
    fn at(place: Place) -> Self {
        Self(Arc::new(Mutex::new(place)))
    }

    fn in_memory(&self) -> Option<Arc<String>> {
        match &*lock(&self.0) {
            Place::Memory(text) => Some(text.clone()),
            Place::Store(..) | Place::Gone => None,
        }
    }
}

/// An entry is the same wherever its text is.
impl PartialEq for Text {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Text").finish_non_exhaustive()
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.in_memory().serialize(to)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = Option::deserialize(from)?;
        Ok(Self::at(text.map_or(Place::Gone, Place::Memory)))
    }
}
