//! A command's JSON Schema. Validating, repairing and making the portable form are separate jobs.
//!
//! A schema that was [derived](derived) from a Rust type is checked here, by what serde will do with
//! the value. A [foreign](foreign) one is checked by a full validator. Repair serves both.

mod constraint;
pub(super) mod derived;
pub(super) mod foreign;
mod merge;
mod node;
mod pattern;
mod portable;
mod problem;
mod repair;
mod shape;
mod types;
mod validate;
mod walk;

pub(super) use node::{FLATTENED_FROM, Graph};
pub(super) use portable::is_object;
pub(super) use problem::Problems;
pub(super) use repair::repair;
