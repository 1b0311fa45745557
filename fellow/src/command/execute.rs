//! Runs a handler under its timeout, and survives whatever it does.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::task::JoinHandle;

use super::{Command, CommandError, CommandOutput, Context, IntoOutput, Work};
use crate::{message::ERROR_PREFIX, sync::lock};

/// How long a cancelled handler has to hand in a result, which then is not lost.
const GRACE: Duration = Duration::from_millis(200);

/// Sync handlers that were given up on, but cannot be stopped. They are kept for the process, since
/// a conversation may be opened again while one runs.
static STRAGGLERS: Mutex<Vec<Straggler>> = Mutex::new(Vec::new());

struct Straggler {
    conversation: Arc<str>,
    command: String,
    running: Weak<()>,
}

/// The name of a command that still runs in this context's conversation, past its call's end.
pub(super) fn straggler(context: &Context) -> Option<String> {
    let mut stragglers = lock(&STRAGGLERS);
    stragglers.retain(|straggler| straggler.running.strong_count() > 0);
    let found = stragglers
        .iter()
        .find(|straggler| straggler.conversation == context.scope().lineage);
    found.map(|straggler| straggler.command.clone())
}

/// `None` if the call was cancelled before it had a result.
pub(super) async fn execute(
    command: &Command,
    handler: Box<dyn FnOnce(Context) -> Work + Send>,
    context: &Context,
) -> Option<CommandOutput> {
    let name = command.name();
    let work = match catch_panic(|| handler(context.clone())) {
        Ok(work) => work,
        Err(panic) => return Some(panicked(name, &panic)),
    };
    let is_blocking = matches!(work, Work::Blocking(_));
    let mut handling = std::pin::pin!(
        AssertUnwindSafe(async {
            match work {
                Work::Async(future) => future.await,
                Work::Blocking(work) => on_blocking_pool(work, name, context).await,
            }
        })
        .catch_unwind()
        .map(|handled| match handled {
            Ok(result) => result.into_output(),
            Err(panic) => panicked(name, &panic_message(&*panic)),
        })
    );

    let timeout = context.timeout_of(command);
    let cancel_unless_done = context.token().drop_guard_ref();
    tokio::select! {
        biased;
        output = &mut handling => {
            cancel_unless_done.disarm();
            Some(output)
        }
        () = context.cancelled() => tokio::time::timeout(GRACE, handling).await.ok(),
        () = context.scope().clock.sleep(timeout) => {
            // A handler that ends at once when it is cancelled can tell how far it came.
            context.token().cancel();
            let last = if is_blocking { None } else { handling.now_or_never() };
            let last = last.as_ref().and_then(|last| last.text().strip_prefix(ERROR_PREFIX));
            let (fate, last) = (fate(command, is_blocking), last.unwrap_or_default());
            Some(CommandOutput::error(format!("`{name}` timed out after {timeout:?}{fate}{last}")))
        }
    }
}

/// What has become of a handler that timed out.
fn fate(command: &Command, is_blocking: bool) -> &'static str {
    match is_blocking {
        true => ". It cannot be stopped and may still be running, so its outcome is unknown.",
        false if command.is_read_only() => " and was stopped.",
        false => " and was stopped. It may have done part of its work.",
    }
}

type Handled = Result<CommandOutput, CommandError>;

async fn on_blocking_pool(
    work: Box<dyn FnOnce() -> Handled + Send>,
    name: &str,
    context: &Context,
) -> Handled {
    struct Watch<'a> {
        task: JoinHandle<Handled>,
        running: Weak<()>,
        name: &'a str,
        context: &'a Context,
    }
    impl Drop for Watch<'_> {
        fn drop(&mut self) {
            if self.running.strong_count() > 0 {
                // This stops only a task that is still queued.
                self.task.abort();
                let (conversation, running) =
                    (self.context.scope().lineage.clone(), self.running.clone());
                lock(&STRAGGLERS).push(Straggler {
                    conversation,
                    command: self.name.to_owned(),
                    running,
                });
            }
        }
    }

    let (alive, span) = (Arc::new(()), tracing::Span::current());
    let running = Arc::downgrade(&alive);
    context.allow_blocking();
    let task = tokio::task::spawn_blocking(move || {
        let _alive = alive;
        span.in_scope(work)
    });
    let mut watch = Watch {
        task,
        running,
        name,
        context,
    };
    match (&mut watch.task)
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Ok(handled) => handled,
        Err(Ok(panic)) => Ok(panicked(name, &panic_message(&*panic))),
        Err(Err(shutdown)) => Err(shutdown.into()),
    }
}

fn panicked(name: &str, message: &str) -> CommandOutput {
    CommandOutput::error(format!("`{name}` panicked: {message}"))
}

/// Runs the host's code, and gives the message of a panic in it.
pub(super) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| panic_message(&*panic))
}

pub(super) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("no message").to_owned()
}
