//! Give a language model typed commands, and run the loop that uses them.

mod client;
mod error;
mod message;

pub use async_trait::async_trait;
pub use {schemars, serde, serde_json};

pub use client::{Client, CommandSpec, Delta, Finish, Reply, Request, Usage};
pub use error::{Error, ErrorKind};
pub use message::{Call, Image, Message, Part, Role};
