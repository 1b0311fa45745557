//! Writes, creates, moves and removes the file at a place.

use std::{
    fs::{File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::MutexGuard,
    thread,
    time::Duration,
};

use cap_std::fs::OpenOptions;
use cap_tempfile::TempFile;

use super::{
    os,
    place::Place,
    problem::{PathError, Problem},
};
use crate::sync::lock;

pub(in crate::builtins) const MAX_EDITED_BYTES: usize = 16 << 20;
const LOCK_RETRY: Duration = Duration::from_millis(5);

/// Held from reading a file to writing it, so that of two edits at once neither is lost.
pub(in crate::builtins) struct EditLock<'a> {
    /// Against other processes. The file's folder is locked, since a write replaces the file.
    parent: Option<File>,
    _in_this_process: MutexGuard<'a, ()>,
}

impl Drop for EditLock<'_> {
    fn drop(&mut self) {
        // Closing would not do while a child process, about to start, has a copy of the file.
        if let Some(parent) = &self.parent {
            let _ = parent.unlock();
        }
    }
}

impl<'a> Place<'a> {
    pub(in crate::builtins) fn lock_for_editing(&self) -> Result<EditLock<'a>, PathError> {
        let in_this_process = lock(&self.folder.editing);
        // Where a folder cannot be locked, as on Windows, the comparison in `write` remains.
        let parent = self.folder.dir.open(self.parent()).ok();
        let parent = parent.map(cap_std::fs::File::into_std);
        while let Some(Err(TryLockError::WouldBlock)) = parent.as_ref().map(File::try_lock) {
            if self.ctx.is_cancelled() {
                return Err(self.error(io::Error::other("another process is editing its folder")));
            }
            thread::sleep(LOCK_RETRY);
        }
        Ok(EditLock {
            parent,
            _in_this_process: in_this_process,
        })
    }

    /// Gives the file new content, all at once, if it still has the old.
    pub(in crate::builtins) fn write(&self, old: &[u8], new: &[u8]) -> Result<(), PathError> {
        let failed = |error: io::Error| self.error(error);
        // A rename alone would also replace a file that may not be written.
        let original = self.open_with(OpenOptions::new().write(true));
        let mut original = original.map_err(failed)?.into_std();
        let parent = self.folder.dir.open_dir(self.parent()).map_err(failed)?;
        let mut copy = TempFile::new(&parent).map_err(failed)?;
        let copy_file = copy.as_file().try_clone().map_err(failed)?.into_std();
        let has_same_access = os::copy_access(&original, &copy_file).is_ok();
        if has_same_access {
            copy.write_all(new).map_err(failed)?;
            copy_file.sync_all().map_err(failed)?;
        }
        drop(copy_file);
        // An editor takes no lock.
        if self.read(MAX_EDITED_BYTES)? != old {
            return Err(self.error(Problem::ChangedMeanwhile));
        }
        if has_same_access {
            drop(original);
            let name = self.path.file_name().unwrap_or_default();
            return copy.replace(name).map_err(failed);
        }
        // A copy would have another owner or group, so only the file itself keeps who may use it.
        original.write_all(new).map_err(failed)?;
        original.set_len(new.len() as u64).map_err(failed)?;
        original.sync_all().map_err(failed)
    }

    /// Makes an empty file and its folders. It is `false` if a file is there already.
    pub(in crate::builtins) fn create(&self) -> Result<bool, PathError> {
        match self.regular_file() {
            Err(error) if error.is_missing() => {}
            found => return found.map(|_| false),
        }
        self.make_parent()?;
        self.open_with(OpenOptions::new().write(true).create_new(true))
            .map_err(|error| self.error(error))?;
        Ok(true)
    }

    /// Moves a file or a link to a place where nothing is, and makes the folders for it.
    pub(in crate::builtins) fn move_to(&self, destination: &Self) -> Result<(), PathError> {
        self.check_file_or_link()?;
        match destination.metadata() {
            Err(error) if error.is_missing() => {}
            Err(error) => return Err(error),
            Ok(_) => return Err(destination.error(Problem::Exists)),
        }
        destination.make_parent()?;
        let dir = &self.folder.dir;
        dir.rename(&self.path, dir, &destination.path)
            .map_err(|error| self.error(error))
    }

    /// Removes a file or a link.
    pub(in crate::builtins) fn remove(&self) -> Result<(), PathError> {
        self.check_file_or_link()?;
        let removed = self.folder.dir.remove_file(&self.path);
        removed.map_err(|error| self.error(error))
    }

    fn check_file_or_link(&self) -> Result<(), PathError> {
        if !self.metadata()?.is_symlink() {
            self.regular_file()?;
        }
        Ok(())
    }

    fn make_parent(&self) -> Result<(), PathError> {
        let made = self
            .folder
            .dir
            .create_dir_all(self.path.parent().unwrap_or(&self.path));
        made.map_err(|error| self.error(error))
    }

    fn parent(&self) -> PathBuf {
        Path::new(".").join(self.path.parent().unwrap_or(&self.path))
    }
}
