//! The client for Gemini, in its own `generateContent` protocol.

mod builder;
mod decode;
mod encode;
mod models;
mod parts;

pub use builder::{Gemini, GeminiBuilder};
pub(super) use decode::GenerateDecoder;
