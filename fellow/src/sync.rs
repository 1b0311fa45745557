//! Locking that outlives a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Handlers may panic, and the run goes on. No lock is held across their code, so what a lock
/// guards is sound even when it is poisoned.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
