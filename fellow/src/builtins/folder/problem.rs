//! Why a path cannot be used, in words for the model.

use std::{fmt, io};

use cap_fs_ext::FileTypeExt;
use cap_std::fs::FileType;

use crate::builtins::page::excerpt;

#[derive(Debug)]
pub(in crate::builtins) struct PathError {
    path: String,
    problem: Problem,
}

#[derive(Debug)]
pub(in crate::builtins) enum Problem {
    Outside,
    Protected,
    Missing,
    BrokenLink,
    LongPath(usize),
    NotAFile(FileType),
    Binary,
    TooLarge { limit: usize },
    Io(io::Error),
}

impl Problem {
    pub(super) fn at(self, path: &str) -> PathError {
        PathError {
            path: excerpt(path).into_owned(),
            problem: self,
        }
    }
}

impl PathError {
    pub(in crate::builtins) fn is_missing(&self) -> bool {
        matches!(self.problem, Problem::Missing)
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            _ => Self::Io(error),
        }
    }
}

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ", self.path)?;
        match &self.problem {
            Problem::Outside => f.write_str("leads outside the workspace"),
            Problem::Protected => f.write_str("is protected"),
            Problem::Missing => f.write_str("does not exist"),
            Problem::BrokenLink => f.write_str("is a broken link, or leads through one"),
            Problem::LongPath(limit) => write!(f, "is a path of more than {limit} bytes"),
            Problem::NotAFile(kind) => write!(f, "is {}, not a file", describe(kind)),
            Problem::Binary => f.write_str(
                "is a binary file: it holds NUL bytes. (Text in UTF-16 needs a byte order mark.)",
            ),
            Problem::TooLarge { limit } => {
                write!(
                    f,
                    "is larger than {} MiB, which is this command's limit",
                    limit >> 20
                )
            }
            Problem::Io(error) => write!(f, "cannot be used: {error}"),
        }
    }
}

impl std::error::Error for PathError {}

fn describe(kind: &FileType) -> &'static str {
    match kind {
        _ if kind.is_dir() => "a folder",
        _ if kind.is_symlink() => "a link",
        _ if kind.is_fifo() => "a FIFO (named pipe)",
        _ if kind.is_socket() => "a socket",
        _ => "a device",
    }
}
