//! The client for Claude, in Anthropic's Messages protocol.

mod blocks;
mod builder;
mod decode;
mod encode;
mod models;

pub use builder::{Anthropic, AnthropicBuilder};
pub(super) use decode::MessagesDecoder;
