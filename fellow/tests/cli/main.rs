//! The config as a library, and the `fellow` binary as a real process against a model on loopback.

#[path = "../mcp/authority.rs"]
mod authority;
#[path = "../support/server.rs"]
mod server;

#[cfg(unix)]
mod always;
mod approvals;
mod catalog;
#[cfg(unix)]
mod chat;
mod config_files;
mod custom_code;
mod finding_config;
mod going_on;
mod init;
#[cfg(unix)]
mod interrupted;
mod limits;
mod login;
mod mcp;
mod original;
mod overrides;
#[cfg(target_os = "linux")]
mod piped;
#[cfg(unix)]
mod privacy;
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
mod scripts;
mod secrets;
mod show;
mod trust;
#[cfg(unix)]
mod untrusted;
mod user_config;
