//! A journal that a conversation's handles, its writer and its readers share.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

use super::log::Journal;
use crate::sync::lock;

pub(crate) struct SharedJournal {
    journal: Mutex<Journal>,
    /// Notified whenever more entries count as stored.
    pub(crate) changed: Arc<Notify>,
    /// Whether there is no store, so that an entry counts as stored once it is added.
    pub(super) is_in_memory: bool,
}

impl SharedJournal {
    pub(crate) fn in_memory(mut journal: Journal) -> Arc<Self> {
        journal.stored = journal.entries.len();
        Self::new(journal, true)
    }

    pub(crate) fn in_a_store(journal: Journal) -> Arc<Self> {
        Self::new(journal, false)
    }

    fn new(journal: Journal, is_in_memory: bool) -> Arc<Self> {
        Arc::new(Self {
            journal: Mutex::new(journal),
            changed: Arc::default(),
            is_in_memory,
        })
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }
}
