//! Whether the user has let a project run its own code.
//!
//! The record is outside the project. While any run is under way it holds a fingerprint of the
//! project's sensitive files. Whoever reads the record next compares that, be it the run as it ends
//! or a later process after a crash, and withdraws the trust if it differs.

use std::{
    collections::BTreeSet,
    fs::File,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::files::{self, cannot};
use crate::error::Error;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Standing {
    #[default]
    Unknown,
    Trusted,
    Withdrawn,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// For a person who looks through the records.
    project: String,
    standing: Standing,
    /// The sensitive paths of every run since trust was granted, whichever config it had.
    watched: BTreeSet<PathBuf>,
    before_runs: Option<String>,
}

pub(super) struct Trust {
    project: String,
    /// `None` if the user has no home, so that nothing can be trusted.
    folder: Option<PathBuf>,
}

/// A run that is under way: a share in a lock, which the system releases if the process dies.
pub(super) struct Watch {
    trust: Trust,
    running: File,
}

impl Trust {
    pub(super) fn of(project: &Path) -> Self {
        let name = files::digest([project.as_os_str().as_encoded_bytes()]);
        let folder = files::data_folder().map(|data| data.join("trust").join(&name[..32]));
        Self {
            project: project.display().to_string(),
            folder,
        }
    }

    pub(super) fn standing(&self) -> Result<Standing, Error> {
        match self.file("record.json").is_ok_and(|record| record.exists()) {
            true => self.update(|record, _| Ok(record.standing)),
            false => Ok(Standing::Unknown),
        }
    }

    pub(super) fn grant(&self, sensitive: Vec<PathBuf>) -> Result<(), Error> {
        self.update(|record, is_running| {
            record.standing = Standing::Trusted;
            record.watched.retain(|_| is_running);
            record.watched.extend(sensitive);
            record.before_runs = is_running.then(|| files::fingerprint(&record.watched));
            Ok(())
        })
    }

    pub(super) fn revoke(&self) -> Result<(), Error> {
        self.update(|record, _| {
            *record = Record::default();
            Ok(())
        })
    }

    /// Notes that a run begins. `None` if there is no trust to lose.
    pub(super) fn watch(self, sensitive: Vec<PathBuf>) -> Result<Option<Watch>, Error> {
        if self.standing()? != Standing::Trusted {
            return Ok(None);
        }
        let path = self.file("running.lock")?;
        let running = files::open_to_append(&path)?;
        self.update(|record, _| {
            record.watched.extend(sensitive);
            record.before_runs = Some(files::fingerprint(&record.watched));
            running.lock_shared().map_err(cannot("lock", &path))
        })?;
        Ok(Some(Watch {
            trust: self,
            running,
        }))
    }

    /// Brings the record up to date, and lets `change` have it, with whether a run is under way.
    fn update<T>(
        &self,
        change: impl FnOnce(&mut Record, bool) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (path, _alone) = (
            self.file("record.json")?,
            files::lock(&self.file("record.lock")?)?,
        );
        let mut record: Record = files::read_json(&path).unwrap_or_default();
        let is_running = files::open_to_append(&self.file("running.lock")?)?
            .try_lock()
            .is_err();
        if let Some(before) = record.before_runs.take() {
            match before == files::fingerprint(&record.watched) {
                true => record.before_runs = is_running.then_some(before),
                false => record.standing = Standing::Withdrawn,
            }
        }
        let result = change(&mut record, is_running)?;
        record.project.clone_from(&self.project);
        files::write_json(&path, &record)?;
        Ok(result)
    }

    fn file(&self, name: &str) -> Result<PathBuf, Error> {
        let homeless =
            || Error::setup("there is no folder to record trust in: set FELLOW_DATA_DIR");
        Ok(self.folder.as_ref().ok_or_else(homeless)?.join(name))
    }
}

impl Watch {
    /// Notes that the run has ended, and gives the standing that it leaves.
    pub(super) fn end(self) -> Result<Standing, Error> {
        // Closing would not do while a child process, about to start, has a copy of the file.
        self.running
            .unlock()
            .map_err(cannot("unlock", &self.trust.file("running.lock")?))?;
        self.trust.standing()
    }
}
