//! What the binary does differently on Unix.

use std::{
    convert::Infallible,
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io::{self, Read},
    mem::MaybeUninit,
    os::{
        fd::AsFd,
        unix::{
            fs::{DirBuilderExt, FileTypeExt, OpenOptionsExt, PermissionsExt},
            process::{CommandExt, parent_id},
        },
    },
    path::Path,
    process::Command,
};

use nix::{
    errno::Errno,
    libc,
    poll::{PollFd, PollFlags, poll},
    sys::termios::{self, FlushArg, LocalFlags, SetArg, SpecialCharacterIndices, Termios},
};
use tokio::signal::unix::{Signal, SignalKind, signal};

const POLL_MILLISECONDS: u8 = 50;
/// The start of the command line that shows a URL in the user's browser.
pub(in crate::cli) const OPENER: &[&str] = &[if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
}];

/// Becomes the other program.
pub(in crate::cli) fn hand_over(program: &mut Command) -> io::Result<Infallible> {
    Err(program.exec())
}

/// Listens for Ctrl-C from this call on.
pub(super) fn interrupts() -> io::Result<Signal> {
    signal(SignalKind::interrupt())
}

/// Completes when the process is told to end, or loses its terminal. It listens from this call on.
pub(super) fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    // `nohup` starts a program with this signal ignored, and a handler would undo that.
    let mut hangup = if is_hangup_ignored() {
        signal(SignalKind::terminate())?
    } else {
        signal(SignalKind::hangup())?
    };
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

#[allow(unsafe_code)]
fn is_hangup_ignored() -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only writes the current one, and all zeros are a valid
    // value too. No safe wrapper reads a signal's action without changing it.
    unsafe {
        libc::sigaction(libc::SIGHUP, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Whether stdin has neither text nor an end within this time.
pub(in crate::cli) fn is_stdin_silent_for(milliseconds: u16) -> bool {
    let stdin = io::stdin();
    let mut waiting = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    poll(&mut waiting, milliseconds) == Ok(0)
}

/// Whether stdin is a line to the program that started this one, such as a CI runner, which may
/// never write to it. In a shell's pipeline, the other end belongs to a program beside this one.
/// Without Linux's `/proc`, only a socket is known to be such a line.
pub(in crate::cli) fn is_stdin_from_above() -> bool {
    if fs::metadata("/dev/stdin").is_ok_and(|stdin| stdin.file_type().is_socket()) {
        return true;
    }
    let Ok(pipe) = fs::read_link("/proc/self/fd/0") else {
        return false;
    };
    let parent_of = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        parent.trim().parse().ok()
    };
    let above = std::iter::successors(Some(parent_id()), parent_of);
    let open_files = above.flat_map(|process| fs::read_dir(format!("/proc/{process}/fd")));
    open_files.flatten().flatten().any(|file| {
        let is_for_writing = |link: fs::Metadata| link.permissions().mode() & 0o200 != 0;
        fs::read_link(file.path()).is_ok_and(|target| target == pipe)
            && file.metadata().is_ok_and(is_for_writing)
    })
}

pub(super) fn discard_typed_input() {
    let _ = termios::tcflush(io::stdin(), FlushArg::TCIFLUSH);
}

/// A line from the terminal, past the buffer of `io::stdin`, which could hold an earlier one.
/// `None` at the end of the input, and once the line is no longer wanted.
pub(super) fn read_typed_line(is_wanted: impl Fn() -> bool) -> Option<String> {
    let mut keyboard = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let mut line = Vec::new();
    while is_wanted() {
        let mut waiting = [PollFd::new(keyboard.as_fd(), PollFlags::POLLIN)];
        if matches!(
            poll(&mut waiting, POLL_MILLISECONDS),
            Ok(0) | Err(Errno::EINTR)
        ) {
            continue;
        }
        let mut byte = [0];
        keyboard.read_exact(&mut byte).ok()?;
        match byte {
            [b'\n' | b'\r'] => return Some(String::from_utf8_lossy(&line).into_owned()),
            // Ctrl-C, while the echo is off.
            [0x03] => return None,
            [byte] => line.push(byte),
        }
    }
    None
}

/// The terminal's settings, which are put back when this is dropped.
pub(in crate::cli) struct TerminalMode(Termios);

impl TerminalMode {
    pub(in crate::cli) fn save() -> io::Result<Self> {
        Ok(Self(termios::tcgetattr(io::stdin())?))
    }

    pub(super) fn turn_echo_off(&self) -> io::Result<()> {
        let mut quiet = self.0.clone();
        // Ctrl-C ends the line and not the process, which would leave the echo off.
        quiet
            .local_flags
            .remove(LocalFlags::ECHO | LocalFlags::ISIG);
        quiet.control_chars[SpecialCharacterIndices::VEOL as usize] = 0x03;
        Ok(termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &quiet)?)
    }
}

impl Drop for TerminalMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
    }
}

/// A temporary file is its owner's alone. This leaves it to the umask, as for any other file.
pub(super) fn share(file: &mut tempfile::Builder<'_, '_>) {
    file.permissions(Permissions::from_mode(0o666));
}

pub(super) fn create_private(options: &mut OpenOptions) -> &mut OpenOptions {
    options.mode(0o600)
}

/// For a file that was made before with a wider mode.
pub(super) fn make_private(file: &File) -> io::Result<()> {
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.permissions().mode() & 0o077 != 0 {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    Ok(())
}

pub(super) fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes the names in a folder durable.
pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub(in crate::cli) fn others_can_read(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o044 != 0)
}
