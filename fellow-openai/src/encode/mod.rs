//! Encodes the pieces of a request.

mod chat;
mod dialect;
mod message;
mod responses;
mod settings;
mod strict;

pub use chat::StandIns;
pub use dialect::Dialect;
pub use message::{Call, Message, Part, Role};
pub use settings::{Settings, ToolChoice};
