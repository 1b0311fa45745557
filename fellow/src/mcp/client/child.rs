//! A server that is a child process, and ends with its owner.

use std::{ffi::OsString, io, path::PathBuf, process::Stdio};

use rmcp::{
    RoleClient,
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader, DuplexStream},
    process::{ChildStderr, ChildStdin, Command},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use super::{
    incoming,
    process::{GRACE, Process},
};
use crate::mcp::lines;

/// The variables that a server gets unasked: those of Unix, then those of Windows.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
    "APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT",
    "PROCESSOR_ARCHITECTURE", "PROGRAMDATA", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP",
    "USERNAME", "USERPROFILE", "WINDIR",
];
const KEPT_STDERR: usize = 2_000;

#[derive(Clone)]
pub(super) struct Program {
    pub(super) path: OsString,
    pub(super) args: Vec<OsString>,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) folder: Option<PathBuf>,
}

impl Program {
    pub(super) fn new(path: OsString) -> Self {
        Self {
            path,
            args: Vec::new(),
            env: Vec::new(),
            folder: None,
        }
    }

    pub(super) fn start(&self) -> io::Result<Child> {
        let inherited = INHERITED
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(&self.path);
        command
            .args(&self.args)
            .env_clear()
            .envs(inherited)
            .envs(self.env.iter().cloned());
        if let Some(folder) = &self.folder {
            // Spawning would report this as if the program were missing.
            if !folder.is_dir() {
                return Err(io::Error::other(format!(
                    "there is no folder {}",
                    folder.display()
                )));
            }
            command.current_dir(folder);
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = Process::spawn(command)?;
        let missing = || io::Error::other("its pipes are missing");
        let stdin = process.child.stdin().take().ok_or_else(missing)?;
        let stdout = process.child.stdout().take().ok_or_else(missing)?;
        let stderr = process.child.stderr().take().ok_or_else(missing)?;
        let (tail, last_words) = watch::channel(String::new());
        tokio::spawn(follow(stderr, tail));
        let (messages, ended) = lines::rewritten(stdout, incoming::mend);
        Ok(Child {
            transport: AsyncRwTransport::new(messages, stdin),
            process,
            last_words: LastWords(last_words),
            ended,
        })
    }
}

async fn follow(stderr: ChildStderr, tail: watch::Sender<String>) {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut stderr)
        .take(KEPT_STDERR as u64)
        .read_until(b'\n', &mut line)
        .await
    {
        let text = String::from_utf8_lossy(&line).replace(|c: char| c.is_control(), " ");
        tracing::debug!(stderr = text.trim_end(), "an MCP server wrote");
        tail.send_modify(|tail| {
            tail.extend([text.trim_end(), "\n"]);
            tail.drain(..tail.ceil_char_boundary(tail.len().saturating_sub(KEPT_STDERR)));
        });
        line.clear();
    }
}

/// The end of a server's stderr, which is where one that failed says why.
#[derive(Clone)]
pub(super) struct LastWords(watch::Receiver<String>);

impl LastWords {
    pub(super) async fn read(&self) -> Option<String> {
        let mut tail = self.0.clone();
        // The end of stdout can be noticed before the last of stderr has been read.
        let _ = tokio::time::timeout(GRACE, tail.wait_for(|_| false)).await;
        let text = tail.borrow().trim().to_owned();
        if text.is_empty() {
            return None;
        }
        Some(format!("its stderr ends with:\n{text}"))
    }
}

pub(super) struct Child {
    /// It is dropped before the process, which closes the program's stdin.
    transport: AsyncRwTransport<RoleClient, DuplexStream, ChildStdin>,
    process: Process,
    pub(super) last_words: LastWords,
    /// Cancelled once the program has closed its stdout.
    pub(super) ended: CancellationToken,
}

impl Transport<RoleClient> for Child {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let message = self.transport.receive().await?;
        self.process.deserves_grace = true;
        Some(message)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.transport.close().await?;
        self.process.end().await
    }
}
