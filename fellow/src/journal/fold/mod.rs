//! Keeps the facts up to date, one entry at a time.
//!
//! An entry that does not fit leaves them as they were.

mod background;
mod call;
mod conversation;
mod effects;
mod fork;
mod rewind;
mod status;
mod subject;
mod thread;

pub(crate) use background::late_result;
pub(crate) use fork::OPEN_IN_THE_ORIGINAL;
pub(crate) use rewind::{Checkpoint, Rewind, is_users};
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
            | Entry::Rewound(_)
            | Entry::Metadata { .. }
            | Entry::Moved { .. }
            | Entry::Arrived
            | Entry::Signal { .. }
            | Entry::Dismissed { .. }
            | Entry::Halted { .. }
            | Entry::Attempt { .. }
            | Entry::StartRefused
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
            | Entry::WaitBegan { .. }
            | Entry::ResultSupplied { .. }
            | Entry::SideAnswer { .. } => self.apply_to_call(record, position)?,
            _ => self.apply_to_thread(record, position)?,
        };
        self.place_checkpoints(position);
        self.updated_at = record.time;
        self.update_status(record, &subject);
        if let Some(item) = &record.item {
            let refusal = match &record.entry {
                Entry::Dismissed { refusal } => refusal.clone(),
                _ => None,
            };
            self.items.insert(item.clone(), refusal);
        }
        Ok(subject)
    }
}
