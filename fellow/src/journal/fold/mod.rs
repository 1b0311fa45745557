//! Keeps the facts up to date, one entry at a time.
//!
//! An entry that does not fit leaves them as they were.

mod call;
mod conversation;
mod effects;
mod fork;
mod status;
mod subject;
mod thread;

pub(crate) use fork::OPEN_IN_THE_ORIGINAL;
pub(super) use subject::Misplaced;
pub(crate) use subject::{Detail, Subject};

use super::{entry::Entry, facts::Facts, record::Record};

impl Facts {
    /// Takes in the record at this position in the journal.
    pub(super) fn apply(&mut self, record: &Record, position: usize) -> Result<Subject, Misplaced> {
        if (position == 0) != matches!(record.entry, Entry::Conversation { .. }) {
            return Err("a conversation has one header, as its first entry");
        }
        let subject = match &record.entry {
            Entry::Conversation { .. }
            | Entry::Format { .. }
            | Entry::Branched { .. }
            | Entry::Metadata { .. }
            | Entry::Moved { .. }
            | Entry::Arrived
            | Entry::ResultUnread { .. }
            | Entry::OutcomeFound { .. }
            | Entry::OutcomeSettled { .. }
            | Entry::OutcomeSupplied { .. } => self.apply_to_conversation(record, position)?,
            Entry::CallMade { .. }
            | Entry::CallStarted { .. }
            | Entry::CallNotStarted { .. }
            | Entry::CallFinished { .. }
            | Entry::ApprovalAsked(_)
            | Entry::ApprovalGiven { .. }
            | Entry::ApprovalDenied { .. }
            | Entry::ResultAsked { .. }
            | Entry::ResultSupplied { .. }
            | Entry::SideAnswer { .. } => self.apply_to_call(record, position)?,
            _ => self.apply_to_thread(record, position)?,
        };
        self.update_status(record, &subject);
        self.updated_at = record.time;
        Ok(subject)
    }
}
