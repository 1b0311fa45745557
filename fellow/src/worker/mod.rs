//! Finishes the work that is due in a store, so that a host needs no loop of its own.

mod definition;
mod queue;
mod schedule;
mod spawned;
mod turn;

pub use definition::Worker;
pub use spawned::SpawnedWorker;
