//! The handle through which a host reads a conversation, and sends to it.

mod catch_up;
mod copy;
mod deciding;
mod follower;
mod fork;
mod handle;
mod inbox;
mod kept;
mod left_out;
mod letter;
mod prompt;
mod reception;
mod rewind;
mod send;
mod session;
mod signal;
mod stored;
mod verdict;

pub use deciding::{Approve, ApproveAll, Deny};
pub(crate) use follower::Follower;
pub use handle::Conversation;
#[cfg(feature = "ui")]
pub(crate) use letter::Content;
pub(crate) use prompt::{NEW_PROMPT, check_prompt};
pub(crate) use reception::{Arrivals, Reception};
#[cfg(feature = "ui")]
pub(crate) use rewind::entries_to_rewind;
pub(crate) use session::{Identity, Session};
pub use signal::Signal;
pub(crate) use signal::check_name as check_signal_name;
pub(crate) use verdict::check_edit;
