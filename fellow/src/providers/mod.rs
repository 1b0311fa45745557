//! The clients for hosted models. They are one client, and each adds its protocol.
#![cfg_attr(
    not(all(feature = "anthropic", feature = "gemini", feature = "openai")),
    allow(unused, reason = "each protocol uses only a part of what they share")
)]

#[cfg(feature = "anthropic")]
mod anthropic;
mod by_name;
mod client;
#[cfg(feature = "gemini")]
mod gemini;
#[cfg(feature = "openai")]
mod openai;
mod options;
mod preset;
mod protocol;
mod recorded;
mod transport;
mod wire;

#[cfg(feature = "anthropic")]
pub use anthropic::{Anthropic, AnthropicBuilder};
pub use by_name::client_for;
#[cfg(feature = "gemini")]
pub use gemini::{Gemini, GeminiBuilder};
#[cfg(feature = "openai")]
pub use openai::{Api, OpenAi, OpenAiBuilder};
#[cfg(feature = "yaml")]
pub(crate) use options::{Advice, Options};
pub use preset::Provider;
#[doc(hidden)]
pub use recorded::__read_body;
#[cfg(feature = "yaml")]
pub(crate) use transport::Key;
