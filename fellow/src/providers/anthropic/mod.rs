//! The client for Claude, in Anthropic's Messages protocol.

mod blocks;
mod builder;
mod counts;
mod decode;
mod encode;
mod models;
mod strict;

pub use builder::{Anthropic, AnthropicBuilder};
pub(super) use decode::MessagesDecoder;
