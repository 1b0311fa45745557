//! The client for OpenAI and the servers that speak its protocols.

mod api;
mod builder;
mod client;
mod decode;
mod encode;
mod habits;

pub use api::Api;
pub use builder::OpenAiBuilder;
pub use client::OpenAi;
pub(super) use decode::{ChatDecoder, ResponsesDecoder};
