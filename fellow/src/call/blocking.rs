//! Gives a sync handler a thread, lets it wait for what is async, and keeps track of those that
//! outlive their call.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{Arc, Mutex, Weak},
};

use tokio::{
    runtime::{self, Handle},
    sync::{Semaphore, oneshot},
};

use super::context::Context;
use crate::{
    error::Error,
    host_code::{must_not_block, panic_message},
    output::{CommandError, CommandOutput},
    sync::lock,
};

/// Handlers take at most a quarter of tokio's blocking pool, which files and name look-ups need
/// too. Any more get a thread of their own.
static POOL_SHARE: Semaphore = Semaphore::const_new(128);

/// Sync handlers that were given up on, but cannot be stopped. They are kept for the process, since
/// a conversation may be opened again while one runs.
static STRAGGLERS: Mutex<Vec<Straggler>> = Mutex::new(Vec::new());

struct Straggler {
    conversation: Arc<str>,
    idempotency_key: String,
    command: String,
    running: Weak<()>,
}

type Handled = Result<CommandOutput, CommandError>;

/// The name of a command that still runs in this context's conversation, past its call's end.
pub(super) fn any_straggler(context: &Context) -> Option<String> {
    let uid = context.run().uid();
    find_straggler(|straggler| straggler.conversation == uid)
}

/// A copy of a conversation has the same key for the call, so it gets the same answer.
pub(super) fn is_straggling(idempotency_key: &str) -> bool {
    find_straggler(|straggler| straggler.idempotency_key == idempotency_key).is_some()
}

fn find_straggler(is_wanted: impl Fn(&Straggler) -> bool) -> Option<String> {
    let mut stragglers = lock(&STRAGGLERS);
    stragglers.retain(|straggler| straggler.running.strong_count() > 0);
    let found = stragglers.iter().find(|straggler| is_wanted(straggler))?;
    Some(found.command.clone())
}

/// Gives the message of a panic as the error.
pub(super) async fn run(
    work: Box<dyn FnOnce() -> Handled + Send>,
    context: &Context,
) -> Result<Handled, String> {
    let alive = Arc::new(());
    let _watch = Watch {
        running: Arc::downgrade(&alive),
        context,
    };
    let span = tracing::Span::current();
    let (sender, receiver) = oneshot::channel();
    let job = move || {
        // Its call may have been given up on while it stood in the queue.
        if sender.is_closed() {
            return;
        }
        let handled = catch_unwind(AssertUnwindSafe(|| span.in_scope(work)));
        drop(alive);
        let _ = sender.send(handled.map_err(|panic| panic_message(&*panic)));
    };

    if let Ok(share) = POOL_SHARE.try_acquire() {
        tokio::task::spawn_blocking(move || {
            job();
            drop(share);
        });
    } else {
        let runtime = Handle::current();
        let spawned = std::thread::Builder::new().spawn(move || {
            let _entered = runtime.enter();
            job();
        });
        if let Err(error) = spawned {
            return Ok(Err(
                CommandError::new("not run: there is no thread for it").with_source(error)
            ));
        }
    }
    let shutting_down = |_| {
        Ok(Err(CommandError::new(
            "not run: the runtime is shutting down",
        )))
    };
    receiver.await.unwrap_or_else(shutting_down)
}

/// Notes the handler as a straggler if its call ends first.
struct Watch<'a> {
    running: Weak<()>,
    context: &'a Context,
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if self.running.strong_count() == 0 {
            return;
        }
        let command = self.context.node().map_or("", |node| node.call().name());
        let straggler = Straggler {
            conversation: self.context.run().uid(),
            idempotency_key: self.context.idempotency_key(),
            command: command.to_owned(),
            running: self.running.clone(),
        };
        lock(&STRAGGLERS).push(straggler);
    }
}

/// Blocks this thread on the future of the async method `method`.
pub(super) fn block_on<T: Send>(
    context: &Context,
    method: &str,
    future: impl Future<Output = T> + Send,
) -> Result<T, Error> {
    let would_hang = || {
        Error::setup(format!(
            "`{method}_blocking` is for a sync handler: in async code, use `{method}(..).await`, \
             and for a policy implement the async `Policy` trait"
        ))
    };
    if must_not_block() {
        return Err(would_hang());
    }
    if let Some(runtime) = context.runtime() {
        // Tokio has no way to ask whether a thread may block. It panics on one that may not.
        let blocking = AssertUnwindSafe(|| runtime.block_on(future));
        return catch_unwind(blocking).map_err(|_| would_hang());
    }
    // A unit test calls the fn directly, perhaps on a runtime's thread, where nothing may block.
    let on_own_runtime = || {
        let own = runtime::Builder::new_current_thread().enable_all().build();
        own.map(|own| own.block_on(future))
    };
    std::thread::scope(|scope| scope.spawn(on_own_runtime).join())
        .unwrap_or_else(|panic| resume_unwind(panic))
        .map_err(|error| Error::setup("cannot start a runtime").with_source(error))
}
