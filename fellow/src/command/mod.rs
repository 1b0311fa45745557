//! Commands: their inputs, their policies, and the registry that holds them.

mod definition;
mod hook;
mod input;
pub mod policy;
mod registry;
mod search;
mod state;
#[doc(hidden)]
pub mod support;

pub use definition::Command;
pub(crate) use definition::{Purpose, SubAgent, Work};
pub(crate) use hook::MapOutput;
pub use hook::{Draft, Hook, NextRequest, Verdict};
pub(crate) use input::{Accepted, AnswerReader, Refusal};
pub use input::{CallArguments, CommandInput};
pub use registry::Registry;
pub use state::State;
pub(crate) use state::States;
