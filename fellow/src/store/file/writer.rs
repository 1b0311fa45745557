//! The locked, open file of one conversation. Everything here blocks.

use std::{
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::Arc,
    time::SystemTime,
};

use super::{
    failure::failure,
    folder::Folder,
    inbox::Inbox,
    label_file::{LabelFile, Stamp},
    lines::{self, Bookmark, End},
    locks::lock_for_writing,
    os,
    schedule::AT_ONCE,
};
use crate::{
    error::Error,
    journal::Label,
    store::{Fence, differ_in_more_than_time},
};

/// Appending and syncing open no file, so they work in a process that has run out of descriptors.
pub(super) struct Writer {
    folder: Arc<Folder>,
    pub(super) path: PathBuf,
    file: File,
    end: End,
    /// Whether a torn line may follow `end`. It is cut off only by a write, so that a file that
    /// turns out to be unreadable stays untouched.
    may_be_torn: bool,
    unsynced: bool,
    /// The label of this lease's last append, if that had one and succeeded.
    label: Option<Label>,
    /// Whether records were appended since the label was saved.
    label_is_behind: bool,
    /// When the conversation was due before this lease, if a schedule is kept.
    was_due_at: Option<SystemTime>,
    pub(super) had_inbox: bool,
}

impl Writer {
    pub(super) fn open(folder: Arc<Folder>, path: PathBuf) -> Result<Self, Error> {
        let fail = |error| failure("open", &path, error);
        folder.create().map_err(fail)?;
        let file = lock_for_writing(&path)?;
        let end = lines::scan(&file, folder.bookmark(&path), |_, _| {}).map_err(fail)?;
        let mut writer = Self {
            folder: folder.clone(),
            path: path.clone(),
            file,
            end,
            may_be_torn: true,
            unsynced: false,
            label: None,
            label_is_behind: false,
            was_due_at: None,
            had_inbox: false,
        };
        writer.had_inbox = Inbox::of(&folder, &path).exists().map_err(fail)?;
        if folder.schedule.is_kept().map_err(fail)? {
            folder.schedule.add(&path, AT_ONCE).map_err(fail)?;
            writer.was_due_at = LabelFile::saved_due_at(&path);
        }
        // A new file's name is made durable before it has any record.
        if writer.end.count == 0 {
            os::sync_folder(&folder.path).map_err(fail)?;
        }
        Ok(writer)
    }

    pub(super) fn append(&mut self, position: u64, records: &[String]) -> io::Result<()> {
        self.label = None;
        self.write(position, records, Fence::None)?;
        LabelFile::remove(&self.path)
    }

    /// False if the fence has refused the records.
    fn write(&mut self, position: u64, records: &[String], fence: Fence) -> io::Result<bool> {
        if position != self.end.count {
            let count = self.end.count;
            let problem = format!("it has {count} records, not {position}");
            return Err(io::Error::other(problem));
        }
        let is_no_line = |record: &String| record.contains('\n') || record.trim().is_empty();
        if records.iter().any(is_no_line) {
            return Err(io::Error::other("a record must be one line of JSON"));
        }
        let Some(last) = records.last() else {
            return Ok(!self.is_refused_by(fence)?);
        };
        let mut text = String::new();
        if self.end.lacks_newline {
            text.push('\n');
        }
        for record in records {
            text.push_str(record);
            text.push('\n');
        }

        if std::mem::replace(&mut self.may_be_torn, true) {
            self.file.set_len(self.end.offset)?;
        }
        self.file.seek(SeekFrom::Start(self.end.offset))?;
        // The line is begun before the look at the inbox. Whoever posts a cancellation after that look
        // sees so, and waits for the line's end. That takes no lock, and so no descriptor.
        let begun = match fence {
            Fence::Cancellation => usize::from(self.end.lacks_newline) + 1,
            Fence::None => 0,
        };
        let (beginning, rest) = text.as_bytes().split_at(begun);
        self.file.write_all(beginning)?;
        if self.is_refused_by(fence)? {
            self.file.set_len(self.end.offset)?;
            return Ok(false);
        }
        self.file.write_all(rest)?;
        self.may_be_torn = false;
        self.unsynced = true;

        let count = position + records.len() as u64;
        let offset = self.end.offset + text.len() as u64;
        let last_offset = offset - last.len() as u64 - 1;
        self.end = End {
            count,
            offset,
            lacks_newline: false,
            last: Some(Bookmark::new(count - 1, last_offset, last.as_bytes())),
        };
        Ok(true)
    }

    fn is_refused_by(&self, fence: Fence) -> io::Result<bool> {
        if fence == Fence::None {
            return Ok(false);
        }
        let inbox = Inbox::of(&self.folder, &self.path);
        inbox.has_cancellation().map_err(io::Error::other)
    }

    pub(super) fn append_labelled(
        &mut self,
        position: u64,
        records: &[String],
        label: Label,
        fence: Fence,
    ) -> io::Result<bool> {
        let before = self.label.take();
        if !self.write(position, records, fence)? {
            self.label = before;
            self.label_is_behind = true;
            return Ok(false);
        }
        let is_new = before.is_none_or(|before| differ_in_more_than_time(&before, &label));
        self.label = Some(label);
        self.label_is_behind = true;
        if is_new {
            self.save_label();
        }
        Ok(true)
    }

    pub(super) fn remove_from_inbox(&mut self, ids: &[String]) -> io::Result<()> {
        // A power cut must not undo the entries that took the items, and leave the items removed. An
        // earlier lease may have written those.
        self.unsynced = true;
        self.sync()?;
        Inbox::of(&self.folder, &self.path).remove(ids)
    }

    /// Puts the entry for the conversation's own time in place of the one that this lease made. If
    /// that time is not known, the entry stays, and a worker finds out.
    fn reschedule(&self, is_empty: bool) -> io::Result<()> {
        let schedule = &self.folder.schedule;
        let due_at = match &self.label {
            _ if is_empty => None,
            Some(label) => label.due_at(),
            None => return Ok(()),
        };
        if !schedule.is_kept()? {
            return Ok(());
        }
        let old = schedule.entries(&self.path, self.was_due_at);
        schedule.replace(&self.path, &old, due_at)
    }

    fn save_label(&mut self) {
        if self.end.count > 0
            && let Some(label) = self.label.clone()
            && let Ok(metadata) = self.file.metadata()
        {
            let journal = Stamp::of(&metadata);
            LabelFile::new(journal, label).write(&self.path);
            self.label_is_behind = false;
        }
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        if self.unsynced {
            self.file.sync_data()?;
            self.unsynced = false;
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.folder.set_bookmark(&self.path, self.end.last);
        if self.label_is_behind {
            self.save_label();
        }
        let is_empty =
            self.end.count == 0 && self.file.metadata().is_ok_and(|file| file.len() == 0);
        if let Err(error) = self.reschedule(is_empty) {
            tracing::debug!(%error, "a conversation is left for a worker to look at");
        }
        // The file was made only to be locked.
        if is_empty {
            let _ = fs::remove_file(&self.path);
        }
        os::unlock(&self.file);
    }
}
