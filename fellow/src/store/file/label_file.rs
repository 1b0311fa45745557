//! The file beside a journal that holds its label. It only saves work: without it, the label
//! follows from the journal.

use std::{
    fs::{self, Metadata},
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{failure::unless_missing, os};
use crate::journal::Label;

/// Tells one state of a journal from another, without reading it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) bytes: u64,
    pub(super) modified: Option<SystemTime>,
}

impl Stamp {
    pub(super) fn of(journal: &Metadata) -> Self {
        Self {
            bytes: journal.len(),
            modified: journal.modified().ok(),
        }
    }
}

/// A label, and the state of the journal that it was made for.
#[derive(Serialize, Deserialize)]
pub(super) struct LabelFile {
    /// A label that was made by other rules is made again from its journal.
    version: u64,
    pub(super) journal: Stamp,
    pub(super) label: Label,
}

const VERSION: u64 = 3;

impl LabelFile {
    pub(super) fn new(journal: Stamp, label: Label) -> Self {
        Self {
            version: VERSION,
            journal,
            label,
        }
    }

    /// `None` if it is missing, half written, or otherwise of no use.
    pub(super) fn read(journal: &Path) -> Option<Self> {
        let file = serde_json::from_slice(&fs::read(beside(journal)).ok()?).ok();
        file.filter(|file: &Self| file.version == VERSION)
    }

    /// When the conversation was due by its saved label, whether or not that still holds.
    pub(super) fn saved_due_at(journal: &Path) -> Option<SystemTime> {
        Self::read(journal)?.label.due_at()
    }

    /// The caller holds a lock on the journal. A failure leaves no older label behind.
    pub(super) fn write(&self, journal: &Path) {
        let write = || {
            Self::remove(journal)?;
            os::create_private(&beside(journal))?.write_all(&serde_json::to_vec(self)?)
        };
        if let Err(error) = write() {
            tracing::debug!(%error, journal = %journal.display(), "a label was not saved");
        }
    }

    pub(super) fn remove(journal: &Path) -> io::Result<()> {
        unless_missing(fs::remove_file(beside(journal))).map(drop)
    }
}

fn beside(journal: &Path) -> PathBuf {
    journal.with_extension("label")
}
