//! Runs the agent: on one task, or in a chat.

mod chat;
mod display;
mod instructions;
mod log;
mod reports;
mod runner;
mod task;
mod waits;

pub(super) use chat::chat;
pub(super) use task::task;
