//! Groups of processes on Unix.

use std::process::Stdio;

pub(super) use std::os::fd::OwnedFd as OwnedPipe;

// A session is a process group without a terminal, so nothing can prompt through `/dev/tty`.
pub(super) use process_wrap::tokio::ProcessSession as Group;
use tokio::process::{Child, Command};

/// Starts a process that kills the group if this one dies first, which closes its input.
/// Dropping the result ends that process alone.
pub(super) fn watch_over(group: u32) -> Option<Child> {
    Command::new("/bin/sh")
        .args(["-c", r#"read line; kill -s KILL -- "-$0""#])
        .arg(group.to_string())
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .ok()
}
