//! The list of entries, and how much of it a store holds.

use std::sync::{Arc, Mutex};

use super::{
    entry::{Entry, Refusal},
    facts::Facts,
    fold::{Misplaced, Subject},
    node::CallNode,
    readings::Readings,
    record::{FORMAT_VERSION, Record, Time, new_uid},
};
use crate::{
    error::{Error, ErrorKind},
    message::Message,
};

#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) entries: Vec<(Record, Subject)>,
    pub(crate) facts: Facts,
    /// How many of the entries are known to be in the store.
    pub(crate) stored: usize,
    /// How many of those no longer have the whole text of a result in memory.
    pub(crate) left_to_the_store: usize,
    /// It has a lock of its own, since the host's code runs while arguments are read.
    pub(super) readings: Option<Arc<Mutex<Readings>>>,
}

impl Journal {
    pub(crate) fn new() -> Self {
        Self::with_uid(new_uid())
    }

    pub(crate) fn with_uid(uid: String) -> Self {
        let version = FORMAT_VERSION;
        let header = Entry::Conversation { version, uid };
        Self::of([Record::new(None, header, Time::now())])
    }

    /// The journal of the first records of another.
    pub(crate) fn of(records: impl IntoIterator<Item = Record>) -> Self {
        let mut journal = Self::default();
        for record in records {
            if journal.push(record).is_err() {
                break;
            }
        }
        journal
    }

    /// The journal that these lines, read from the start, hold.
    pub(crate) fn load(id: &str, lines: Vec<String>) -> Result<Self, Error> {
        if lines.is_empty() {
            return Ok(Self::new());
        }
        let mut journal = Self::default();
        journal.extend(id, lines)?;
        Ok(journal)
    }

    /// Adds an entry that was made in this process, to the thread of this sub-agent or the root's.
    pub(crate) fn add(&mut self, agent: Option<&CallNode>, entry: Entry) -> Result<(), Error> {
        let agent = agent.map(|agent| agent.id.as_str());
        self.add_record(Record::new(agent, entry, Time::now()))
    }

    /// Adds the entries that something from the host has made, or notes why it has made none. The last
    /// one names the item of the inbox, if it was one, so that it is taken in only once.
    pub(crate) fn add_from_host(
        &mut self,
        entries: Result<Vec<Entry>, Error>,
        item: Option<&str>,
    ) -> Result<(), Error> {
        let mut entries = match (entries, item) {
            (Ok(entries), Some(_)) if entries.is_empty() => {
                vec![Entry::Dismissed { refusal: None }]
            }
            (Err(error), Some(_)) => {
                let refusal = Some(Refusal {
                    kind: error.kind(),
                    message: error.message().to_owned(),
                });
                vec![Entry::Dismissed { refusal }]
            }
            (entries, _) => entries?,
        };
        let Some(last) = entries.pop() else {
            return Ok(());
        };
        for entry in entries {
            self.add(None, entry)?;
        }
        self.add_record(Record {
            item: item.map(Box::from),
            ..Record::new(None, last, Time::now())
        })
    }

    fn add_record(&mut self, record: Record) -> Result<(), Error> {
        let misplaced = |problem| {
            let message = format!("an entry does not fit the conversation: {problem}");
            Error::new(ErrorKind::Unreadable, message)
        };
        if self.facts.version < FORMAT_VERSION {
            let version = FORMAT_VERSION;
            let marker = Record::new(
                None,
                Entry::Format { version },
                record.time.unwrap_or_default(),
            );
            self.push(marker).map_err(misplaced)?;
        }
        self.push(record).map_err(misplaced)
    }

    fn push(&mut self, record: Record) -> Result<(), Misplaced> {
        let subject = self.facts.apply(&record, self.entries.len())?;
        self.entries.push((record, subject));
        Ok(())
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = &Record> {
        self.entries.iter().map(|(record, _)| record)
    }

    /// Forgets all but the first entries.
    pub(crate) fn truncate(&mut self, length: usize) {
        let stored = self.stored.min(length);
        let entries = std::mem::take(&mut self.entries).into_iter();
        *self = Self::of(entries.take(length).map(|(record, _)| record));
        self.stored = stored;
    }

    /// Takes back the starts that are not stored. Every other entry keeps its position.
    pub(crate) fn refuse_unstored_starts(&mut self) {
        let stored = self.stored;
        let entries = std::mem::take(&mut self.entries).into_iter().enumerate();
        *self = Self::of(entries.map(|(position, (mut record, _))| {
            if position >= stored && matches!(record.entry, Entry::CallStarted { .. }) {
                record.entry = Entry::StartRefused;
            }
            record
        }));
        self.stored = stored;
    }

    /// Takes out the steering messages that are neither known to be stored nor in the inbox, and
    /// gives them.
    pub(crate) fn take_unstored_steering(&mut self) -> Vec<Message> {
        let stored = self.stored;
        let steering = |record: &Record| match &record.entry {
            Entry::Steering { message, .. } if record.item.is_none() => Some(message.clone()),
            _ => None,
        };
        let unstored = self.entries[stored..].iter();
        let taken: Vec<_> = unstored
            .filter_map(|(record, _)| steering(record))
            .collect();
        if !taken.is_empty() {
            let records = self.records().enumerate();
            let kept = records
                .filter(|(position, record)| *position < stored || steering(record).is_none());
            *self = Self::of(kept.map(|(_, record)| record.clone()).collect::<Vec<_>>());
            self.stored = stored;
        }
        taken
    }

    /// From where to read in order to [catch up](Self::catch_up). The last entry that is known to
    /// be stored is read again, to see that the store still holds the same conversation.
    pub(crate) fn overlap(&self) -> usize {
        self.stored.saturating_sub(1)
    }

    /// Takes in what the store holds from [`Self::overlap`] on. Entries that a failed write left in
    /// memory are kept if nobody has written since. False if the two have parted ways.
    pub(crate) fn catch_up(&mut self, id: &str, mut lines: Vec<String>) -> Result<bool, Error> {
        let start = self.overlap();
        let shared = lines.len().min(self.entries.len() - start);
        let mut pairs = lines.drain(..shared).zip(&self.entries[start..]);
        let agree = pairs.all(|(line, (own, _))| Record::from_line(&line).as_ref() == Ok(own));
        drop(pairs);
        if !agree || start + shared < self.stored {
            return Ok(false);
        }
        self.stored = start + shared;
        self.extend(id, lines)?;
        Ok(true)
    }

    fn extend(&mut self, id: &str, lines: Vec<String>) -> Result<(), Error> {
        for line in lines {
            let number = self.entries.len() + 1;
            let unreadable = |problem: String| {
                let message =
                    format!("cannot read line {number} of conversation {id:?}: {problem}");
                Error::new(ErrorKind::Unreadable, message)
            };
            let record = Record::from_line(&line).map_err(unreadable)?;
            self.push(record)
                .map_err(|problem| unreadable(format!("it is damaged: {problem}")))?;
            self.stored += 1;
        }
        Ok(())
    }
}
