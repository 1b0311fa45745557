//! A small model that runs in the process.

mod architecture;
mod attention;
mod builder;
mod cache;
mod checksum;
mod client;
mod constraint;
mod draft;
mod engine;
mod files;
mod grammar;
mod hub;
mod hub_home;
mod llama;
mod progress;
mod prompt;
mod quantize;
mod settings;
mod template;
mod vocabulary;
mod worker;

pub use builder::LocalBuilder;
pub use client::Local;
pub use progress::LocalProgress;
