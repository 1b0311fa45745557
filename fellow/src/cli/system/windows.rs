//! What the binary does differently on Windows, where a file has the permissions of its folder.

use std::{
    convert::Infallible,
    fs::{self, File, OpenOptions},
    io,
    os::windows::io::{AsRawHandle, RawHandle},
    path::Path,
    process::Command,
};

use tokio::{
    runtime,
    signal::windows::{CtrlC, ctrl_c, ctrl_close},
};

const ENABLE_ECHO_INPUT: u32 = 0x4;
/// The start of the command line that shows a URL in the user's browser.
pub(in crate::cli) const OPENER: &[&str] = &["rundll32", "url.dll,FileProtocolHandler"];

// The standard library has no control of the console.
#[allow(unsafe_code)]
#[link(name = "kernel32")]
// SAFETY: each of these checks its handle, and the one pointer is a reference.
unsafe extern "system" {
    safe fn FlushConsoleInputBuffer(console: RawHandle) -> i32;
    safe fn GetConsoleMode(console: RawHandle, mode: &mut u32) -> i32;
    safe fn SetConsoleMode(console: RawHandle, mode: u32) -> i32;
}

/// Runs the other program, and ends as it does. Ctrl-C reaches both, and is for the other to handle.
pub(in crate::cli) fn hand_over(program: &mut Command) -> io::Result<Infallible> {
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let _ignored = runtime.block_on(async { ctrl_c() })?;
    std::process::exit(program.status()?.code().unwrap_or(1))
}

/// Listens for Ctrl-C from this call on.
pub(super) fn interrupts() -> io::Result<CtrlC> {
    ctrl_c()
}

/// Completes when the console is closed. It listens from this call on.
pub(super) fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut close = ctrl_close()?;
    Ok(async move {
        close.recv().await;
    })
}

/// The standard library cannot wait for a pipe, so stdin is read to its end.
pub(in crate::cli) fn is_stdin_silent_for(_milliseconds: u16) -> bool {
    false
}

pub(in crate::cli) fn is_stdin_from_above() -> bool {
    false
}

pub(super) fn discard_typed_input() {
    FlushConsoleInputBuffer(io::stdin().as_raw_handle());
}

/// A line from the console. Ctrl-C ends the read.
pub(super) fn read_typed_line(_is_wanted: impl Fn() -> bool) -> Option<String> {
    io::stdin().lines().next()?.ok()
}

/// The console's settings, which are put back when this is dropped.
pub(in crate::cli) struct TerminalMode(u32);

impl TerminalMode {
    pub(in crate::cli) fn save() -> io::Result<Self> {
        let mut mode = 0;
        match GetConsoleMode(io::stdin().as_raw_handle(), &mut mode) {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(Self(mode)),
        }
    }

    pub(super) fn turn_echo_off(&self) -> io::Result<()> {
        match SetConsoleMode(io::stdin().as_raw_handle(), self.0 & !ENABLE_ECHO_INPUT) {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl Drop for TerminalMode {
    fn drop(&mut self) {
        SetConsoleMode(io::stdin().as_raw_handle(), self.0);
    }
}

pub(super) fn share(_: &mut tempfile::Builder<'_, '_>) {}

pub(super) fn create_private(options: &mut OpenOptions) -> &mut OpenOptions {
    options
}

pub(super) fn make_private(_: &File) -> io::Result<()> {
    Ok(())
}

pub(super) fn make_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub(super) fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(in crate::cli) fn others_can_read(_: &Path) -> bool {
    false
}
