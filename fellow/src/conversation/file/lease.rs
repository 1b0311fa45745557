//! The locked, open file of one conversation.

use std::{
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use super::{
    FileStore, blocking, failure,
    lines::{self, Bookmark, End},
    os,
};
use crate::{
    conversation::Lease,
    error::{Error, ErrorKind},
    sync::lock,
};

/// Shared with the blocking pool, where a write goes on even if its run is dropped.
pub(super) struct FileLease(Arc<Mutex<Option<Writer>>>);

pub(super) struct Writer {
    store: FileStore,
    path: PathBuf,
    file: File,
    end: End,
    /// Whether a torn line may follow `end`. It is cut off only by a write, so that a file that
    /// turns out to be unreadable stays untouched.
    may_be_torn: bool,
    unsynced: bool,
    name_synced: bool,
}

impl FileLease {
    pub(super) fn acquire(store: FileStore, path: PathBuf) -> Result<Self, Error> {
        let fail = |error| failure("open", &path, error);
        if !store.folder.is_dir() {
            fs::create_dir_all(&store.folder).map_err(fail)?;
            os::sync_folder(&store.folder.join("..")).map_err(fail)?;
        }
        let file = lock_file(&path)?;
        let end = lines::scan(&file, store.bookmark(&path), |_, _| {}).map_err(fail)?;
        let (may_be_torn, unsynced, name_synced) = (true, false, false);
        let writer = Writer {
            store,
            path,
            file,
            end,
            may_be_torn,
            unsynced,
            name_synced,
        };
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

pub(super) fn lock_file(path: &std::path::Path) -> Result<File, Error> {
    os::open_locked(path)
        .map_err(|error| failure("open", path, error))?
        .ok_or_else(|| {
            let message = format!(
                "the conversation in {} is busy with another run",
                path.display()
            );
            Error::new(ErrorKind::Busy, message)
        })
}

#[async_trait]
impl Lease for FileLease {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        self.write(move |writer| writer.append(position, &records))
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
            return Err(io::Error::other(format!(
                "it has {count} records, not {position}"
            )));
        }
        if records
            .iter()
            .any(|record| record.contains('\n') || record.trim().is_empty())
        {
            return Err(io::Error::other("a record must be one line of JSON"));
        }
        let Some(last) = records.last() else {
            return Ok(());
        };
        let lines = records.iter().flat_map(|record| [record, "\n"]);
        let text: String = self
            .end
            .lacks_newline
            .then_some("\n")
            .into_iter()
            .chain(lines)
            .collect();

        if std::mem::replace(&mut self.may_be_torn, true) {
            self.file.set_len(self.end.offset)?;
        }
        self.file.seek(SeekFrom::Start(self.end.offset))?;
        self.file.write_all(text.as_bytes())?;
        (self.may_be_torn, self.unsynced) = (false, true);

        let (count, offset) = (
            position + records.len() as u64,
            self.end.offset + text.len() as u64,
        );
        let last = Some(Bookmark::new(
            count - 1,
            offset - last.len() as u64 - 1,
            last.as_bytes(),
        ));
        self.end = End {
            count,
            offset,
            lacks_newline: false,
            last,
        };
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.unsynced {
            self.file.sync_data()?;
            if !self.name_synced {
                os::sync_folder(&self.store.folder)?;
            }
            (self.unsynced, self.name_synced) = (false, true);
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.store.set_bookmark(&self.path, self.end.last);
        // The file was made only to be locked.
        if self.end.count == 0 && self.file.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(&self.path);
        }
        os::unlock(&self.file);
    }
}
