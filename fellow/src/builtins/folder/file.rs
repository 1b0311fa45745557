//! Reads the file at a place.

use std::io::{self, Read};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{File, Metadata, OpenOptions};

use super::{
    place::Place,
    problem::{PathError, Problem},
};
use crate::{Context, text_file::decoding};

/// A file is binary if there is a NUL in this many bytes at the start of its text, as for git.
const SNIFFED_BYTES: usize = 8000;
/// Most files fit, and so are read in one system call.
const BUFFER_BYTES: usize = 64 << 10;

/// Ends a long read when its call does.
struct Cancellable<'a> {
    /// `None` after its end, for which each reader on top would otherwise ask the system again.
    file: Option<io::BufReader<std::fs::File>>,
    ctx: &'a Context,
}

/// A file's text, in UTF-8 but for any bytes that were not valid, with LF line ends.
pub(in crate::builtins) struct Content<R> {
    pub(in crate::builtins) text: io::Chain<io::Cursor<Vec<u8>>, R>,
    pub(in crate::builtins) is_binary: bool,
}

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(file) = &mut self.file else {
            return Ok(0);
        };
        if file.buffer().is_empty() && self.ctx.is_cancelled() {
            return Err(io::Error::other("the call was cancelled"));
        }
        let count = file.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            self.file = None;
        }
        Ok(count)
    }
}

impl<'a> Place<'a> {
    pub(in crate::builtins) fn metadata(&self) -> Result<Metadata, PathError> {
        self.folder
            .dir
            .symlink_metadata(self.path())
            .map_err(|error| self.error(error))
    }

    /// The metadata, if a regular file is here. Merely opening a device can have an effect.
    pub(in crate::builtins) fn regular_file(&self) -> Result<Metadata, PathError> {
        let metadata = self.metadata()?;
        if !metadata.is_file() {
            return Err(self.error(Problem::NotAFile(metadata.file_type())));
        }
        Ok(metadata)
    }

    /// The content of what is known to be a regular file.
    pub(in crate::builtins) fn open(&self) -> Result<Content<impl Read + use<'a>>, PathError> {
        self.sniff(decoding(self.open_bytes()?))
    }

    /// The text of a text file.
    pub(in crate::builtins) fn open_text(&self) -> Result<impl Read + use<'a>, PathError> {
        self.regular_file()?;
        let content = self.open()?;
        if content.is_binary {
            return Err(self.error(Problem::Binary));
        }
        Ok(content.text)
    }

    /// All bytes of a text file, as they are.
    pub(in crate::builtins) fn read(&self, limit: usize) -> Result<Vec<u8>, PathError> {
        self.regular_file()?;
        let mut bytes = Vec::new();
        self.open_bytes()?
            .take(limit as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| self.error(error))?;
        if self.sniff(decoding(&bytes[..]))?.is_binary {
            return Err(self.error(Problem::Binary));
        }
        if bytes.len() > limit {
            return Err(self.error(Problem::TooLarge { limit }));
        }
        Ok(bytes)
    }

    fn sniff<R: Read>(&self, mut text: R) -> Result<Content<R>, PathError> {
        let mut start = Vec::with_capacity(SNIFFED_BYTES);
        text.by_ref()
            .take(SNIFFED_BYTES as u64)
            .read_to_end(&mut start)
            .map_err(|error| self.error(error))?;
        if self.folder.protection.covers_content(&self.path, &start) {
            return Err(self.error(Problem::Protected));
        }
        Ok(Content {
            is_binary: memchr::memchr(0, &start).is_some(),
            text: io::Cursor::new(start).chain(text),
        })
    }

    fn open_bytes(&self) -> Result<Cancellable<'a>, PathError> {
        let file = self.open_with(OpenOptions::new().read(true));
        let file = file.map_err(|error| self.error(error))?.into_std();
        Ok(Cancellable {
            file: Some(io::BufReader::with_capacity(BUFFER_BYTES, file)),
            ctx: self.ctx,
        })
    }

    pub(super) fn open_with(&self, options: &mut OpenOptions) -> io::Result<File> {
        // A FIFO or a link may have taken the file's place since it was looked at.
        let options = options.nonblock(true).follow(FollowSymlinks::No);
        self.folder.dir.open_with(&self.path, options)
    }
}
