//! Groups of processes on Windows.

pub(super) use std::os::windows::io::OwnedHandle as OwnedPipe;

pub(super) use process_wrap::tokio::JobObject as Group;
use tokio::process::Child;

/// Nothing stops the group here if this process is killed.
pub(super) fn watch_over(_group: u32) -> Option<Child> {
    None
}
