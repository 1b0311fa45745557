//! The clients for hosted models.

#[cfg(feature = "openai")]
pub(crate) mod openai;

#[cfg(feature = "openai")]
pub use openai::{Api, OpenAi, OpenAiBuilder, Provider};
