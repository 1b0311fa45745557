//! A project's stored runs. They are in the user's data folder, where neither git nor the project
//! can reach them.

use std::{
    cmp::Reverse,
    fmt,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    flags::Flags,
    system::files::{self, cannot},
};
use crate::{Conversation, Error, ErrorKind, FileStore, Store, message::is_legal_name};

/// Where the first release kept them, from the project.
pub(super) const PROJECT_JOURNALS: &str = ".fellow/journals";
const RECORD_ENDING: &str = ".task.json";
/// `fellow runs` holds a run's lock for a moment, to see whether it is free.
const LOCK_ATTEMPTS: usize = 10;
const LOCK_RETRY: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(super) struct RunId {
    shown: String,
    /// The form in paths, where a UUID has no dashes.
    plain: String,
}

/// What a run needs beside its conversation.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// The latest one.
    pub(super) task: String,
    /// The digest of what was piped in beside it.
    pub(super) piped: Option<String>,
    /// What the instructions say of the folder, the date and so on. It never changes within a run.
    pub(super) first_surroundings: Option<String>,
    /// What the model has been told of those since, if they have changed.
    pub(super) latest_surroundings: Option<String>,
    /// Whether the task was only ever in the instructions, as in the first release.
    pub(super) is_task_unsaid: bool,
    /// The one that `--config` named.
    pub(super) config_file: Option<PathBuf>,
    pub(super) flags: Flags,
    /// How it last stopped. `None` while it runs, and after a crash.
    pub(super) stop: Option<String>,
    pub(super) saved: Option<SystemTime>,
}

pub(super) struct StoredRuns {
    /// `None` if the user has no home.
    folder: Option<PathBuf>,
    in_project: PathBuf,
}

/// The sole right to change a run, which the system takes back if the process dies.
pub(super) struct Claim(File);

impl RunId {
    pub(super) fn new() -> Self {
        Self::of(Uuid::new_v4())
    }

    pub(super) fn parse(id: &str) -> Result<Self, Error> {
        match Uuid::try_parse(id) {
            Ok(uuid) => Ok(Self::of(uuid)),
            Err(_) if is_legal_name(id) => Ok(Self {
                shown: id.to_owned(),
                plain: id.to_owned(),
            }),
            Err(_) => Err(Error::setup(
                "a task's id is a UUID, or 1 to 64 ASCII letters, digits, `_` or `-`",
            )),
        }
    }

    fn of(uuid: Uuid) -> Self {
        Self {
            shown: uuid.to_string(),
            plain: uuid.simple().to_string(),
        }
    }

    pub(super) fn fill(&self, template: &str) -> PathBuf {
        template.replace("{{task_id}}", &self.plain).into()
    }

    fn record_in(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}{RECORD_ENDING}", self.plain))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.shown)
    }
}

impl StoredRuns {
    pub(super) fn of(project: &Path) -> Self {
        Self {
            folder: files::data_of_project("runs", project),
            in_project: project.join(PROJECT_JOURNALS),
        }
    }

    pub(super) fn record(&self, id: &RunId) -> Option<Record> {
        files::read_json(&id.record_in(self.folder.as_ref()?))
    }

    /// The latest first.
    pub(super) fn all(&self) -> Vec<(RunId, Record)> {
        let ids = self.folder.iter().flat_map(|folder| ids_in(folder));
        let mut runs: Vec<_> = ids
            .filter_map(|id| Some((id.clone(), self.record(&id)?)))
            .collect();
        runs.sort_by_key(|(_, record)| Reverse(record.saved));
        runs
    }

    pub(super) fn save(&self, id: &RunId, record: &mut Record) -> Result<(), Error> {
        record.saved = Some(SystemTime::now());
        files::write_json(&id.record_in(self.folder()?), record)
    }

    pub(super) async fn conversation(&self, id: &RunId) -> Result<Conversation, Error> {
        Conversation::open(FileStore::new(self.folder()?), &id.plain).await
    }

    /// It may also be one in the project's own folder, which is left there.
    pub(super) async fn conversation_for_reading(&self, id: &RunId) -> Result<Conversation, Error> {
        let mut folder = self.folder()?;
        if self.record(id).is_none() {
            folder = &self.in_project;
        }
        Conversation::open(FileStore::for_reading(folder), &id.plain).await
    }

    pub(super) fn claim(&self, id: &RunId) -> Result<Claim, Error> {
        let path = self.lock_file(id)?;
        files::make_private_folder(self.folder()?)?;
        let file = files::open_to_append(&path)?;
        for _ in 0..LOCK_ATTEMPTS {
            match file.try_lock() {
                Ok(()) => return Ok(Claim(file)),
                Err(TryLockError::WouldBlock) => thread::sleep(LOCK_RETRY),
                Err(TryLockError::Error(error)) => return Err(cannot("lock", &path)(error)),
            }
        }
        let message = format!("the run {id} is busy: another process is carrying it out");
        Err(Error::new(ErrorKind::Busy, message))
    }

    pub(super) fn is_running(&self, id: &RunId) -> bool {
        let file = self
            .lock_file(id)
            .ok()
            .and_then(|path| File::open(path).ok());
        file.is_some_and(|file| file.try_lock_shared().is_err())
    }

    pub(super) fn history_file(&self) -> Result<PathBuf, Error> {
        Ok(self.folder()?.join("chat-history"))
    }

    /// The runs in the project's own folder that have not been taken over.
    pub(super) fn only_in_project(&self) -> Vec<RunId> {
        ids_in(&self.in_project)
            .filter(|id| self.record(id).is_none())
            .collect()
    }

    /// The record of a run in the project's own folder. Anybody may have written it.
    pub(super) fn record_in_project(&self, id: &RunId) -> Option<Record> {
        #[derive(Default, Deserialize)]
        struct FirstFormat {
            task: String,
            config_file: Option<PathBuf>,
        }
        let record = id.record_in(&self.in_project);
        let journal = self.in_project.join(format!("{}.jsonl", id.plain));
        if !record.is_file() && !journal.is_file() {
            return None;
        }
        let FirstFormat { task, config_file } = files::read_json(&record).unwrap_or_default();
        Some(Record {
            is_task_unsaid: !task.is_empty(),
            task,
            config_file,
            ..Record::default()
        })
    }

    /// Copies a run's journal from the project's own folder, record by record, and leaves it there.
    pub(super) async fn take_over(&self, id: &RunId) -> Result<(), Error> {
        let records = FileStore::new(&self.in_project).read(&id.plain, 0).await?;
        let store = FileStore::new(self.folder()?);
        let lease = store.acquire(&id.plain).await?;
        let copied = store.read(&id.plain, 0).await?.len();
        if copied < records.len() {
            lease
                .append(copied as u64, records[copied..].to_vec())
                .await?;
            lease.sync().await?;
        }
        lease.release().await;
        Ok(())
    }

    fn lock_file(&self, id: &RunId) -> Result<PathBuf, Error> {
        Ok(self.folder()?.join(format!("{}.running", id.plain)))
    }

    fn folder(&self) -> Result<&Path, Error> {
        let homeless = || Error::setup("there is no folder to keep runs in: set FELLOW_DATA_DIR");
        self.folder.as_deref().ok_or_else(homeless)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Closing would not do while a child process, about to start, has a copy of the file.
        let _ = self.0.unlock();
    }
}

fn ids_in(folder: &Path) -> impl Iterator<Item = RunId> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let name = entry.file_name();
        RunId::parse(name.to_str()?.strip_suffix(RECORD_ENDING)?).ok()
    })
}
