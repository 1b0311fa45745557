//! Systems other than Linux, where a program's writes are not limited.

use std::{io, path::PathBuf};

use tokio::process::Command;

pub(super) fn is_available() -> bool {
    false
}

pub(super) fn confine(_: &mut Command, _: &[PathBuf]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
