//! The client for Gemini, in its own `generateContent` protocol.

mod builder;
mod client;
mod decode;
mod encode;
mod models;
mod parts;

pub use builder::GeminiBuilder;
pub use client::Gemini;
pub(super) use decode::GenerateDecoder;
