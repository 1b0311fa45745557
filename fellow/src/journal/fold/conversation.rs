//! The entries about a conversation as a whole.

use std::sync::Arc;

use super::subject::{Misplaced, Subject};
use crate::{
    journal::{account::Found, entry::Entry, facts::Facts, record::Record, stage::Stage},
    message::Message,
};

const NOT_IN_DOUBT: Misplaced = "it names no call whose outcome is unknown";

impl Facts {
    pub(super) fn apply_to_conversation(
        &mut self,
        record: &Record,
        position: usize,
    ) -> Result<Subject, Misplaced> {
        match &record.entry {
            Entry::Conversation { uid, .. } | Entry::Branched { uid, .. } if uid.is_empty() => {
                return Err("its uid is empty");
            }
            Entry::Conversation { version, uid } => {
                self.version = *version;
                self.uid = uid.as_str().into();
                self.created_at = record.time;
            }
            Entry::Format { version } => self.version = *version,
            Entry::Branched {
                uid,
                effects,
                left_out_cost,
            } => {
                self.warn_of(effects)?;
                for left_out in effects {
                    self.inherit(left_out, position);
                }
                let left_out = effects.iter().map(|left_out| left_out.effect.clone());
                self.effects_after_fork.extend(left_out);
                self.branch_off(*left_out_cost);
                for index in self.calls.waiting.clone() {
                    self.calls.note_whether_waiting(index);
                }
                self.uid = uid.as_str().into();
            }
            Entry::Rewound(rewind) => self.rewind(rewind, position)?,
            Entry::Moved { token } => self.moved = Some(token.clone()),
            Entry::Arrived => self.moved = None,
            Entry::Metadata { key, value } => {
                let metadata = Arc::make_mut(&mut self.metadata);
                match value {
                    Some(value) => metadata.insert(key.clone(), value.clone()),
                    None => metadata.remove(key),
                };
            }
            Entry::Signal {
                name,
                value,
                key,
                sent,
            } => {
                self.signals.keep(name, value, key.as_deref(), *sent);
            }
            // Only the status follows from these.
            Entry::Dismissed { .. }
            | Entry::Halted { .. }
            | Entry::Attempt { .. }
            | Entry::StartRefused => {}
            Entry::OutcomeSettled { id } => {
                if let Some(index) = self.calls.index_of(id) {
                    self.account.end(index);
                }
            }
            Entry::ResultUnread { id } => self.leave_unread(id, position)?,
            Entry::OutcomeFound { id, message } => {
                let index = self.calls.index_of(id).ok_or(NOT_IN_DOUBT)?;
                let found = message.clone().map(Found::hooked);
                self.account.resolve(index, found);
            }
            Entry::OutcomeSupplied { id, message } => self.supply_outcome(id, message.as_ref())?,
            _ => return Err("it is not about the conversation"),
        }
        Ok(Subject::default())
    }

    fn supply_outcome(&mut self, id: &str, result: Option<&Message>) -> Result<(), Misplaced> {
        let index = self.calls.index_of(id).ok_or(NOT_IN_DOUBT)?;
        if let Some(call) = self
            .calls
            .get_mut(index)
            .filter(|call| call.result().is_none())
        {
            let node = call.node.clone();
            match result {
                Some(result) => call.stage = Stage::Supplied(result.clone()),
                None => self.take_back_start(index),
            }
            self.calls.note_whether_waiting(index);
            self.wake(&node);
            return Ok(());
        }
        let doubt = self.account.get(index).ok_or(NOT_IN_DOUBT)?;
        self.settled.push((doubt.effect.clone(), result.cloned()));
        let found = result.cloned().map(|message| Found {
            message,
            is_raw: true,
            whole: None,
        });
        self.account.resolve(index, found);

        // A call that waits on this one's account may need no approval now.
        let waiting = self.calls.waiting.iter();
        let waiting = waiting.filter_map(|&call| self.calls.open(call));
        let freed =
            waiting.filter(|call| !call.in_background && call.doubts_shown.contains(&index));
        for node in freed.map(|call| call.node.clone()).collect::<Vec<_>>() {
            self.wake(&node);
        }
        Ok(())
    }
}
