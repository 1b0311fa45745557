//! Groups of processes on Windows.

use std::io;

pub(super) use std::os::windows::io::OwnedHandle as OwnedPipe;

pub(super) use process_wrap::tokio::JobObject as Group;
use tokio::process::Command;

pub(super) enum Watcher {}

/// Nothing stops the group here if this process is killed.
pub(super) fn watch_over(_program: &mut Command) -> io::Result<Watcher> {
    Err(io::ErrorKind::Unsupported.into())
}
