//! The index of when to look at which conversation: empty files in the folder `.due`, each named
//! `HOUR/NAME.MILLISECOND` after a time and a journal. Everything here blocks.
//!
//! A conversation that is due at some time has an entry for that time or an earlier one. An entry too
//! many costs only a look. A lease makes an entry for time 0 before it writes, so a process can die at
//! any point. Nothing is synced: a power cut ends all workers too, and each begins by
//! [checking the whole index](super::due).
//!
//! The first worker makes the folder. Without it, no index is kept.

use std::{
    fs,
    io::{self, ErrorKind::AlreadyExists, ErrorKind::NotFound},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{failure::unless_missing, name, os};
use crate::store::cursor::unix_micros;

const FOLDER: &str = ".due";
const MILLIS_IN_AN_HOUR: u64 = 3_600_000;

/// The time of an entry that asks for a look whatever the clock says.
pub(super) const AT_ONCE: SystemTime = SystemTime::UNIX_EPOCH;

pub(super) struct Schedule(PathBuf);

impl Schedule {
    pub(super) fn in_folder(folder: &Path) -> Self {
        Self(folder.join(FOLDER))
    }

    pub(super) fn is_kept(&self) -> io::Result<bool> {
        self.0.try_exists()
    }

    pub(super) fn keep(&self) -> io::Result<()> {
        unless_there(fs::create_dir(&self.0))
    }

    pub(super) fn entry(&self, journal: &Path, time: SystemTime) -> PathBuf {
        let millis = unix_micros(time) / 1000;
        let hour = self.0.join((millis / MILLIS_IN_AN_HOUR).to_string());
        let entry = hour.join(journal.file_name().unwrap_or_default());
        entry.with_extension((millis % MILLIS_IN_AN_HOUR).to_string())
    }

    pub(super) fn add(&self, journal: &Path, time: SystemTime) -> io::Result<()> {
        let entry = self.entry(journal, time);
        loop {
            match os::create_private(&entry) {
                Err(error) if error.kind() == NotFound => {}
                created => return unless_there(created.map(drop)),
            }
            // A worker removes the folder of a past hour that is empty, so this may take two rounds.
            let hour = entry.parent().unwrap_or(&self.0);
            if unless_missing(unless_there(fs::create_dir(hour)))?.is_none() {
                return Ok(());
            }
        }
    }

    /// Gives a conversation an entry for this time, if there is one, in place of the `old` entries.
    /// The caller holds a lock on the journal.
    pub(super) fn replace(
        &self,
        journal: &Path,
        old: &[PathBuf],
        time: Option<SystemTime>,
    ) -> io::Result<()> {
        if let Some(time) = time {
            self.add(journal, time)?;
        }
        let new = time.map(|time| self.entry(journal, time));
        for entry in old.iter().filter(|&entry| Some(entry) != new.as_ref()) {
            unless_missing(fs::remove_file(entry))?;
        }
        Ok(())
    }

    /// The entries that a conversation can have, if its label was last saved with this time.
    pub(super) fn entries(&self, journal: &Path, due_at: Option<SystemTime>) -> Vec<PathBuf> {
        let times = [Some(AT_ONCE), due_at].into_iter().flatten();
        times.map(|time| self.entry(journal, time)).collect()
    }

    /// The entries whose time has come, each with its conversation's id.
    pub(super) fn until(&self, now: SystemTime) -> io::Result<Vec<(String, PathBuf)>> {
        let now = unix_micros(now) / 1000;
        let this_hour = now / MILLIS_IN_AN_HOUR;
        let mut found = Vec::new();
        for folder in paths_in(&self.0)? {
            let Some(hour) = number(folder.file_name()).filter(|&hour| hour <= this_hour) else {
                continue;
            };
            let entries = paths_in(&folder)?;
            if entries.is_empty() && (1..this_hour).contains(&hour) {
                // This fails if an entry has just come.
                let _ = fs::remove_dir(&folder);
            }
            let passed = now - hour * MILLIS_IN_AN_HOUR;
            for entry in entries {
                if number(entry.extension()).is_some_and(|millis| millis <= passed)
                    && let Some(id) = name::id_of_path(&entry.with_extension("jsonl"))
                {
                    found.push((id, entry));
                }
            }
        }
        Ok(found)
    }
}

/// A folder that is missing has none.
pub(super) fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = unless_missing(fs::read_dir(folder))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.path())).collect()
}

fn number(text: Option<&std::ffi::OsStr>) -> Option<u64> {
    text?.to_str()?.parse().ok()
}

fn unless_there(created: io::Result<()>) -> io::Result<()> {
    match created {
        Err(error) if error.kind() == AlreadyExists => Ok(()),
        created => created,
    }
}
