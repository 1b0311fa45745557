//! Runs the host's code on the run's own task, and survives a panic in it.

use std::{
    any::Any,
    cell::Cell,
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    task::Poll,
};

thread_local! {
    static MUST_NOT_BLOCK: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside the host's code on a task that others depend on.
pub(crate) fn must_not_block() -> bool {
    MUST_NOT_BLOCK.get()
}

/// Gives the message of a panic as the error.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let before = MUST_NOT_BLOCK.replace(true);
    let ended = catch_unwind(AssertUnwindSafe(work));
    MUST_NOT_BLOCK.set(before);
    ended.map_err(|panic| panic_message(&*panic))
}

/// [`catch_panic`] for a future.
pub(crate) async fn host_code<T>(work: impl Future<Output = T>) -> Result<T, String> {
    let mut work = pin!(work);
    poll_fn(|cx| match catch_panic(|| work.as_mut().poll(cx)) {
        Ok(polled) => polled.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> String {
    if let Some(text) = panic.downcast_ref::<&str>() {
        return (*text).to_owned();
    }
    let text = panic.downcast_ref::<String>();
    text.map_or("no message", String::as_str).to_owned()
}
