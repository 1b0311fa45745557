//! The handle through which a host reads a conversation, and adds to it between runs.

mod copy;
mod deciding;
mod follower;
mod fork;
mod handle;
mod prompt;
mod session;

pub(crate) use deciding::check_edit;
pub use deciding::{Approve, Deny};
pub(crate) use follower::Follower;
pub use handle::Conversation;
pub(crate) use prompt::{NEW_PROMPT, check_prompt};
pub(crate) use session::Session;
