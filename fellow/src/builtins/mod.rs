//! Commands for working on a folder: reading, searching and editing its files, and running programs.
//!
//! ```no_run
//! # fn agent(client: impl fellow::Client) -> Result<fellow::Agent, fellow::Error> {
//! fellow::Agent::builder(client).commands(fellow::builtins::all("my-project")?).build()
//! # }
//! ```
//!
//! | To | Commands |
//! | --- | --- |
//! | read | `view_file`, `list_files`, `search_files`, `summarize_file` |
//! | read code (feature `code`) | `list_definitions`, `get_code` |
//! | plan | `make_plan` |
//! | write | `create_file`, `edit_file`, `replace_in_file`, `move_file`, `delete_file` |
//! | run | `run_command`, `run_python`, `run_pytest`, `pip_install` |
//!
//! `delete_file` and the commands that run a program ask for approval, until
//! [`Registry::clear_policies_for`] says otherwise. [`Registry::add`] overrides a command by name.
//! The override keeps that question and the checks on its paths, and can call what it replaced.
//!
//! No path leads out of the folder, or into a [protected](Workspace::protect) part of it. A program
//! that is run is confined less: on Linux its writes are [limited](Workspace::writable), but it can
//! read whatever the host can and use the network. What it prints of a protected file is hidden, and
//! if it changes one, the host is told through [`Context::log`](crate::Context::log).
//!
//! # Results
//!
//! A result is either plain content, or starts with `[OK]`, `[INFO]` or `[ERROR]`. If it is cut, it
//! tells the model how to get the rest. Its paths count from the workspace.
//!
//! # Reading
//!
//! - `view_file` shows the text of a file of any size. Lines count from 1, and a range includes
//!   both its ends.
//! - `list_files` and `search_files` go in the order of names, include hidden files, and follow no
//!   links. They obey `.gitignore` and `.git/info/exclude`, from the top of the repository or else
//!   from the workspace. A file that git tracks is found in spite of those rules, if `git` is
//!   installed. The result ends by naming what it left out.
//! - `list_files` lists binary files too. Its depth 1 is one level, and its `pattern` is a part of
//!   the name.
//! - `search_files` gives `path:line: text`, and its `glob` chooses files as a line of a
//!   `.gitignore` does. It searches an ignored folder, a binary file or a link if the model names
//!   that as the `directory`. It names each file of which it could not search a part, because of a
//!   hidden secret or because it is not UTF-8.
//! - `summarize_file` sends a long file in pieces of 32 KiB, four at a time, and then summarizes
//!   the summaries. When the provider reports a context overflow, it halves the pieces. Its
//!   `max_chars` limits what it reads.
//!
//! # Reading code
//!
//! `list_definitions` gives each definition's name, lines, signature and first paragraph of docs.
//! `get_code` gives a definition's source with its docs, attributes and decorators. If several
//! definitions fit a name, it prefers an exact name to the end of a longer one, and gives all that
//! fit equally well.
//!
//! Both go by the file's extension, and do not look inside a Rust macro call. In a file with a
//! syntax error, they give what they can parse and say so, and an unclosed bracket can hide the
//! definitions after it. They refuse a file that takes too much work to parse, such as a generated
//! table.
//!
//! # Editing
//!
//! In a run, `edit_file` can drop a line only if the model has viewed it, and the file has not
//! changed since. Any result that holds the whole file counts as a view, and the model need not
//! read its own edits again. What it has seen is kept in the conversation's notes, under keys that
//! start with `fellow:seen:`, so the rule holds across an approval and a restart.
//!
//! `create_file` and `move_file` make the folders that they need.
//!
//! If the text that `replace_in_file` is to replace occurs several times, the result names those
//! lines. If it does not occur, the result shows the nearest text.
//!
//! - A file is read as UTF-8, or as UTF-16 if its byte order mark says so. Its lines may end in LF,
//!   CRLF or CR, and the model sees them all as LF.
//! - An edit keeps the byte order mark, and the bytes of every line that stays the same. New lines
//!   end like those that they replace, so an edit cannot change a file's line ends. Only an empty
//!   file takes the text exactly as it is given.
//! - Fellow never guesses an encoding. It shows bytes that are not valid as U+FFFD, and writes only
//!   ASCII into such a file.
//! - Edits from several processes take turns. An edit fails if an editor saves the file meanwhile.
//! - A write is atomic. It keeps the file's owner, mode and extended attributes, its ACL on Linux,
//!   and any symbolic link to it. It breaks a hard link.
//! - On Windows, and wherever a new file could not get the same owner or access, the file is
//!   overwritten in place. That is not atomic.
//! - A file counts as binary if the first 8,000 bytes of its text hold a NUL. For a binary file, a
//!   folder, a FIFO, a socket or a device, the model gets an error that says which it is.
//! - An edit keeps the real value of a hidden secret in a line that it leaves as it was shown. It
//!   is refused if it would change or remove a secret, or write `[hidden]` in place of one.
//!
//! # Paths
//!
//! Each path is resolved, with any links in it, and files are opened through the crate cap-std. An
//! absolute path inside the workspace is accepted. A new path with `~`, a variable such as
//! `$TMPDIR`, or a drive is refused. If a path does not exist, but one that looks the same in
//! another Unicode form does, the error names that one, and no second file is made.
//!
//! # Programs
//!
//! A program starts with no input, terminal, pager or editor. The model gets its output and error
//! streams as one text, with the exit status, and the host gets the same lines through
//! [`Context::log`](crate::Context::log) as they come. Terminal escapes are removed, and of a line
//! that is redrawn, such as a progress bar, only the last state is kept.
//!
//! The program's whole process group is killed when the program ends, times out or is cancelled,
//! and when the call is dropped. On Unix, the group is also killed if the host dies.
//!
//! `run_pytest` runs `python -m pytest`. Its `args`, and those of `run_python`, are one string,
//! which is split at spaces outside quotes. Nothing in it is expanded.

#[cfg(feature = "code")]
mod code;
mod edit;
mod findings;
mod folder;
mod list;
mod overrides;
mod page;
mod process;
mod search;
mod secrets;
mod seen;
mod summarize;
mod view;
mod workspace;

use std::path::Path;

#[cfg(feature = "yaml")]
pub(crate) use overrides::PATH_POLICY;
pub use workspace::Workspace;
#[cfg(feature = "cli")]
pub(crate) use {
    folder::{Tracked, escaped},
    process::{CHANGE_WARNING, has_shell_syntax, quote},
};

use crate::{Error, Registry};

/// All commands, for this folder. It is short for `Workspace::new(dir).commands()`.
pub fn all(dir: impl AsRef<Path>) -> Result<Registry, Error> {
    Workspace::new(dir).commands()
}

/// The commands that change no file and run no program, for this folder.
pub fn read_only(dir: impl AsRef<Path>) -> Result<Registry, Error> {
    Workspace::new(dir).read_only_commands()
}
