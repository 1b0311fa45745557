//! Whatever a host sends to a conversation, and the entries that follow from it.
//!
//! A letter means the same however it arrives: straight from its sender, through the inbox, or
//! through a [`RunControl`](crate::RunControl). Its serialized form is part of the stored format.

use serde::{Deserialize, Serialize};

use super::{signal::SignalLetter, verdict::Verdict};
use crate::{
    error::{Error, ErrorKind},
    journal::{Entry, Facts, Halt, HaltCause, NoticeCause, Time},
    message::Message,
    store::InboxItem,
};

/// A store keeps the metadata beside each conversation, and writes it with each append.
const MAX_METADATA_BYTES: usize = 64 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Letter {
    pub(super) sent: Time,
    pub(super) content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Prompt {
        message: Message,
        key: Option<String>,
    },
    Reminder(String),
    Metadata {
        key: String,
        value: String,
    },
    Verdict(Verdict),
    Signal(SignalLetter),
    Stop,
    Cancel,
}

/// Who holds the conversation when a letter enters it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    Run,
    NoRun,
}

impl Letter {
    pub(crate) fn new(content: Content) -> Self {
        let sent = Time::now();
        Self { sent, content }
    }

    pub(super) fn is_a_prompt(&self) -> bool {
        matches!(self.content, Content::Prompt { .. })
    }

    pub(super) fn is_a_verdict(&self) -> bool {
        matches!(self.content, Content::Verdict(_))
    }

    pub(super) fn to_item(&self, id: &str) -> Result<InboxItem, Error> {
        let failed = |error| Error::new(ErrorKind::Store, "cannot encode it").with_source(error);
        let text = serde_json::to_string(self).map_err(failed)?;
        // One that cannot be read back would block its conversation.
        serde_json::from_str::<Self>(&text).map_err(failed)?;
        let is_cancellation = matches!(self.content, Content::Cancel);
        Ok(InboxItem::new(id, text, is_cancellation))
    }

    pub(super) fn from_item(item: &InboxItem) -> Result<Self, Error> {
        serde_json::from_str(item.text()).map_err(|error| {
            let message = "an item of the inbox is damaged, or from a newer Fellow";
            Error::new(ErrorKind::Unreadable, message).with_source(error)
        })
    }

    /// No entries if it changes nothing, and an error for its sender if it is refused.
    pub(super) fn entries(&self, facts: &Facts, holder: Holder) -> Result<Vec<Entry>, Error> {
        let is_running = holder == Holder::Run;
        let entry = match self.content.clone() {
            Content::Prompt { key: Some(key), .. } if facts.prompt_keys.contains(&key) => None,
            Content::Prompt { message, key } if is_running => {
                Some(Entry::Steering { message, key })
            }
            Content::Prompt { message, key } => {
                return Ok(facts.entries_for_prompt(message, key, None));
            }
            Content::Reminder(text) if is_running => Some(Entry::Steering {
                message: Message::user(text).written_by_fellow(),
                key: None,
            }),
            Content::Reminder(text) => Some(Entry::Notice {
                cause: NoticeCause::Reminder,
                text,
            }),
            Content::Metadata { key, value } => metadata_entry(key, value, facts)?,
            Content::Verdict(verdict) => return verdict.entries(facts, self.sent, holder),
            Content::Signal(signal) => signal.entry(facts, self.sent)?,
            Content::Stop if is_running || facts.is_unfinished() => Some(Entry::Halted {
                cause: HaltCause::Stopped,
            }),
            Content::Cancel if is_running || has_work_left(facts) => Some(Entry::Halted {
                cause: HaltCause::Cancelled,
            }),
            Content::Stop | Content::Cancel => None,
        };
        Ok(entry.into_iter().collect())
    }
}

fn has_work_left(facts: &Facts) -> bool {
    match facts.halt {
        Some(Halt::Frozen) => false,
        Some(Halt::Paused) => true,
        None => facts.is_unfinished() || !facts.open_calls().is_empty(),
    }
}

fn metadata_entry(key: String, value: String, facts: &Facts) -> Result<Option<Entry>, Error> {
    if facts.metadata.get(&key).map_or("", String::as_str) == value {
        return Ok(None);
    }
    let others = facts.metadata.iter().filter(|(other, _)| **other != key);
    let size: usize = others.map(|(key, value)| key.len() + value.len()).sum();
    if size + key.len() + value.len() > MAX_METADATA_BYTES {
        return Err(Error::setup("a conversation's metadata may have 64 KiB"));
    }
    let value = if value.is_empty() { None } else { Some(value) };
    Ok(Some(Entry::Metadata { key, value }))
}
