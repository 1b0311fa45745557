//! A conversation is a journal: an append-only list of entries, from which all else follows.

mod branch;
mod calls;
mod deciding;
mod decision;
mod effect;
mod entry;
mod facts;
mod file;
mod fold;
mod handle;
mod import;
mod journal;
mod label;
mod node;
mod pending;
mod prompt;
mod record;
mod repeats;
mod session;
mod spending;
mod stop;
pub(crate) mod store;
mod thread;
mod view;
mod writer;

pub(crate) use calls::{CallProgress, CallState, INTERRUPTED, Unsettled, Wait};
pub use deciding::{Approve, Deny};
pub use decision::DecisionRecord;
pub use effect::SideEffect;
pub(crate) use entry::{
    Ending, Entry, NamedCall, NoticeCause, Overrides, Promise, Question, Start,
};
pub(crate) use facts::Facts;
pub use file::FileStore;
pub(crate) use fold::{Detail, Subject};
pub use handle::Conversation;
pub(crate) use journal::Journal;
pub use label::Label;
pub(crate) use node::{CallNode, Caller};
pub use pending::{PendingCall, WaitingFor};
pub(crate) use prompt::{NEW_PROMPT, check_prompt};
pub(crate) use record::Record;
pub(crate) use session::Session;
pub(crate) use spending::Spending;
pub use stop::Stop;
pub use store::{
    ConversationInfo, ConversationPage, ConversationQuery, ConversationStatus, Lease, PageCursor,
    Store,
};
pub(crate) use thread::{Phase, Thread, Turn};
pub(crate) use view::{REFUSED_TEXT, SUMMARY_HEADING, View};
pub(crate) use writer::Writer;
