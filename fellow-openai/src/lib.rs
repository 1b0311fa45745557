//! The OpenAI wire protocols behind the `fellow` crate. Depend on `fellow` instead: nothing here
//! is stable.
//!
//! These are codecs, with no I/O. A [`Dialect`] encodes the messages, tools and [`Settings`] of a
//! request, and an [`Assembler`] reads the [`Reply`].

mod decode;
mod encode;
mod protocol;
mod reply;

pub use decode::{Assembler, Chat, Responses};
pub use encode::{Call, Dialect, Message, Part, Role, Settings, StandIns, ToolChoice};
pub use protocol::Protocol;
pub use reply::{Delta, Failure, Listener, Reply, ReplyCall, Usage};
