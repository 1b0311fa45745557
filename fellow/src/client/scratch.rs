//! What a client keeps from one request of a run to the next.

use std::{any::Any, sync::Mutex};

use crate::sync::lock;

/// A place that lives as long as a run, where a client leaves the last request that it encoded.
/// The run's next request most likely extends that one.
#[derive(Default)]
pub(crate) struct Scratch(Mutex<Option<Box<dyn Any + Send>>>);

#[cfg_attr(not(feature = "transport"), allow(dead_code))]
impl Scratch {
    pub(crate) fn take<T: Any>(&self) -> Option<Box<T>> {
        lock(&self.0).take()?.downcast().ok()
    }

    pub(crate) fn keep<T: Any + Send>(&self, value: Box<T>) {
        *lock(&self.0) = Some(value);
    }
}
