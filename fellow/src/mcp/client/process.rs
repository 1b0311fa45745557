//! A server's process, which ends with its owner, together with all that it started.

use std::{
    io,
    time::{Duration, Instant},
};

#[cfg(windows)]
use process_wrap::tokio::JobObject;
#[cfg(unix)]
use process_wrap::tokio::ProcessGroup;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::Command;

/// How long a server has to end by itself, and then again once it has been told to.
const TIME_TO_END: Duration = Duration::from_secs(3);
/// How long it has where that holds up its owner.
pub(super) const GRACE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(10);

/// No task runs once `main` has returned, so dropping this ends the process too.
pub(super) struct Process {
    pub(super) child: Box<dyn ChildWrapper>,
    /// One that has never spoken is killed at once.
    pub(super) deserves_grace: bool,
    has_ended: bool,
}

impl Process {
    pub(super) fn spawn(command: Command) -> io::Result<Self> {
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(JobObject);
        Ok(Self {
            child: command.spawn()?,
            deserves_grace: false,
            has_ended: false,
        })
    }

    /// Ends a process whose stdin has been closed.
    pub(super) async fn end(&mut self) -> io::Result<()> {
        if self.ends_in_time().await {
            return Ok(());
        }
        #[cfg(unix)]
        {
            const SIGTERM: i32 = 15;
            if self.child.signal(SIGTERM).is_ok() && self.ends_in_time().await {
                return Ok(());
            }
        }
        Box::into_pin(self.child.kill()).await?;
        self.has_ended = true;
        Ok(())
    }

    async fn ends_in_time(&mut self) -> bool {
        let deadline = tokio::time::Instant::now() + TIME_TO_END;
        while self.is_leader_running() || self.is_group_running() {
            if tokio::time::Instant::now() >= deadline {
                return false;
            }
            tokio::time::sleep(POLL).await;
        }
        self.has_ended = cfg!(unix);
        true
    }

    fn is_leader_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    #[cfg(unix)]
    fn is_group_running(&self) -> bool {
        // Only a signal tells, and SIGWINCH is ignored by a process without a window.
        const SIGWINCH: i32 = 28;
        self.child.signal(SIGWINCH).is_ok()
    }

    /// What is left of a job is killed when this is dropped.
    #[cfg(not(unix))]
    fn is_group_running(&self) -> bool {
        false
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.has_ended {
            return;
        }
        let start = Instant::now();
        while self.deserves_grace && start.elapsed() < GRACE && self.is_leader_running() {
            std::thread::sleep(POLL);
        }
        // This fails if nothing is left to kill.
        let _ = self.child.start_kill();
    }
}
