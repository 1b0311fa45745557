//! What the binary does differently on Windows, where a file has the permissions of its folder.

use std::{convert::Infallible, io, path::Path, process::Command};

use tokio::{runtime, signal::windows::ctrl_c};

/// Runs the other program, and ends as it does. Ctrl-C reaches both, and is for the other to handle.
pub(super) fn hand_over(program: &mut Command) -> io::Result<Infallible> {
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let _ignored = runtime.block_on(async { ctrl_c() })?;
    std::process::exit(program.status()?.code().unwrap_or(1))
}

/// Completes when the process is asked to stop. It listens from this call on.
pub(super) fn interruption() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

pub(super) fn share(_: &mut tempfile::Builder<'_, '_>) {}

pub(super) fn others_can_read(_: &Path) -> bool {
    false
}
