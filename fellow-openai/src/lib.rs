//! The OpenAI wire protocols behind the `fellow` crate. Depend on `fellow` instead: nothing here
//! is stable.
//!
//! A [`Dialect`] encodes each message and tool, an [`Envelope`] joins those bytes into a request,
//! and a [`Transport`] sends it and assembles the [`Reply`].

mod decode;
mod encode;
mod error;
mod reply;
mod transport;

pub use reqwest::Client as HttpClient;

#[doc(hidden)]
pub use decode::assemble_pieces;
pub use encode::{Body, Call, Dialect, Envelope, Message, Part, Role, Settings, ToolChoice};
pub use error::{BoxError, Error, ErrorKind};
pub use reply::{Delta, Finish, Reply, ReplyCall, Usage};
pub use transport::{Endpoint, Key, KeyCallback, Limits, Transport};

/// One of the two wire protocols.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// Chat Completions.
    Chat,
    /// Responses.
    Responses,
}
