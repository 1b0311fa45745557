//! The config as a library, and the `fellow` binary as a real process against a model on loopback.

#[path = "../support/server.rs"]
mod server;

mod approvals;
mod catalog;
#[cfg(unix)]
mod chat;
mod config_files;
mod custom_code;
mod going_on;
mod init;
mod mcp;
mod original;
#[cfg(unix)]
mod process;
mod project;
#[cfg(unix)]
mod pty;
#[cfg(unix)]
mod questions;
mod runs;
mod scaffolds;
mod schema;
mod secrets;
mod trust;
#[cfg(unix)]
mod untrusted;
