//! Whether the user has let a project speak for them: run its own code, loosen a guard, or choose
//! where a key goes.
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

use super::root;
use crate::{
    Error,
    cli::system::{
        files::{self, cannot},
        keyboard, terminal,
    },
};

const CHANGED: &str = "custom code or a config changed during a run, or after one that crashed";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::cli) enum Standing {
    #[default]
    Unknown,
    Trusted,
    Withdrawn,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// For a person who looks through the records.
    project: String,
    standing: Standing,
    /// The sensitive paths of every run since trust was granted, whichever config it had.
    watched: BTreeSet<PathBuf>,
    before_runs: Option<String>,
    /// Digests of the addresses that the user has put into the secrets file.
    added_addresses: BTreeSet<String>,
}

pub(in crate::cli) struct Trust {
    project: String,
    /// `None` if the user has no home, so that nothing can be trusted.
    folder: Option<PathBuf>,
}

/// A run that is under way: a share in a lock, which the system releases if the process dies.
pub(in crate::cli) struct Watch {
    trust: Trust,
    running: File,
}

impl Trust {
    pub(in crate::cli) fn of(project: &Path) -> Self {
        let folder = files::data_of_project("trust", project);
        Self {
            project: project.display().to_string(),
            folder,
        }
    }

    pub(in crate::cli) fn standing(&self) -> Result<Standing, Error> {
        if !self.file("record.json").is_ok_and(|record| record.exists()) {
            return Ok(Standing::Unknown);
        }
        self.update(|record, _| Ok(record.standing))
    }

    /// Goes on if the project is trusted, or if the user now trusts it to do this.
    pub(super) fn require(&self, act: &str, sensitive: Vec<PathBuf>) -> Result<(), Error> {
        if self.standing()? == Standing::Trusted {
            return Ok(());
        }
        let question = format!(
            "{} wants to {act}.{}\nA trusted project can run any code as you. Trust it? [y/N]",
            self.project,
            self.history()
        );
        if keyboard::is_interactive() && keyboard::is_yes(&keyboard::ask_blocking(&question)) {
            return self.grant(sensitive);
        }
        Err(self.refusal(act))
    }

    pub(in crate::cli) fn refusal(&self, act: &str) -> Error {
        let folder = Path::new(&self.project);
        let here = if root::nearest_project(folder) == folder {
            ""
        } else {
            " ."
        };
        Error::setup(format!(
            "{} is not trusted, so it may not {act}.{} Review the project, then run `fellow trust{here}`.",
            self.project,
            self.history()
        ))
    }

    fn history(&self) -> String {
        match self.standing() {
            Ok(Standing::Withdrawn) => format!(" Trust was withdrawn, because {CHANGED}."),
            _ => String::new(),
        }
    }

    pub(super) fn note_added_by_user(&self, name: &str, address: &str) -> Result<(), Error> {
        self.update(|record, _| {
            record
                .added_addresses
                .insert(files::digest([name, address]));
            Ok(())
        })
    }

    pub(super) fn was_added_by_user(&self, name: &str, address: &str) -> bool {
        let record = self
            .file("record.json")
            .ok()
            .and_then(|path| files::read_json(&path));
        record.is_some_and(|record: Record| {
            record
                .added_addresses
                .contains(&files::digest([name, address]))
        })
    }

    pub(in crate::cli) fn grant(&self, sensitive: Vec<PathBuf>) -> Result<(), Error> {
        self.update(|record, is_running| {
            record.standing = Standing::Trusted;
            record.watched.retain(|_| is_running);
            record.watched.extend(sensitive);
            record.before_runs = if is_running {
                Some(files::fingerprint(&record.watched))
            } else {
                None
            };
            Ok(())
        })
    }

    pub(in crate::cli) fn revoke(&self) -> Result<(), Error> {
        self.update(|record, _| {
            *record = Record {
                added_addresses: std::mem::take(&mut record.added_addresses),
                ..Record::default()
            };
            Ok(())
        })
    }

    /// Notes that a run begins. `None` if there is no trust to lose.
    pub(in crate::cli) fn watch(self, sensitive: Vec<PathBuf>) -> Result<Option<Watch>, Error> {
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
        let path = self.file("record.json")?;
        let _alone = files::lock(&self.file("record.lock")?)?;
        let mut record: Record = files::read_json(&path).unwrap_or_default();
        let is_running = files::open_to_append(&self.file("running.lock")?)?
            .try_lock()
            .is_err();
        if let Some(before) = record.before_runs.take() {
            if before != files::fingerprint(&record.watched) {
                record.standing = Standing::Withdrawn;
            } else if is_running {
                record.before_runs = Some(before);
            }
        }
        let result = change(&mut record, is_running)?;
        record.project.clone_from(&self.project);
        if files::read_json(&path).as_ref() != Some(&record) {
            files::write_json(&path, &record)?;
        }
        Ok(result)
    }

    fn file(&self, name: &str) -> Result<PathBuf, Error> {
        let homeless =
            || Error::setup("there is no folder to record trust in: set FELLOW_DATA_DIR");
        Ok(self.folder.as_ref().ok_or_else(homeless)?.join(name))
    }
}

impl Watch {
    /// Notes that the run has ended, and tells the user if it has cost the trust.
    pub(in crate::cli) fn end(self) -> Result<(), Error> {
        // Closing would not do while a child process, about to start, has a copy of the file.
        self.running
            .unlock()
            .map_err(cannot("unlock", &self.trust.file("running.lock")?))?;
        if self.trust.standing()? == Standing::Withdrawn {
            terminal::note(&format!(
                "Trust is withdrawn: {CHANGED}. Review it, then run `fellow trust`."
            ));
        }
        Ok(())
    }
}
