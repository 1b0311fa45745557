//! The handle through which a host reads a conversation, and adds to it between runs.

mod branch;
mod deciding;
mod handle;
mod prompt;
mod session;

pub use deciding::{Approve, Deny};
pub use handle::Conversation;
pub(crate) use prompt::{NEW_PROMPT, check_prompt};
pub(crate) use session::Session;
