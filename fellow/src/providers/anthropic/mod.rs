//! The client for Claude, in Anthropic's Messages protocol.

mod blocks;
mod builder;
mod client;
mod decode;
mod encode;
mod models;

pub use builder::AnthropicBuilder;
pub use client::Anthropic;
pub(super) use decode::MessagesDecoder;
