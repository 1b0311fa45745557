//! The tests that kill a process at 200 points, for any kind of store.

mod harness;
pub(crate) mod nested;
pub(crate) mod payments;
#[cfg(feature = "scripts")]
pub(crate) mod script;

pub(crate) use harness::Backend;
