//! The one path of every call, whoever makes it:
//!
//! look up, parse and repair, validate, policies, wait, record the start, run, map, record the result.

mod check;
mod consent;
mod edit;
mod execute;
mod finish;
mod nested;
mod recover;
mod stages;
mod ticket;
mod worker;

pub(crate) use finish::{present, report};
pub(crate) use stages::{ask_ahead, take};
