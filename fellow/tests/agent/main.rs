//! Commands, conversations and the agent, through the public API.

mod airline;
mod approvals;
mod arguments;
mod bulk;
mod compaction;
mod consent;
mod context;
mod continuing;
mod control;
#[cfg(unix)]
mod crashes;
mod failures;
mod fixtures;
#[path = "format-2/mod.rs"]
mod format_2;
#[cfg(feature = "openai")]
mod http;
mod limits;
mod methods;
mod nesting;
mod policies;
mod properties;
mod readers;
mod recovery;
mod released;
mod replay;
mod retries;
mod runs;
mod schemas;
mod search;
mod seeing;
#[cfg(feature = "openai")]
#[path = "../support/server.rs"]
mod server;
mod service;
mod simulator;
mod spans;
mod storage;
mod sub_agents;
mod summaries;
mod typed_output;
#[cfg(feature = "ui")]
mod ui;
