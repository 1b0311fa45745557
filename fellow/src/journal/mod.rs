//! A conversation is a journal: an append-only list of entries, from which all else follows.

mod call_state;
mod calls;
mod decision;
mod effect;
mod entry;
mod facts;
mod fold;
mod import;
mod label;
mod log;
mod node;
mod pending;
mod record;
mod repeats;
mod shared;
mod spending;
mod stage;
mod stop;
mod thread;
mod view;
mod writer;

pub(crate) use call_state::{CallState, INTERRUPTED, Overtaken};
pub(crate) use calls::{Calls, Unsettled};
pub use decision::DecisionRecord;
pub use effect::SideEffect;
pub(crate) use entry::{
    Ending, Entry, NamedCall, NoticeCause, Overrides, Promise, Question, Start,
};
pub(crate) use facts::Facts;
pub(crate) use fold::{Detail, Subject};
pub(crate) use import::import;
pub use label::Label;
pub(crate) use label::label_of;
pub(crate) use log::Journal;
pub(crate) use node::{CallIndex, CallNode, Caller};
pub use pending::{PendingCall, WaitingFor};
pub(crate) use record::{Record, new_uid};
pub(crate) use shared::SharedJournal;
pub(crate) use spending::Spending;
pub(crate) use stage::{Approved, Stage};
pub use stop::Stop;
pub(crate) use thread::{Phase, Thread, Turn};
pub(crate) use view::{REFUSED_TEXT, SUMMARY_HEADING, View};
pub(crate) use writer::{Chore, Writer};
