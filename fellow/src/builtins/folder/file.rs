//! Reads, writes, creates and removes the file at a place.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{File, Metadata, OpenOptions};
use cap_tempfile::TempFile;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{PathError, Place, Problem};
use crate::Context;

/// A file is binary if there is a NUL in this many bytes at the start of its text, as for git.
const SNIFFED_BYTES: u64 = 8000;

/// Drops a byte order mark, and turns UTF-16 into UTF-8 if the mark says that it is.
pub(in crate::builtins) fn decoding(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// Ends a long read when its call does.
struct Cancellable<'a> {
    file: File,
    ctx: &'a Context,
}

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.ctx.is_cancelled() {
            true => Err(io::Error::other("the call was cancelled")),
            false => self.file.read(buffer),
        }
    }
}

impl Place<'_> {
    pub(in crate::builtins) fn metadata(&self) -> Result<Metadata, PathError> {
        self.folder
            .dir
            .symlink_metadata(self.path())
            .map_err(|error| self.error(error))
    }

    /// The metadata, if a regular file is here. Merely opening a device can have an effect.
    pub(in crate::builtins) fn regular_file(&self) -> Result<Metadata, PathError> {
        let metadata = self.metadata()?;
        match metadata.is_file() {
            true => Ok(metadata),
            false => Err(self.error(Problem::NotAFile(metadata.file_type()))),
        }
    }

    /// The bytes of what is known to be a regular file.
    pub(in crate::builtins) fn open<'a>(
        &self,
        ctx: &'a Context,
    ) -> Result<impl Read + use<'a>, PathError> {
        let file = self.open_with(OpenOptions::new().read(true));
        Ok(Cancellable {
            file: file.map_err(|error| self.error(error))?,
            ctx,
        })
    }

    fn open_with(&self, options: &mut OpenOptions) -> io::Result<File> {
        // A FIFO or a link may have taken the file's place since it was looked at.
        self.folder.dir.open_with(
            &self.path,
            options.nonblock(true).follow(FollowSymlinks::No),
        )
    }

    /// The text, in UTF-8 but for any bytes that were not valid.
    pub(in crate::builtins) fn open_text<'a>(
        &self,
        ctx: &'a Context,
    ) -> Result<impl Read + use<'a>, PathError> {
        self.regular_file()?;
        let mut text = decoding(self.open(ctx)?);
        let start = self.start_of_text(&mut text)?;
        Ok(io::Cursor::new(start).chain(text))
    }

    fn start_of_text(&self, text: impl Read) -> Result<Vec<u8>, PathError> {
        let mut start = Vec::new();
        text.take(SNIFFED_BYTES)
            .read_to_end(&mut start)
            .map_err(|error| self.error(error))?;
        if start.contains(&0) {
            Err(self.error(Problem::Binary))
        } else {
            Ok(start)
        }
    }

    /// All bytes of a text file, as they are.
    pub(in crate::builtins) fn read(
        &self,
        limit: usize,
        ctx: &Context,
    ) -> Result<Vec<u8>, PathError> {
        self.regular_file()?;
        let mut bytes = Vec::new();
        let read = self
            .open(ctx)?
            .take(limit as u64 + 1)
            .read_to_end(&mut bytes);
        read.map_err(|error| self.error(error))?;
        self.start_of_text(decoding(&bytes[..]))?;
        if bytes.len() > limit {
            Err(self.error(Problem::TooLarge { limit }))
        } else {
            Ok(bytes)
        }
    }

    /// Gives an existing file new content, all at once.
    pub(in crate::builtins) fn write(&self, bytes: &[u8]) -> Result<(), PathError> {
        let replace = || {
            // A rename alone would also replace a file that may not be written.
            let old = self.open_with(OpenOptions::new().write(true))?.metadata()?;
            let parent = self
                .folder
                .dir
                .open_dir(Path::new(".").join(self.parent()))?;
            let mut new = TempFile::new(&parent)?;
            #[cfg(unix)]
            keep_owner(new.as_file(), &old);
            new.as_file().set_permissions(old.permissions())?;
            new.write_all(bytes)?;
            new.as_file().sync_all()?;
            new.replace(self.path.file_name().unwrap_or_default())
        };
        replace().map_err(|error| self.error(error))
    }

    /// Makes an empty file and its folders. It is `false` if a file is there already.
    pub(in crate::builtins) fn create(&self) -> Result<bool, PathError> {
        match self.regular_file() {
            Err(error) if error.is_missing() => {}
            found => return found.map(|_| false),
        }
        let create = || {
            self.folder.dir.create_dir_all(self.parent())?;
            self.open_with(OpenOptions::new().write(true).create_new(true))
        };
        create().map(|_| true).map_err(|error| self.error(error))
    }

    /// Removes a file or a link.
    pub(in crate::builtins) fn remove(&self) -> Result<(), PathError> {
        if !self.metadata()?.is_symlink() {
            self.regular_file()?;
        }
        self.folder
            .dir
            .remove_file(&self.path)
            .map_err(|error| self.error(error))
    }

    fn parent(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// Only root may give a file away, and only a member may set a group. Failing that, it is ours.
#[cfg(unix)]
fn keep_owner(new: &File, old: &Metadata) {
    use std::os::unix::fs::fchown;

    use cap_std::fs::MetadataExt;

    let _ = fchown(new, None, Some(old.gid()));
    let _ = fchown(new, Some(old.uid()), None);
}
