//! `OpenAi` against servers on loopback.

mod chat;
mod failures;
mod reasoning;
mod recorded;
mod requests;
mod responses;
mod secrets;
#[path = "../support/server.rs"]
mod server;
mod setup;
mod strict;
mod wire;
