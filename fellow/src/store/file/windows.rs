//! Locking and durability on Windows.

use std::{
    fs::{File, OpenOptions},
    io,
    os::windows::fs::OpenOptionsExt,
    path::Path,
};

const FILE_SHARE_READ: u32 = 1;
const FILE_SHARE_DELETE: u32 = 4;
const ERROR_SHARING_VIOLATION: i32 = 32;

/// Opens or creates the file for its one writer; `None` if it has one already.
///
/// A file lock would shut out readers here, so the share mode is the lock.
pub(super) fn open_locked(path: &Path) -> io::Result<Option<File>> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    open_without_writers(&mut options, path)
}

/// Opens the file in a way that keeps writers out; `None` if it has a writer.
pub(super) fn open_shared(path: &Path) -> io::Result<Option<File>> {
    open_without_writers(File::options().read(true), path)
}

fn open_without_writers(options: &mut OpenOptions, path: &Path) -> io::Result<Option<File>> {
    match options
        .share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE)
        .open(path)
    {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(None),
        opened => opened.map(Some),
    }
}

/// Creates a file with the rights that its folder passes on.
pub(in crate::store) fn create_private(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

/// The share mode ends when the file is closed.
pub(super) fn unlock(_: &File) {}

/// Windows has no call for this: NTFS logs a file's name with the file.
pub(in crate::store) fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}
