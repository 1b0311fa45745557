//! A server that is a child process, and ends with its owner.

use std::{
    ffi::OsString,
    io,
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use rmcp::{
    RoleClient,
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::{TokioChildProcess, Transport},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{ChildStderr, Command},
    sync::watch,
};

/// The variables that a server gets unasked: those of Unix, then those of Windows.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
    "APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT",
    "PROCESSOR_ARCHITECTURE", "PROGRAMDATA", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP",
    "USERNAME", "USERPROFILE", "WINDIR",
];
const KEPT_STDERR: usize = 2_000;
/// How long a server is waited for where that holds up its owner.
const GRACE: Duration = Duration::from_secs(1);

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

    pub(super) fn start(&self) -> io::Result<(Child, LastWords)> {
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
        let (process, stderr) = TokioChildProcess::builder(command)
            .stderr(Stdio::piped())
            .spawn()?;
        let (tail, last_words) = watch::channel(String::new());
        if let Some(stderr) = stderr {
            tokio::spawn(follow(stderr, tail));
        }
        Ok((
            Child {
                process: Some(process),
                has_spoken: false,
            },
            LastWords(last_words),
        ))
    }
}

async fn follow(stderr: ChildStderr, tail: watch::Sender<String>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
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
pub(super) struct LastWords(watch::Receiver<String>);

impl LastWords {
    pub(super) async fn read(&self) -> Option<String> {
        let mut tail = self.0.clone();
        // The end of stdout can be noticed before the last of stderr has been read.
        let _ = tokio::time::timeout(GRACE, tail.wait_for(|_| false)).await;
        let text = tail.borrow().trim().to_owned();
        (!text.is_empty()).then(|| format!("its stderr ends with:\n{text}"))
    }
}

/// rmcp stops a server from a task, and no task runs once `main` has returned. This stops it even
/// then, together with all that it started.
pub(super) struct Child {
    /// `None` only while this is being dropped.
    process: Option<TokioChildProcess>,
    has_spoken: bool,
}

impl Drop for Child {
    fn drop(&mut self) {
        // This closes its stdin. There is no process left if `close` has run to its end.
        let Some(mut process) = self.process.take().and_then(TokioChildProcess::into_inner) else {
            return;
        };
        let start = Instant::now();
        while self.has_spoken && start.elapsed() < GRACE && matches!(process.try_wait(), Ok(None)) {
            std::thread::sleep(Duration::from_millis(5));
        }
        // This fails if nothing is left to kill.
        let _ = process.start_kill();
    }
}

impl Transport<RoleClient> for Child {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let sending = self.process.as_mut().map(|process| process.send(message));
        async { sending.ok_or(io::ErrorKind::BrokenPipe)?.await }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let message = self.process.as_mut()?.receive().await?;
        self.has_spoken = true;
        Some(message)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.process
            .as_mut()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .close()
            .await
    }
}
