//! A conversation is a journal: an append-only list of entries, from which all else follows.

mod account;
mod attempts;
mod briefing;
mod call_state;
mod calls;
mod decision;
mod due;
mod effect;
mod entry;
mod facts;
mod fold;
mod import;
mod kept;
mod label;
mod log;
mod node;
mod pending;
mod readings;
mod record;
mod repeats;
pub(crate) mod report;
mod scripts;
mod shared;
mod signals;
mod spending;
mod stage;
mod stop;
mod thread;
mod view;
mod writer;

pub(crate) use account::{Account, Doubt, DoubtKind, Found, Owner};
pub(crate) use call_state::{CallState, INTERRUPTED, Overtaken, SideAnswer};
pub use decision::DecisionRecord;
pub use effect::SideEffect;
pub(crate) use effect::{Effect, LeftOutEffect, LeftOutOutcome};
pub use entry::SideRequest;
pub(crate) use entry::{
    DueWork, Ending, Entry, HaltCause, NamedCall, NoticeCause, Overrides, Promise, Question,
    Remarks, Start, Succession,
};
pub(crate) use facts::{Facts, Halt};
pub(crate) use fold::{Detail, OPEN_IN_THE_ORIGINAL, Rewind, Subject, is_users, late_result};
pub(crate) use import::import;
pub(crate) use kept::{Kept, RecordSource, whole_line};
pub use label::Label;
pub(crate) use label::label_of;
pub(crate) use log::Journal;
pub(crate) use node::{CallIndex, CallNode, Caller, SLEEP, WAIT_FOR};
pub use pending::{PendingCall, WaitingFor};
pub(crate) use readings::{GroupReadings, Reading};
pub(crate) use record::{Record, Time, new_uid};
pub(crate) use shared::SharedJournal;
pub(crate) use spending::Spending;
pub(crate) use stage::{Approved, Stage};
pub use stop::Stop;
pub(crate) use thread::{Phase, Thread, Turn};
pub(crate) use view::{REFUSED_TEXT, SUMMARY_HEADING, View};
pub(crate) use writer::{Chore, Writer};
