//! Commands: their inputs, their policies, and the registry that holds them.

#[cfg(feature = "scripts")]
mod declarations;
mod definition;
mod hook;
mod input;
pub mod policy;
mod registry;
mod search;
mod state;
#[doc(hidden)]
pub mod support;
mod work;

#[cfg(feature = "scripts")]
pub(crate) use declarations::{Detail, declarations};
pub use definition::Command;
pub(crate) use definition::{Purpose, SubAgent};
pub(crate) use hook::MapOutput;
pub use hook::{Draft, Hook, NextRequest, Verdict};
pub(crate) use input::{Accepted, AnswerReader, Refusal};
pub use input::{CallArguments, CommandInput};
pub use registry::Registry;
pub use state::State;
pub(crate) use state::States;
pub(crate) use work::Work;
