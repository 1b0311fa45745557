//! The one path of every call, whoever makes it, and the context in which a call runs.
//!
//! [`next`](next::next) says what a call's next step is, and [`ActiveCall`] carries it out.
//! Commands, calls and agents refer to each other: a command may be an agent, and a call's context
//! reaches the agent that made it.

mod active_call;
mod approver;
mod blocking;
mod check;
mod clock;
mod concurrency;
mod consent;
mod context;
mod context_builder;
mod edit;
mod execute;
mod findings;
mod finish;
mod frame;
mod gate;
mod likeness;
mod memory;
mod nest;
mod nested;
mod next;
mod present;
mod reconcile;
mod replay;
mod report;
mod rules;
mod run_state;
mod script_pass;
mod side_question;
mod stand_in;
mod survey;
mod telling;
mod twin;
mod wait;
mod withdraw;

pub(crate) use active_call::ActiveCall;
pub(crate) use check::why_unservable;
pub use context::Context;
pub use context_builder::ContextBuilder;
pub(crate) use frame::MAX_DEPTH;
pub(crate) use likeness::plain;
pub use memory::Memory;
pub(crate) use nest::Hold;
pub(crate) use next::may_run_again;
pub(crate) use present::present;
pub(crate) use rules::Rules;
pub(crate) use run_state::RunState;
#[cfg(feature = "scripts")]
pub(crate) use script_pass::ScriptPass;
#[cfg(feature = "mcp")]
pub(crate) use script_pass::script_of;
pub(crate) use stand_in::StandIn;
