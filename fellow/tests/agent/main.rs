//! Commands, conversations and the agent, through the public API.

mod approvals;
mod arguments;
mod compaction;
mod context;
#[cfg(unix)]
mod crashes;
mod failures;
mod fixtures;
#[cfg(feature = "openai")]
mod http;
mod limits;
mod methods;
mod policies;
mod properties;
mod recovery;
mod replay;
mod retries;
mod runs;
mod schemas;
mod search;
#[cfg(feature = "openai")]
#[path = "../support/server.rs"]
mod server;
mod spans;
mod storage;
mod sub_agents;
mod typed_output;
#[cfg(feature = "ui")]
mod ui;
mod valid_view;
