//! The calls that one handler has under way, and when that handler must be parked.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::{
    journal::CallNode,
    sync::{lock, until},
};

/// Why a call has no result yet, and is left to a later run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    /// It waits for the host, or a call below it does.
    Waits,
    /// The run was stopped or cancelled, or can record no more.
    Stopped,
    /// The same, but its handler was cut short.
    Interrupted,
}

#[derive(Default)]
pub(super) struct Nest {
    counts: Mutex<Counts>,
    changed: Notify,
    /// Thousands of calls may be held, and no other change concerns them.
    closed: Notify,
}

#[derive(Default)]
struct Counts {
    running: usize,
    waiting: usize,
    stopped: usize,
    is_closed: bool,
    /// The calls whose futures the handler has dropped.
    dropped: Vec<Arc<CallNode>>,
}

/// Counts one call, for as long as it lives.
pub(super) struct Counted<'a> {
    nest: &'a Nest,
    hold: Option<Hold>,
}

impl Counts {
    fn of(&mut self, hold: Option<Hold>) -> &mut usize {
        match hold {
            None => &mut self.running,
            Some(Hold::Waits) => &mut self.waiting,
            Some(Hold::Stopped | Hold::Interrupted) => &mut self.stopped,
        }
    }
}

impl Nest {
    /// Counts a call as running, unless the handler has ended.
    pub(super) fn enter(&self) -> Option<Counted<'_>> {
        let mut counts = lock(&self.counts);
        if counts.is_closed {
            return None;
        }
        counts.running += 1;
        Some(Counted {
            nest: self,
            hold: None,
        })
    }

    pub(super) fn note_dropped(&self, call: Arc<CallNode>) {
        lock(&self.counts).dropped.push(call);
    }

    pub(super) fn take_dropped(&self) -> Vec<Arc<CallNode>> {
        std::mem::take(&mut lock(&self.counts).dropped)
    }

    pub(super) fn close(&self) {
        lock(&self.counts).is_closed = true;
        self.closed.notify_waiters();
    }

    pub(super) fn is_closed(&self) -> bool {
        lock(&self.counts).is_closed
    }

    /// Completes when a call is held, and none is running.
    pub(super) async fn held(&self) -> Hold {
        until(&self.changed, || {
            let counts = lock(&self.counts);
            match (counts.running, counts.stopped, counts.waiting) {
                (0, 1.., _) => Some(Hold::Stopped),
                (0, _, 1..) => Some(Hold::Waits),
                _ => None,
            }
        })
        .await
    }

    pub(super) fn is_idle(&self) -> bool {
        lock(&self.counts).running == 0
    }

    pub(super) fn running(&self) -> usize {
        lock(&self.counts).running
    }

    /// Notified whenever a call stops running.
    pub(super) fn changed(&self) -> &Notify {
        &self.changed
    }

    /// Completes when no call is running.
    pub(super) async fn idle(&self) {
        until(
            &self.changed,
            || if self.is_idle() { Some(()) } else { None },
        )
        .await;
    }
}

impl Counted<'_> {
    /// Counts the call as held. Only a clone of the handler's context sees this complete, when the
    /// handler itself has been dropped.
    pub(super) async fn hold(mut self, hold: Hold) {
        let nest = self.nest;
        {
            let mut counts = lock(&nest.counts);
            *counts.of(self.hold) -= 1;
            self.hold = Some(hold);
            *counts.of(self.hold) += 1;
        }
        nest.changed.notify_waiters();
        until(
            &nest.closed,
            || {
                if nest.is_closed() { Some(()) } else { None }
            },
        )
        .await;
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        *lock(&self.nest.counts).of(self.hold) -= 1;
        self.nest.changed.notify_waiters();
    }
}
