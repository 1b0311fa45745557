//! Commands, and the one path that every call to them takes.

mod clock;
mod context;
mod definition;
mod hook;
mod host_code;
mod input;
pub(crate) mod path;
pub mod policy;
mod registry;
mod schema;
mod search;
mod state;
#[doc(hidden)]
pub mod support;

#[cfg(feature = "mcp")]
pub(crate) use clock::Clock;
pub use context::{Context, ContextBuilder, Memory};
pub(crate) use context::{
    Hold, Host, Ledger, Limits, MAX_DEPTH, Meter, Rules, Scope, whole_answer,
};
pub use definition::Command;
pub(crate) use definition::{Purpose, SubAgent};
pub use hook::{Draft, Hook, NextRequest, Verdict};
pub(crate) use host_code::{host_code, panic_message};
pub use input::CommandInput;
pub(crate) use input::{Accepted, AnswerReader};
pub use registry::Registry;
pub use state::State;
