//! Switches for the circumstances in which Fellow is known to pay twice.
//!
//! They are off, unless `FELLOW_SIM_TRIGGERS` is `all` or lists their names.

use std::{env, sync::LazyLock};

#[derive(Debug, Clone, Copy)]
pub(super) enum Trigger {
    /// The model retries in other words, or after an approver has changed the call.
    RewordedRetry,
    /// A handler pays, and then panics or returns the error of a broken connection.
    UnannouncedLoss,
    /// The model retries a batch or a sub-agent that has failed.
    RetriedBatch,
    /// The model retries an idempotent call that was cut short.
    RetriedIdempotent,
    /// The host settles a call whose retry is already recorded.
    SettledDuringRetry,
    /// A deploy renames a command, or changes what it promises.
    ChangedCommand,
    /// The model does not heed what a fork tells it.
    RepeatInFork,
}

impl Trigger {
    pub(super) fn is_on(self) -> bool {
        static ON: LazyLock<String> =
            LazyLock::new(|| env::var("FELLOW_SIM_TRIGGERS").unwrap_or_default());
        *ON == "all" || !ON.is_empty() && ON.contains(&format!("{self:?}"))
    }
}
