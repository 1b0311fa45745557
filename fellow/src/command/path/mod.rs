//! The one path of every call, whoever makes it:
//!
//! look up, parse and repair, validate, policies, wait, record the start, run, map, record the result.

mod check;
mod consent;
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

pub(crate) use present::present;
pub(crate) use stages::{ask_ahead, take};
pub(crate) use withdraw::report;
