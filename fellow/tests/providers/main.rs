//! The clients for hosted models, against servers on loopback.

mod adapting;
mod anthropic;
mod caching;
mod chat;
mod choosing;
mod cost;
mod documents;
mod endings;
mod environment;
mod extraction;
mod failures;
mod gemini;
mod limits;
mod models;
mod output;
mod protocol;
mod reasoning;
mod recorded;
mod recorded_native;
mod requests;
mod responses;
mod rules;
mod runs;
mod schemas;
mod secrets;
#[path = "../support/server.rs"]
mod server;
mod setup;
mod spec;
mod state;
mod streams;
mod strict;
mod switching;
mod thoughts;
mod wire;
mod wordings;
