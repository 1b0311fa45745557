//! The inbox of one conversation: a JSON Lines file in the folder `.inbox`, which is there only while
//! it has items. Everything here blocks.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    failure::{failure, unless_missing},
    folder::Folder,
    lines,
    locks::{Look, RETRY_PAUSE},
    os,
};
use crate::{
    error::{Error, ErrorKind},
    store::InboxItem,
};

pub(super) const FOLDER: &str = ".inbox";

/// What is waited for here is one write, so only a process that is frozen in it uses this up.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Inbox<'a> {
    folder: &'a Folder,
    journal: &'a Path,
    path: PathBuf,
}

/// The inbox's file, which nobody else changes until this is dropped.
struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        os::unlock(&self.0);
    }
}

impl<'a> Inbox<'a> {
    pub(super) fn of(folder: &'a Folder, journal: &'a Path) -> Self {
        let name = journal.file_name().unwrap_or_default();
        Self {
            folder,
            journal,
            path: folder.path.join(FOLDER).join(name),
        }
    }

    pub(super) fn post(&self, item: &InboxItem) -> Result<(), Error> {
        let fail = |error| failure("post to", &self.path, error);
        self.append(item).map_err(fail)?;
        if item.is_cancellation() {
            self.wait_for_the_append_under_way().map_err(fail)?;
        }
        Ok(())
    }

    fn append(&self, item: &InboxItem) -> io::Result<()> {
        let inboxes = self.folder.path.join(FOLDER);
        self.folder.create()?;
        fs::create_dir_all(&inboxes)?;
        let locked = self.lock()?;
        let mut file = locked.0.try_clone()?;
        let end = lines::scan(&file, self.folder.bookmark(&self.path), |_, _| {})?;
        self.folder.set_bookmark(&self.path, end.last);
        let start = if end.lacks_newline { "\n" } else { "" };
        let line = format!("{start}{}\n", serde_json::to_string(item)?);
        file.set_len(end.offset)?;
        file.seek(SeekFrom::Start(end.offset))?;
        file.write_all(line.as_bytes())?;
        // Others need not wait for the disk. If they replace the file, they sync this item with it.
        drop(locked);
        file.sync_data()?;
        os::sync_folder(&inboxes)?;
        os::sync_folder(&self.folder.path)
    }

    /// A writer begins its line before it looks for a cancellation. So if it has missed this one, its
    /// journal ends in the middle of a line until that append has landed.
    fn wait_for_the_append_under_way(&self) -> io::Result<()> {
        patiently(|| {
            let is_under_way = ends_within_a_line(self.journal)?
                && Look::at(self.journal)?.is_some_and(|look| look.is_leased());
            Ok(Some(()).filter(|()| !is_under_way))
        })
    }

    pub(super) fn read(&self) -> Result<Vec<InboxItem>, Error> {
        let lines = self.lines();
        let lines = lines.map_err(|error| failure("read", &self.path, error))?;
        let decode = |(line, number): (Vec<u8>, u64)| {
            serde_json::from_slice(&line).map_err(|error| {
                let message = format!("line {number} of {} is damaged", self.path.display());
                Error::new(ErrorKind::Unreadable, message).with_source(error)
            })
        };
        lines.into_iter().zip(1..).map(decode).collect()
    }

    pub(super) fn is_filled(&self) -> Result<bool, Error> {
        let look = || match self.open()? {
            Some(file) => lines::scan(&file, self.folder.bookmark(&self.path), |_, _| {})
                .map(|end| end.count > 0),
            None => Ok(false),
        };
        look().map_err(|error| failure("read", &self.path, error))
    }

    pub(super) fn has_cancellation(&self) -> Result<bool, Error> {
        Ok(self.read()?.iter().any(InboxItem::is_cancellation))
    }

    /// Removes the items that have these ids. A line that is damaged stays.
    pub(super) fn remove(&self, ids: &[String]) -> io::Result<()> {
        if !self.exists()? {
            return Ok(());
        }
        let _locked = self.lock()?;
        let mut left = self.lines()?;
        left.retain(|line| {
            let item = serde_json::from_slice::<InboxItem>(line);
            !item.is_ok_and(|item| ids.iter().any(|id| id == item.id()))
        });
        unless_missing(fs::remove_file(self.draft()))?;
        if left.is_empty() {
            return fs::remove_file(&self.path);
        }
        let mut text = left.join(&b'\n');
        text.push(b'\n');
        let mut draft = os::create_private(&self.draft())?;
        draft.write_all(&text)?;
        draft.sync_data()?;
        drop(draft);
        fs::rename(self.draft(), &self.path)
    }

    pub(super) fn delete(&self) -> io::Result<()> {
        if !self.exists()? {
            return Ok(());
        }
        let _locked = self.lock()?;
        unless_missing(fs::remove_file(self.draft()))?;
        fs::remove_file(&self.path)?;
        os::sync_folder(&self.folder.path.join(FOLDER))
    }

    pub(super) fn exists(&self) -> io::Result<bool> {
        self.path.try_exists()
    }

    /// Where the items that stay are written, before they take the file's place.
    fn draft(&self) -> PathBuf {
        self.path.with_extension("draft")
    }

    fn lock(&self) -> io::Result<Locked> {
        patiently(|| os::open_locked(&self.path)).map(Locked)
    }

    /// An empty inbox takes no descriptor, so a process that has run out of them can still append.
    fn open(&self) -> io::Result<Option<File>> {
        if !self.exists()? {
            return Ok(None);
        }
        unless_missing(File::open(&self.path))
    }

    fn lines(&self) -> io::Result<Vec<Vec<u8>>> {
        let mut all = Vec::new();
        if let Some(file) = self.open()? {
            lines::scan(&file, None, |_, line| all.push(line.to_vec()))?;
        }
        Ok(all)
    }
}

fn ends_within_a_line(journal: &Path) -> io::Result<bool> {
    let Some(mut file) = unless_missing(File::open(journal))? else {
        return Ok(false);
    };
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(1)))?;
    let mut last = [0];
    Ok(file.read(&mut last)? == 1 && last != *b"\n")
}

fn patiently<T>(mut attempt: impl FnMut() -> io::Result<Option<T>>) -> io::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(done) = attempt()? {
            return Ok(done);
        }
        std::thread::sleep(RETRY_PAUSE);
    }
    let problem = "another process has stalled in the middle of a write";
    Err(io::Error::new(io::ErrorKind::TimedOut, problem))
}
