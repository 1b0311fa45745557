//! A command's JSON Schema. Validating, repairing and making the portable form are separate jobs.
//!
//! A schema that was [derived](derived) from a Rust type is checked here, by what serde will do with
//! the value. A [foreign](foreign) one is checked as JSON Schema defines. Repair serves both.

mod conform;
mod constraint;
pub(crate) mod derived;
pub(crate) mod foreign;
#[cfg(feature = "transport")]
pub(crate) mod forms;
mod keywords;
mod merge;
mod node;
mod pattern;
mod portable;
mod problem;
mod repair;
mod rule;
mod shape;
mod types;
#[cfg(feature = "scripts")]
pub(crate) mod typescript;
mod validate;
pub(crate) mod walk;

pub(crate) use node::Graph;
pub(crate) use portable::is_object;
pub(crate) use problem::Problems;
pub(crate) use repair::repair;
