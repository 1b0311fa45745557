//! What the binary does differently on Unix.

use std::{
    convert::Infallible,
    fs::{self, Permissions},
    io,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::Command,
};

use tokio::signal::unix::{SignalKind, signal};

/// Becomes the other program.
pub(super) fn hand_over(program: &mut Command) -> io::Result<Infallible> {
    Err(program.exec())
}

/// Completes when the process is asked to stop. It listens from this call on.
pub(super) fn interruption() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// A temporary file is its owner's alone. This leaves it to the umask, as for any other file.
pub(super) fn share(file: &mut tempfile::Builder<'_, '_>) {
    file.permissions(Permissions::from_mode(0o666));
}

pub(super) fn others_can_read(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o044 != 0)
}
