//! The folder of journals, with all that needs no lease. Everything here blocks.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use super::{
    failure::{failure, unless_missing},
    inbox::Inbox,
    label_file::{LabelFile, Stamp},
    lines::{self, Bookmark},
    locks::{Look, lock_for_writing},
    name, os,
    schedule::Schedule,
};
use crate::{
    error::{Error, ErrorKind},
    journal::Label,
    store::{ConversationInfo, label_from},
    sync::lock,
};

const MAX_BOOKMARKS: usize = 4096;

pub(super) struct Folder {
    pub(super) path: PathBuf,
    pub(super) schedule: Schedule,
    /// Whether a label that had to be worked out is saved for the next time.
    saves_labels: bool,
    bookmarks: Mutex<HashMap<PathBuf, Bookmark>>,
}

impl Folder {
    pub(super) fn new(path: PathBuf, saves_labels: bool) -> Self {
        Self {
            schedule: Schedule::in_folder(&path),
            path,
            saves_labels,
            bookmarks: Mutex::default(),
        }
    }

    pub(super) fn create(&self) -> io::Result<()> {
        if !self.path.is_dir() {
            fs::create_dir_all(&self.path)?;
            os::sync_folder(&self.path.join(".."))?;
        }
        Ok(())
    }

    pub(super) fn journal(&self, id: &str) -> Result<PathBuf, Error> {
        Ok(self.path.join(name::file_name(id)?))
    }

    pub(super) fn bookmark(&self, path: &Path) -> Option<Bookmark> {
        lock(&self.bookmarks).get(path).copied()
    }

    pub(super) fn set_bookmark(&self, path: &Path, bookmark: Option<Bookmark>) {
        let mut bookmarks = lock(&self.bookmarks);
        if bookmarks.len() >= MAX_BOOKMARKS {
            bookmarks.clear();
        }
        if let Some(bookmark) = bookmark {
            bookmarks.insert(path.to_owned(), bookmark);
        }
    }

    pub(super) fn read(&self, path: &Path, from: u64) -> Result<Vec<String>, Error> {
        let fail = |error| failure("read", path, error);
        let Some(file) = unless_missing(File::open(path)).map_err(fail)? else {
            return Ok(vec![]);
        };
        let bookmark = self.bookmark(path);
        let bookmark = bookmark.filter(|bookmark| bookmark.position <= from);
        let mut records = Vec::new();
        let keep = |position, record: &[u8]| {
            if position >= from {
                records.push(record.to_vec());
            }
        };
        let end = lines::scan(&file, bookmark, keep).map_err(fail)?;
        self.set_bookmark(path, end.last);

        let decode = |(record, position): (Vec<u8>, u64)| {
            String::from_utf8(record).map_err(|_| {
                let line = position + 1;
                let path = path.display();
                let message = format!("line {line} of {path} is damaged: it is not UTF-8");
                Error::new(ErrorKind::Unreadable, message)
            })
        };
        records.into_iter().zip(from..).map(decode).collect()
    }

    pub(super) fn list(&self) -> Result<Vec<String>, Error> {
        let mut ids = self
            .ids()
            .map_err(|error| failure("list", &self.path, error))?;
        ids.sort();
        Ok(ids)
    }

    fn ids(&self) -> io::Result<Vec<String>> {
        let Some(entries) = unless_missing(fs::read_dir(&self.path))? else {
            return Ok(Vec::new());
        };
        let mut ids = Vec::new();
        for entry in entries {
            let entry = entry?;
            let Some(id) = name::id_of_path(&entry.path()) else {
                continue;
            };
            let metadata = unless_missing(fs::metadata(entry.path()))?;
            if metadata.is_some_and(|file| file.is_file() && file.len() > 0) {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    /// What a list shows of a conversation, unless it has just been deleted.
    pub(super) fn examine(&self, id: &str) -> Result<Option<ConversationInfo>, Error> {
        let has_inbox = Inbox::of(self, &self.journal(id)?).is_filled()?;
        let info = self.standing(id)?.and_then(|it| it.describe(id));
        Ok(info.map(|info| info.with_inbox(has_inbox)))
    }

    /// How a journal stands, if there is one. It is read only if it has no label that holds, and the
    /// label is then saved for the next time.
    pub(super) fn standing(&self, id: &str) -> Result<Option<Standing>, Error> {
        let path = self.journal(id)?;
        let mut derived: Option<LabelFile> = None;
        loop {
            let look = Look::at(&path).map_err(|error| failure("read", &path, error))?;
            let Some(look) = look else {
                return Ok(None);
            };
            if look.metadata.len() == 0 {
                return Ok(Some(Standing { look, label: None }));
            }
            let journal = Stamp::of(&look.metadata);
            // While it appends, a writer saves the label only when that changes.
            let holds = |file: &LabelFile| {
                file.journal == journal || (look.is_leased() && file.journal.bytes <= journal.bytes)
            };
            if let Some(saved) = LabelFile::read(&path).filter(holds) {
                let label = Some(saved.label);
                return Ok(Some(Standing { look, label }));
            }
            if let Some(derived) = derived.filter(holds) {
                if self.saves_labels && !look.is_leased() {
                    derived.write(&path);
                }
                let label = Some(derived.label);
                return Ok(Some(Standing { look, label }));
            }
            // Reading may take long, and must keep no writer waiting.
            drop(look);
            let label = label_from(id, self.read(&path, 0))?;
            derived = Some(LabelFile::new(journal, label));
        }
    }

    pub(super) fn delete(&self, path: &Path) -> Result<(), Error> {
        let fail = |error| failure("delete", path, error);
        let inbox = Inbox::of(self, path);
        if !path.try_exists().map_err(fail)? && !inbox.exists().map_err(fail)? {
            return LabelFile::remove(path).map_err(fail);
        }
        let _locked = lock_for_writing(path)?;
        lock(&self.bookmarks).remove(path);
        inbox.delete().map_err(fail)?;
        let entries = self.schedule.entries(path, LabelFile::saved_due_at(path));
        self.schedule.replace(path, &entries, None).map_err(fail)?;
        LabelFile::remove(path).map_err(fail)?;
        fs::remove_file(path).map_err(fail)?;
        os::sync_folder(&self.path).map_err(fail)
    }
}

/// A journal's lock and its label. If it is not leased, no lease begins until this is dropped.
pub(super) struct Standing {
    pub(super) look: Look,
    /// `None` if the journal is empty.
    pub(super) label: Option<Label>,
}

impl Standing {
    pub(super) fn describe(self, id: &str) -> Option<ConversationInfo> {
        let Self { look, label } = self;
        let label = label?;
        let updated_at = label.updated_at().or(look.metadata.modified().ok());
        let info = ConversationInfo::new(id, label).with_leased(look.is_leased());
        Some(match updated_at {
            Some(time) => info.with_updated_at(time),
            None => info,
        })
    }
}
