//! The config as a library, and the `fellow` binary as a real process against a model on loopback.
#![cfg(feature = "cli")]

#[path = "../support/server.rs"]
mod server;

mod approvals;
mod catalog;
mod config_files;
mod custom_code;
mod mcp;
mod original;
mod project;
mod runs;
mod scaffolds;
mod schema;
mod secrets;
mod trust;
