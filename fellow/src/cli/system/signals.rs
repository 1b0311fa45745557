//! Ctrl-C, which stops a run, and the signals that end the process.

use std::{
    io, process,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use tokio_util::sync::CancellationToken;

use super::{os, terminal};
use crate::{cli::exit::Exit, sync::lock};

/// How long output that nobody reads may hold up a stop.
const MAX_BLOCKED_TIME: Duration = Duration::from_secs(2);
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(in crate::cli) struct Signals {
    terminated: CancellationToken,
    interrupted: Arc<Mutex<CancellationToken>>,
}

impl Signals {
    /// Listens from this call on. It must be called within a runtime that has threads of its own.
    pub(in crate::cli) fn listen() -> io::Result<Self> {
        let mut interrupts = os::interrupts()?;
        let termination = os::termination()?;
        let terminated = CancellationToken::new();
        let signals = Self {
            interrupted: Arc::new(Mutex::new(terminated.child_token())),
            terminated,
        };
        let own = signals.clone();
        tokio::spawn(async move {
            while interrupts.recv().await.is_some() {
                own.interrupted().cancel();
                own.exit_if_output_blocks();
            }
        });
        let own = signals.clone();
        tokio::spawn(async move {
            termination.await;
            own.terminated.cancel();
            own.exit_if_output_blocks();
        });
        Ok(signals)
    }

    /// Cancelled by Ctrl-C, and when the process is to end.
    pub(in crate::cli) fn interrupted(&self) -> CancellationToken {
        lock(&self.interrupted).clone()
    }

    /// Cancelled when the process is to end.
    pub(in crate::cli) fn terminated(&self) -> &CancellationToken {
        &self.terminated
    }

    /// Forgets any Ctrl-C so far.
    pub(in crate::cli) fn forget_interrupt(&self) {
        *lock(&self.interrupted) = self.terminated.child_token();
    }

    /// A run that is stuck in a write cannot stop by itself. Its journal is safe in any case.
    fn exit_if_output_blocks(&self) {
        let signals = self.clone();
        thread::spawn(move || {
            while signals.interrupted().is_cancelled() {
                if terminal::blocked_time() > MAX_BLOCKED_TIME {
                    process::exit(Exit::Interrupted as i32);
                }
                thread::sleep(CHECK_INTERVAL);
            }
        });
    }
}
