//! A command's JSON Schema. Validating, repairing and making the portable form are separate jobs.
//!
//! A schema that was [derived](derived) from a Rust type is checked here, by what serde will do with
//! the value. A [foreign](foreign) one is checked by a full validator. Repair serves both.

mod constraint;
pub(crate) mod derived;
pub(crate) mod foreign;
#[cfg(feature = "transport")]
#[allow(dead_code)]
pub(crate) mod forms;
mod merge;
mod node;
mod pattern;
mod portable;
mod problem;
mod repair;
mod shape;
mod types;
mod validate;
pub(crate) mod walk;

pub(crate) use node::{FLATTENED_FROM, Graph};
pub(crate) use portable::is_object;
pub(crate) use problem::Problems;
pub(crate) use repair::repair;
