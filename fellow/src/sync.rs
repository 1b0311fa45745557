//! Locking that outlives a panic, and waiting for a condition.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

/// Handlers may panic, and the run goes on. No lock is held across their code, so what a lock
/// guards is sound even when it is poisoned.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Completes when `check` gives a value. Whoever changes what it looks at calls `notify_waiters`.
pub(crate) async fn until<T>(changed: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        // Made before the check, so that it sees a change that comes in between.
        let change = changed.notified();
        if let Some(value) = check() {
            return value;
        }
        change.await;
    }
}
