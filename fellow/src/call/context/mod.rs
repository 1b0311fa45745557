//! What a command can reach while it runs.

mod ask;
mod blocking;
mod builder;
mod frame;
mod ledger;
mod memory;
mod meter;
mod nest;
mod replay;
mod report;
mod rules;
mod scope;

pub use builder::ContextBuilder;
pub use frame::Context;
pub(crate) use frame::MAX_DEPTH;
pub(crate) use ledger::Ledger;
pub(super) use ledger::UnderWay;
pub use memory::Memory;
pub(crate) use meter::{Limits, Meter};
pub(crate) use nest::Hold;
pub(super) use nest::Nest;
pub(super) use replay::{Replay, Replayed};
pub(crate) use rules::Rules;
pub(crate) use scope::{Host, Scope, whole_answer};
