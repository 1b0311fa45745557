//! What a run reports: the events that follow from the journal, and the live ones beside them.

mod derive;
mod feed;
mod kinds;
mod outcome;
pub mod timeline;
mod watch;

#[cfg(feature = "ui")]
pub(crate) use derive::events_of;
pub(crate) use derive::nest;
pub(crate) use feed::{Cursor, Feed, Pace};
pub(crate) use kinds::EventTime;
pub use kinds::{Event, Progress};
pub use outcome::Outcome;
pub use watch::Watch;
