//! A run on a task of its own.

use std::{
    future::poll_fn,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    task::Poll,
    thread::{self, ThreadId},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::task::AbortHandle;
use tracing::{Instrument, instrument::WithSubscriber};

use super::{engine, options::RunOptions};
use crate::{
    call::RunState,
    client::Usage,
    error::{Error, ErrorKind},
    event::Feed,
    host_code::panic_message,
    sync::lock,
};

/// The run as a future that gives its end to the feed, however it ends.
pub(super) fn feeding(
    options: RunOptions,
    run: Arc<RunState>,
    feed: Arc<Feed>,
) -> BoxFuture<'static, ()> {
    let end = End { run, feed };
    let running = async move {
        let run = engine::run(options, end.run.clone());
        match AssertUnwindSafe(run).catch_unwind().await {
            Ok(ended) => end.feed.end(ended),
            Err(panic) => end.fail(format!("the run panicked: {}", panic_message(&*panic))),
        }
    };
    Box::pin(running.in_current_span().with_current_subscriber())
}

struct End {
    run: Arc<RunState>,
    feed: Arc<Feed>,
}

impl End {
    fn fail(&self, message: String) {
        let conversation = self.run.conversation.clone();
        let unrecorded = self.run.reception.close();
        let error = Error::new(ErrorKind::Cancelled, message);
        self.feed.end(Err(error.left_by(
            conversation,
            Usage::default(),
            unrecorded,
        )));
    }
}

impl Drop for End {
    fn drop(&mut self) {
        // A feed keeps the first end that it is given.
        self.fail("the run's task was dropped".to_owned());
    }
}

/// A task whose future is dropped with this handle, and not at some later time. So its conversation
/// is free as soon as the handle is gone.
pub(super) struct OwnedTask {
    shared: Arc<Polled>,
    task: AbortHandle,
}

struct Polled {
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    /// The thread that is polling it now.
    thread: Mutex<Option<ThreadId>>,
}

impl OwnedTask {
    pub(super) fn spawn(future: BoxFuture<'static, ()>) -> Self {
        let shared = Arc::new(Polled {
            future: Mutex::new(Some(future)),
            thread: Mutex::default(),
        });
        let polled = shared.clone();
        let task = tokio::spawn(poll_fn(move |cx| {
            let mut future = lock(&polled.future);
            *lock(&polled.thread) = Some(thread::current().id());
            let poll = future
                .as_mut()
                .map_or(Poll::Ready(()), |future| future.poll_unpin(cx));
            *lock(&polled.thread) = None;
            poll
        }));
        let task = task.abort_handle();
        Self { shared, task }
    }
}

impl Drop for OwnedTask {
    fn drop(&mut self) {
        self.task.abort();
        // If the run's own handler drops this, the abort drops the future once that poll is over.
        if *lock(&self.shared.thread) == Some(thread::current().id()) {
            return;
        }
        let future = lock(&self.shared.future).take();
        drop(future);
    }
}
