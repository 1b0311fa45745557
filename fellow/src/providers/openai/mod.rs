//! The client for OpenAI and the servers that speak its protocols.

mod api;
mod builder;
mod chat;
mod encode;
mod habits;
mod messages;
mod models;
mod responses;
mod tally;

pub use api::Api;
pub use builder::{OpenAi, OpenAiBuilder};
pub(super) use chat::ChatDecoder;
pub(super) use responses::ResponsesDecoder;
