//! The locked, open file of one conversation.

use std::{
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use super::{
    failure::{blocking, failure},
    folder::Folder,
    label_file::{LabelFile, Stamp},
    lines::{self, Bookmark, End},
    locks::lock_for_writing,
    os,
};
use crate::{
    error::{Error, ErrorKind},
    journal::Label,
    store::{Lease, differ_in_more_than_time},
    sync::lock,
};

/// Shared with the blocking pool, where a write goes on even if its run is dropped.
pub(super) struct FileLease(Arc<Mutex<Option<Writer>>>);

/// Appending and syncing open no file, so they work in a process that has run out of descriptors.
struct Writer {
    folder: Arc<Folder>,
    path: PathBuf,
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
}

impl FileLease {
    pub(super) fn acquire(folder: Arc<Folder>, path: PathBuf) -> Result<Self, Error> {
        let fail = |error| failure("open", &path, error);
        if !folder.path.is_dir() {
            fs::create_dir_all(&folder.path).map_err(fail)?;
            os::sync_folder(&folder.path.join("..")).map_err(fail)?;
        }
        let file = lock_for_writing(&path)?;
        let end = lines::scan(&file, folder.bookmark(&path), |_, _| {}).map_err(fail)?;
        let writer = Writer {
            folder,
            path: path.clone(),
            file,
            end,
            may_be_torn: true,
            unsynced: false,
            label: None,
            label_is_behind: false,
        };
        // A new file's name is made durable before it has any record.
        if writer.end.count == 0 {
            os::sync_folder(&writer.folder.path).map_err(fail)?;
        }
        Ok(Self(Arc::new(Mutex::new(Some(writer)))))
    }

    async fn write(
        &self,
        work: impl FnOnce(&mut Writer) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Error> {
        let writer = self.0.clone();
        blocking(move || match &mut *lock(&writer) {
            Some(writer) => work(writer).map_err(|error| failure("write", &writer.path, error)),
            None => Err(Error::new(ErrorKind::Busy, "the lease has been released")),
        })
        .await
    }
}

#[async_trait]
impl Lease for FileLease {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        self.write(move |writer| {
            writer.label = None;
            writer.append(position, &records)?;
            LabelFile::remove(&writer.path)
        })
        .await
    }

    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        let label = label.clone();
        self.write(move |writer| writer.append_labelled(position, &records, label))
            .await
    }

    async fn sync(&self) -> Result<(), Error> {
        self.write(Writer::sync).await
    }

    async fn release(self: Box<Self>) {
        if Arc::strong_count(&self.0) > 1 {
            let _ = tokio::task::spawn_blocking(move || drop(lock(&self.0).take())).await;
        }
    }
}

impl Writer {
    fn append(&mut self, position: u64, records: &[String]) -> io::Result<()> {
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
            return Ok(());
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
        self.file.write_all(text.as_bytes())?;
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
        Ok(())
    }

    fn append_labelled(
        &mut self,
        position: u64,
        records: &[String],
        label: Label,
    ) -> io::Result<()> {
        let before = self.label.take();
        self.append(position, records)?;
        let is_new = before.is_none_or(|before| differ_in_more_than_time(&before, &label));
        self.label = Some(label);
        self.label_is_behind = true;
        if is_new {
            self.save_label();
        }
        Ok(())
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

    fn sync(&mut self) -> io::Result<()> {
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
        // The file was made only to be locked.
        if self.end.count == 0 && self.file.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(&self.path);
        }
        os::unlock(&self.file);
    }
}
