//! What the binary needs of the machine: files, the terminal, the keyboard and signals.

pub(super) mod files;
pub(super) mod git;
pub(super) mod keyboard;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub(super) mod os;
pub(super) mod paths;
pub(super) mod signals;
pub(super) mod terminal;
