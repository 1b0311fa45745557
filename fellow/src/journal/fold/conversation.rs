//! The entries about a conversation as a whole.

use std::{fmt::Write, sync::Arc};

use super::subject::{Misplaced, Subject};
use crate::{
    journal::{
        calls::Unsettled,
        effect::SideEffect,
        entry::{Entry, Start},
        facts::Facts,
        node::CallNode,
        record::Record,
        stage::Stage,
    },
    message::{Call, Message},
    text::excerpt,
};

const MAX_QUOTED: usize = 300;
const MAX_LISTED_EFFECTS: usize = 100;

impl Facts {
    pub(super) fn apply_to_conversation(&mut self, record: &Record) -> Result<Subject, Misplaced> {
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
            Entry::Branched { uid, effects } => {
                self.uid = uid.as_str().into();
                self.inherit(effects)?;
            }
            Entry::Metadata { key, value } => {
                let metadata = Arc::make_mut(&mut self.metadata);
                match value {
                    Some(value) => metadata.insert(key.clone(), value.clone()),
                    None => metadata.remove(key),
                };
            }
            Entry::OutcomeSettled { id } => drop(self.calls.unsettled.shift_remove(id)),
            Entry::OutcomeSupplied { id, message } => self.supply_outcome(id, message.as_ref())?,
            _ => return Err("it is not about the conversation"),
        }
        Ok(Subject::default())
    }

    fn supply_outcome(&mut self, id: &str, result: Option<&Message>) -> Result<(), Misplaced> {
        let unsettled = self.calls.unsettled.shift_remove(id);
        let unsettled = unsettled.ok_or("it names no call whose outcome is unknown")?;
        match self.calls.get_mut(unsettled.node.index) {
            Some(call) if call.result().is_none() => {
                call.take_back_start();
                if let Some(result) = result {
                    call.stage = Stage::Supplied(result.clone());
                }
                self.is_unfinished = true;
            }
            _ => self.settled.push((unsettled, result.cloned())),
        }
        Ok(())
    }

    /// Takes in what happened in the part of the conversation that a fork has cut off.
    fn inherit(&mut self, effects: &[SideEffect]) -> Result<(), Misplaced> {
        if effects.is_empty() {
            return Ok(());
        }
        if self.root.turn().is_some() {
            return Err("a call before it has no result");
        }
        for effect in effects {
            let index = self.calls.reserve(&effect.id);
            if effect.result.is_some() {
                self.calls.unsettled.shift_remove(&effect.id);
                continue;
            }
            let call = Call::new(&effect.id, &effect.name, &effect.arguments);
            let unsettled = Unsettled {
                node: Arc::new(CallNode::of_code(index, call, None, &self.uid)),
                start: Start {
                    key: Some(effect.key.clone()),
                    ..Start::default()
                },
            };
            self.calls.unsettled.insert(effect.id.clone(), unsettled);
        }
        let warning = Message::user(describe(effects)).written_by_fellow();
        self.root.view.push_standing(warning);
        self.effects_after_fork.extend_from_slice(effects);
        Ok(())
    }
}

fn describe(effects: &[SideEffect]) -> String {
    let mut text = "This conversation was taken back to here. These calls had run after this \
                    point. They have happened and were not undone, so do not make them again \
                    unless you are asked to:"
        .to_owned();
    for effect in effects.iter().take(MAX_LISTED_EFFECTS) {
        let arguments = excerpt(&effect.arguments, MAX_QUOTED);
        let result = excerpt(effect.result().unwrap_or("(outcome unknown)"), MAX_QUOTED);
        let _ = write!(text, "\n- {} {arguments} gave: {result}", effect.name);
    }
    if let Some(more @ 1..) = effects.len().checked_sub(MAX_LISTED_EFFECTS) {
        let _ = write!(text, "\n- and {more} more");
    }
    text
}
