//! The entry that takes a conversation back to one of the user's messages.
//!
//! Only what the root agent has read goes back. The calls, the account of effects, the decisions and
//! the spending go on, so a rewind costs no more than what it drops.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::subject::Misplaced;
use crate::{
    journal::{
        effect::LeftOutEffect,
        facts::Facts,
        stop::Stop,
        thread::Phase,
        view::{Mark, View},
    },
    message::{Message, Role},
};

/// How the conversation stands once it has been taken back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rewind {
    /// How many of the user's messages stay, with those that steered a run.
    pub(crate) kept: usize,
    /// What ran in the part that is left behind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) effects: Vec<LeftOutEffect>,
    /// The ids of earlier effects of which the model heard only in that part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) untold: Vec<String>,
    /// The ids of a failed script's effects that were left to later scripts then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) untaken: Vec<String>,
    /// The messages of that part which still hold, such as the result of an earlier call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) messages: Vec<Message>,
    /// The earlier value of each note that has changed, which is null if there was none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) notes: BTreeMap<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) plan: Option<String>,
}

/// Where one of the user's messages entered the view.
pub(crate) struct Checkpoint {
    pub(crate) mark: Mark,
    /// The position of the entry that put it there, which is later than its own if it had to wait.
    pub(crate) position: Option<usize>,
}

impl Checkpoint {
    /// For the message that is about to enter this view.
    pub(in crate::journal) fn before_next(view: &View) -> Self {
        Self {
            mark: view.mark(),
            position: None,
        }
    }
}

/// Whether the user wrote it, so that the conversation can be taken back to it.
pub(crate) fn is_users(message: &Message) -> bool {
    message.role() == Role::User && !message.is_from_fellow()
}

impl Facts {
    /// Gives this position to the checkpoints that its entry has made.
    pub(super) fn place_checkpoints(&mut self, position: usize) {
        let newest_first = self.root.checkpoints.iter_mut().rev();
        for checkpoint in newest_first.take_while(|checkpoint| checkpoint.position.is_none()) {
            checkpoint.position = Some(position);
        }
    }

    pub(super) fn rewind(&mut self, rewind: &Rewind, position: usize) -> Result<(), Misplaced> {
        let thread = &mut self.root;
        if thread.turn().is_some() || !thread.unread_steering.is_empty() {
            return Err("a call before it has no result, or a message is unread");
        }
        let is_part_of_a_turn =
            |message: &Message| message.role() == Role::Tool || !message.calls().is_empty();
        if rewind.messages.iter().any(is_part_of_a_turn) {
            return Err("a message that it keeps has calls, or is a result");
        }
        let checkpoint = thread.checkpoints.get(rewind.kept);
        let checkpoint = checkpoint.ok_or("it names a message that is not there")?;
        thread.view.rewind(&checkpoint.mark);
        thread.checkpoints.truncate(rewind.kept);
        for message in &rewind.messages {
            match message.role() {
                Role::System => thread.view.push_standing(message.clone()),
                _ => thread.view.push(message.clone()),
            }
        }
        for (key, value) in &rewind.notes {
            thread.set_note(key, value);
        }
        thread.plan.clone_from(&rewind.plan);
        thread.phase = Phase::Answered;
        thread.last_reply = None;
        thread.ending = Some((Stop::Finished, None));
        thread.earlier_pieces.clear();
        thread.measured = None;
        thread.news.clear();
        thread.forget_faults();

        for (ids, is_untaken) in [(&rewind.untold, false), (&rewind.untaken, true)] {
            for index in self.indexes_of(ids) {
                self.account.open_anew(index, |doubt| {
                    doubt.heard_by.clear();
                    doubt.is_untaken = is_untaken;
                });
            }
        }
        self.warn_of(&rewind.effects)?;
        for left_out in &rewind.effects {
            let index = self.calls.index_of(&left_out.effect.id);
            match index.and_then(|index| self.account.get(index)) {
                // It knows the calls above and beneath it, which a settlement may clear too.
                Some(doubt) if doubt.is_unresolved() => {
                    let index = doubt.effect.node.index;
                    self.account
                        .open_anew(index, |doubt| doubt.is_narrowed = false);
                }
                _ => self.inherit(left_out, position),
            }
        }
        Ok(())
    }
}
