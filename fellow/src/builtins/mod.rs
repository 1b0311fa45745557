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
