//! The one path of every call, whoever makes it:
//!
//! look up, parse and repair, validate, policies, wait, record the start, run, map, record the result.

mod check;
mod clock;
mod consent;
mod context;
mod edit;
mod execute;
mod finish;
mod likeness;
mod nested;
mod present;
mod recover;
mod stages;
mod ticket;
mod withdraw;
mod worker;

#[cfg(feature = "mcp")]
pub(crate) use clock::Clock;
pub use context::{Context, ContextBuilder, Memory};
pub(crate) use context::{
    Hold, Host, Ledger, Limits, MAX_DEPTH, Meter, Rules, Scope, whole_answer,
};
pub(crate) use present::present;
pub(crate) use stages::{ask_ahead, take};
pub(crate) use withdraw::report;
