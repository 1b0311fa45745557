//! A running program, which takes all that it started with it when it ends.

use std::{
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::{
    process::{ChildStdout, Command},
    time::{sleep, timeout},
};

use super::{
    capture::Capture,
    os::{self, Group, OwnedPipe},
};
use crate::Context;

/// How long to read on after the end, since a process that left the group may hold the pipe open.
const LAST_OUTPUT_TIME: Duration = Duration::from_secs(1);

pub(super) enum Ending {
    Exited(ExitStatus),
    TimedOut,
    Cancelled,
}

pub(super) struct Child {
    group: KillOnDrop,
    output: ChildStdout,
}

struct KillOnDrop {
    leader: Box<dyn ChildWrapper>,
    is_killed: bool,
    _watcher: Option<os::Watcher>,
}

impl Child {
    /// Both streams share one pipe, which keeps their lines in order.
    pub(super) fn spawn(mut command: Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let output = ChildStdout::from_std(OwnedPipe::from(reader).into())?;
        command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        // A system without a shell still runs its programs.
        let watcher = os::watch_over(&mut command).ok();
        let leader = CommandWrap::from(command).wrap(Group).spawn()?;
        Ok(Self {
            group: KillOnDrop {
                _watcher: watcher,
                leader,
                is_killed: false,
            },
            output,
        })
    }

    pub(super) async fn finish(
        mut self,
        limit: Duration,
        capture: &mut Capture<'_>,
        ctx: &Context,
    ) -> io::Result<Ending> {
        let reading = async {
            capture.read(&mut self.output).await;
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            () = ctx.cancelled() => return Ok(Ending::Cancelled),
            // The leader alone: the group's own `wait` may wait for its background processes.
            status = self.group.leader.inner_mut().wait() => Ending::Exited(status?),
            () = sleep(limit) => Ending::TimedOut,
            never = reading => never,
        };
        self.group.kill();
        let rest = async { tokio::join!(capture.read(&mut self.output), self.group.leader.wait()) };
        let _ = timeout(LAST_OUTPUT_TIME, rest).await;
        Ok(ending)
    }
}

impl KillOnDrop {
    /// Only once, since the group's id is free for others afterwards.
    fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_killed, true) {
            // It fails if nothing is left to kill.
            let _ = self.leader.start_kill();
        }
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.kill();
    }
}
