//! Groups of processes on Unix.

use std::{
    io::{self, Cursor, PipeWriter, Write},
    process::{self, Stdio},
};

pub(super) use std::os::fd::OwnedFd as OwnedPipe;

// A session is a process group without a terminal, so nothing can prompt through `/dev/tty`.
pub(super) use process_wrap::tokio::ProcessSession as Group;
use tokio::process::{Child, Command};

/// A process that kills a program's group if this one dies first, which closes its input. Dropping it
/// ends that process alone.
pub(super) struct Watcher {
    _process: Child,
    _input: PipeWriter,
}

/// The watcher starts before the program does, so that no death falls between the two.
pub(super) fn watch_over(program: &mut Command) -> io::Result<Watcher> {
    let (reader, input) = io::pipe()?;
    let watcher = Command::new("/bin/sh")
        .args([
            "-c",
            r#"read group && { read line; kill -s KILL -- "-$group"; }"#,
        ])
        .env_clear()
        .stdin(reader.try_clone()?)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;
    let mut to_watcher = input.try_clone()?;
    let name_the_group = move || {
        // While a reader is open, the write cannot raise SIGPIPE.
        let _open = &reader;
        let mut line = Cursor::new([0; 16]);
        writeln!(line, "{}", process::id())?;
        to_watcher.write_all(&line.get_ref()[..line.position() as usize])
    };
    // SAFETY: only the new process knows its id before it runs the program. Between fork and exec it
    // allocates nothing and takes no lock: it calls `getpid` and `write`.
    #[allow(unsafe_code)]
    unsafe {
        program.pre_exec(name_the_group);
    }
    Ok(Watcher {
        _process: watcher,
        _input: input,
    })
}
