//! Locking and durability on Unix.

use std::{
    fs::{File, TryLockError},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

/// Opens or creates the file for its one writer; `None` if it has one already.
pub(super) fn open_locked(path: &Path) -> io::Result<Option<File>> {
    let file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)?;
    match file.try_lock() {
        // The last holder deleted the file between the two calls above.
        Ok(()) if file.metadata()?.nlink() == 0 => open_locked(path),
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Opens the file with a lock that keeps writers out; `None` if it has a writer.
pub(super) fn open_shared(path: &Path) -> io::Result<Option<File>> {
    let file = File::open(path)?;
    match file.try_lock_shared() {
        // It was deleted between the two calls above.
        Ok(()) if file.metadata()?.nlink() == 0 => open_shared(path),
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Creates a file that only its owner can read.
pub(in crate::store) fn create_private(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}

/// Closing is not enough: a child process that is just being started shares the lock.
pub(super) fn unlock(file: &File) {
    let _ = file.unlock();
}

/// Makes the names in a folder durable.
pub(in crate::store) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
