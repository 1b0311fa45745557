//! The list of entries, and how much of it a store holds.

use super::{Entry, Facts, facts::Misplaced};
use crate::error::{Error, ErrorKind};

pub(super) struct Journal {
    pub(super) entries: Vec<Entry>,
    pub(super) facts: Facts,
    /// How many of the entries are known to be in the store.
    pub(super) stored: usize,
}

impl Journal {
    pub(super) fn new() -> Self {
        let mut journal = Self::blank();
        journal.add(Entry::header());
        journal
    }

    fn blank() -> Self {
        Self {
            entries: Vec::new(),
            facts: Facts::default(),
            stored: 0,
        }
    }

    /// The journal that these records, read from the start, hold.
    pub(super) fn load(id: &str, records: Vec<String>) -> Result<Self, Error> {
        let mut journal = if records.is_empty() {
            Self::new()
        } else {
            Self::blank()
        };
        journal.extend(id, records)?;
        Ok(journal)
    }

    /// Adds an entry made in this process. One that no longer fits is left out: it comes from a
    /// call that outlived its turn.
    pub(super) fn add(&mut self, entry: Entry) {
        if let Err(problem) = self.insert(self.entries.len(), entry) {
            tracing::debug!(problem, "left out a late journal entry");
        }
    }

    pub(super) fn insert(&mut self, position: usize, entry: Entry) -> Result<(), Misplaced> {
        self.facts.apply(&entry)?;
        self.entries.insert(position, entry);
        Ok(())
    }

    /// From where to read in order to [catch up](Self::catch_up). The last entry that is known to
    /// be stored is read again, to see that the store still holds the same conversation.
    pub(super) fn overlap(&self) -> usize {
        self.stored.saturating_sub(1)
    }

    /// Takes in what the store holds from [`Self::overlap`] on. Entries that a failed write left in
    /// memory are kept if nobody has written since. False if the two have parted ways.
    pub(super) fn catch_up(&mut self, id: &str, mut records: Vec<String>) -> Result<bool, Error> {
        let start = self.overlap();
        let shared = records.len().min(self.entries.len() - start);
        let agree = (start..)
            .zip(records.drain(..shared))
            .all(|(position, record)| {
                Entry::from_record(&record, position)
                    .is_ok_and(|read| read == self.entries[position])
            });
        if !agree || start + shared < self.stored {
            return Ok(false);
        }
        self.stored = start + shared;
        self.extend(id, records).map(|()| true)
    }

    fn extend(&mut self, id: &str, records: Vec<String>) -> Result<(), Error> {
        for record in records {
            let position = self.entries.len();
            let entry = Entry::from_record(&record, position);
            let added = entry.and_then(|entry| {
                self.insert(position, entry)
                    .map_err(|problem| format!("it is damaged: {problem}"))
            });
            added.map_err(|problem| {
                let line = position + 1;
                let message = format!("cannot read line {line} of conversation {id:?}: {problem}");
                Error::new(ErrorKind::Unreadable, message)
            })?;
            self.stored += 1;
        }
        Ok(())
    }
}
