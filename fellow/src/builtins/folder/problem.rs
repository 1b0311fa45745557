//! Why a path cannot be used, in words for the model.

use std::{
    fmt, io,
    path::{MAIN_SEPARATOR, PathBuf},
};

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
    Home,
    /// It holds what a shell would replace, or starts as a path of another system does.
    Unexpanded,
    Protected,
    Blacklisted,
    Exists,
    /// It is missing, but this path differs from it only in its Unicode form.
    LookAlike(PathBuf),
    ChangedMeanwhile,
    RulesNotObeyed(io::Error),
    Missing,
    BrokenLink,
    LongPath(usize),
    NotAFile(FileType),
    Binary,
    TooLarge {
        limit: usize,
    },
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

    pub(in crate::builtins) fn is_protected(&self) -> bool {
        matches!(self.problem, Problem::Protected)
    }

    /// As a line of a listing or a search, which goes on without it.
    pub(in crate::builtins) fn as_note(&self) -> String {
        match self.problem {
            Problem::RulesNotObeyed(_) => format!("[INFO] {self}\n"),
            _ => format!("[INFO] Left out: {self}\n"),
        }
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
            Problem::Home => f.write_str(
                "starts with a home folder, which is outside the workspace: give a path from the workspace",
            ),
            Problem::Unexpanded => f.write_str(
                "has a variable, a drive or a URL, which may lead outside the workspace and is not \
                 filled in: give a path from the workspace",
            ),
            Problem::Blacklisted => f.write_str("is denied: it leads to a path in the blacklist"),
            Problem::Exists => f.write_str("already exists"),
            Problem::LookAlike(other) => {
                let other = other.to_string_lossy().replace(MAIN_SEPARATOR, "/");
                write!(
                    f,
                    "does not exist, but `{}` does, which looks the same in another Unicode form. \
                     In JSON, that name is \"{}\"",
                    other.replace(char::is_control, " "),
                    with_escapes(&other)
                )
            }
            Problem::ChangedMeanwhile => {
                f.write_str("was changed by something else during the edit, which is not made")
            }
            Problem::RulesNotObeyed(error) => write!(f, "is not obeyed in full: {error}"),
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

fn with_escapes(name: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(plain @ b' '..=b'~') if !b"\"\\".contains(&plain) => char::from(plain).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    name.encode_utf16().map(escape).collect()
}
