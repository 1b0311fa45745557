//! A store of one JSON Lines file for each conversation.

mod attempts;
mod lease;
mod lines;
mod name;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

use std::{
    collections::HashMap,
    fmt,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use super::{Lease, Store};
use crate::{
    error::{Error, ErrorKind},
    sync::lock,
};
use lines::Bookmark;

const MAX_BOOKMARKS: usize = 4096;

/// Keeps each conversation in a folder, as a JSON Lines file named after its id.
///
/// Its lease is a lock on the file, so the processes of one machine can share the folder, and one
/// that dies holds nothing.
#[derive(Clone)]
pub struct FileStore {
    folder: Arc<Path>,
    bookmarks: Arc<Mutex<HashMap<PathBuf, Bookmark>>>,
}

impl FileStore {
    /// A store in this folder, which is made when it is first written to.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        // Joined to ".", an empty path names the current folder.
        let folder = Path::new(".").join(folder);
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Self {
            folder: folder.into(),
            bookmarks: Arc::default(),
        }
    }

    fn path(&self, id: &str) -> Result<PathBuf, Error> {
        Ok(self.folder.join(name::file_name(id)?))
    }

    fn bookmark(&self, path: &Path) -> Option<Bookmark> {
        lock(&self.bookmarks).get(path).copied()
    }

    fn set_bookmark(&self, path: &Path, bookmark: Option<Bookmark>) {
        let mut bookmarks = lock(&self.bookmarks);
        if bookmarks.len() >= MAX_BOOKMARKS {
            bookmarks.clear();
        }
        bookmarks.extend(bookmark.map(|bookmark| (path.to_owned(), bookmark)));
    }

    fn read_file(&self, path: &Path, from: u64) -> Result<Vec<String>, Error> {
        let fail = |error| failure("read", path, error);
        let Some(file) = unless_missing(File::open(path)).map_err(fail)? else {
            return Ok(vec![]);
        };
        let bookmark = self
            .bookmark(path)
            .filter(|bookmark| bookmark.position <= from);
        let mut records = Vec::new();
        let keep =
            |position, record: &[u8]| records.extend((position >= from).then(|| record.to_vec()));
        self.set_bookmark(path, lines::scan(&file, bookmark, keep).map_err(fail)?.last);
        let decode = |(record, position): (Vec<u8>, u64)| {
            String::from_utf8(record).map_err(|_| {
                let (line, path) = (position + 1, path.display());
                let message = format!("line {line} of {path} is damaged: it is not UTF-8");
                Error::new(ErrorKind::Unreadable, message)
            })
        };
        records.into_iter().zip(from..).map(decode).collect()
    }

    fn list_folder(&self) -> io::Result<Vec<String>> {
        let mut ids = Vec::new();
        for entry in unless_missing(fs::read_dir(&self.folder))?
            .into_iter()
            .flatten()
        {
            let entry = entry?;
            let metadata = unless_missing(fs::metadata(entry.path()))?;
            if metadata.is_some_and(|file| file.is_file() && file.len() > 0) {
                ids.extend(entry.file_name().to_str().and_then(name::id_of));
            }
        }
        ids.sort();
        Ok(ids)
    }

    fn delete_file(&self, path: &Path) -> Result<(), Error> {
        let fail = |error| failure("delete", path, error);
        if !path.try_exists().map_err(fail)? {
            return Ok(());
        }
        let _locked = lease::lock_file(path)?;
        lock(&self.bookmarks).remove(path);
        fs::remove_file(path)
            .and_then(|()| os::sync_folder(&self.folder))
            .map_err(fail)
    }
}

#[async_trait]
impl Store for FileStore {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        let (store, path) = (self.clone(), self.path(id)?);
        blocking(move || store.read_file(&path, from)).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        Ok(Box::new(
            attempts::acquire(self.clone(), &self.path(id)?).await?,
        ))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        let store = self.clone();
        blocking(move || {
            store
                .list_folder()
                .map_err(|e| failure("list", &store.folder, e))
        })
        .await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        let (store, path) = (self.clone(), self.path(id)?);
        blocking(move || store.delete_file(&path)).await
    }
}

impl fmt::Debug for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileStore").field(&self.folder).finish()
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(cut_short)?
}

fn cut_short(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Store, "a file operation was cut short").with_source(cause)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn failure(verb: &str, path: &Path, error: io::Error) -> Error {
    Error::new(
        ErrorKind::Store,
        format!("cannot {verb} {}: {error}", path.display()),
    )
    .with_source(error)
}
