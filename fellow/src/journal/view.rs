//! The messages that a model is sent: the history, with a summary in place of its oldest turns.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use serde_json::json;

use super::kept::Kept;
use crate::{
    error::RefusedInput,
    message::{Call, Message, Role},
    text::head_and_tail,
};

/// A first prompt up to this size is kept for good, as it often sets the scene for later ones.
const KEPT_OPENING_SIZE: usize = 2_000;
pub(crate) const SUMMARY_HEADING: &str = "Summary of the earlier part of this conversation:\n";
pub(crate) const REFUSED_TEXT: &str = "[This was left out, since the provider refused it.]";
const SHORTENED_ARGUMENTS: &str = "your arguments, shortened after the call to save room";

#[derive(Default)]
pub(crate) struct View {
    history: Vec<Message>,
    /// The history in the form in which each message is sent.
    sent: Vec<Message>,
    /// Shared with a request in flight. Nothing is added meanwhile, so it is extended in place.
    messages: Arc<Vec<Message>>,
    size: usize,
    summary: Arc<str>,
    /// Where the part of the history starts that no summary stands for.
    first_kept: usize,
    /// The messages before that which are sent all the same.
    kept_before: Vec<usize>,
    /// How much of the history was in a request that the provider answered.
    accepted: usize,
    opening: Option<usize>,
    task: Option<usize>,
    plan: Option<usize>,
    /// System messages, and what else must outlast every summary.
    standing: BTreeSet<usize>,
    /// The results that were cut, by the id that their call has in its reply.
    kept: HashMap<String, Kept>,
    /// Whether a summary has replaced a result, or one has been shortened.
    has_lost_a_result: bool,
}

/// What it takes to put a view back as it was.
pub(crate) struct Mark {
    length: usize,
    summary: Arc<str>,
    first_kept: usize,
    kept_before: Vec<usize>,
    pinned: [Option<usize>; 3],
}

impl View {
    pub(super) fn push(&mut self, message: Message) {
        self.size += message.size();
        Arc::make_mut(&mut self.messages).push(message.clone());
        self.sent.push(message.clone());
        self.history.push(message);
    }

    pub(super) fn push_prompt(&mut self, message: Message) {
        if message.role() == Role::System {
            return self.push_standing(message);
        }
        if message.role() == Role::User && !message.is_from_fellow() {
            let index = Some(self.history.len());
            if self.task.is_none() && message.size() <= KEPT_OPENING_SIZE {
                self.opening = index;
            }
            self.task = index;
        }
        self.push(message);
    }

    pub(super) fn push_standing(&mut self, message: Message) {
        self.standing.insert(self.history.len());
        self.push(message);
    }

    pub(super) fn push_plan(&mut self, plan: &str) {
        self.plan = Some(self.history.len());
        let text = format!("The current plan, which replaces any earlier one:\n{plan}");
        self.push(Message::user(text).written_by_fellow());
    }

    pub(super) fn mark_accepted(&mut self) {
        self.accepted = self.history.len();
    }

    /// Lets `summary` stand for the history before `first_kept`, unless that is no turn's start.
    pub(super) fn summarize(&mut self, summary: &str, first_kept: usize) -> Option<()> {
        let kept = self.sent.get(first_kept..)?;
        let parts_a_turn = kept.first().is_some_and(|first| first.role() == Role::Tool);
        if parts_a_turn || first_kept < self.first_kept {
            return None;
        }
        let mut replaced = self.sent[self.first_kept..first_kept].iter();
        self.has_lost_a_result |= replaced.any(|message| message.role() == Role::Tool);
        self.kept_before = self.pinned().range(..first_kept).copied().collect();
        self.first_kept = first_kept;
        self.summary = summary.into();
        self.assemble(true);
        Some(())
    }

    /// Makes the messages anew, after a change of the summary.
    fn assemble(&mut self, has_summary: bool) {
        let pinned = self.kept_before.iter().map(|&index| &self.sent[index]);
        let mut messages: Vec<_> = pinned.cloned().collect();
        if has_summary {
            let summary = format!("{SUMMARY_HEADING}{}", self.summary);
            messages.push(Message::user(summary).written_by_fellow());
        }
        messages.extend_from_slice(&self.sent[self.first_kept..]);
        self.size = messages.iter().map(Message::size).sum();
        self.messages = Arc::new(messages);
    }

    pub(super) fn mark(&self) -> Mark {
        Mark {
            length: self.history.len(),
            summary: self.summary.clone(),
            first_kept: self.first_kept,
            kept_before: self.kept_before.clone(),
            pinned: [self.opening, self.task, self.plan],
        }
    }

    /// Drops the messages since the mark, and any summary since then, which may tell of them.
    pub(super) fn rewind(&mut self, mark: &Mark) {
        let dropped = self.sent.split_off(mark.length);
        self.history.truncate(mark.length);
        self.standing.split_off(&mark.length);
        self.accepted = self.accepted.min(mark.length);
        [self.opening, self.task, self.plan] = mark.pinned;
        if Arc::ptr_eq(&self.summary, &mark.summary) {
            self.size -= dropped.iter().map(Message::size).sum::<usize>();
            let kept = self.messages.len() - dropped.len();
            return Arc::make_mut(&mut self.messages).truncate(kept);
        }
        self.summary = mark.summary.clone();
        self.first_kept = mark.first_kept;
        self.kept_before.clone_from(&mark.kept_before);
        self.assemble(self.first_kept > 0 || !self.summary.is_empty());
    }

    pub(crate) fn since(&self, mark: &Mark) -> &[Message] {
        &self.history[mark.length..]
    }

    /// The messages since the mark that outlast every summary.
    pub(crate) fn standing_since(&self, mark: &Mark) -> impl Iterator<Item = &Message> {
        let standing = self.standing.range(mark.length..);
        standing.map(|&index| &self.history[index])
    }

    pub(super) fn leave_out(&mut self, input: RefusedInput, indices: &[usize]) -> Option<()> {
        self.alter(indices, |message| match input {
            RefusedInput::Media => message.without_media(),
            RefusedInput::Reasoning => message.without_opaque(),
            RefusedInput::Prompt => with_text(&message, REFUSED_TEXT),
        })
    }

    pub(super) fn shorten(&mut self, max_bytes: usize, indices: &[usize]) -> Option<()> {
        let mut shortened_ones = indices.iter().filter_map(|&index| self.sent.get(index));
        self.has_lost_a_result |= shortened_ones.any(|message| message.role() == Role::Tool);
        self.alter(indices, |message| {
            let text = head_and_tail(&message.text(), max_bytes).into_owned();
            let calls = message
                .calls()
                .iter()
                .map(|call| shortened(call, max_bytes));
            let calls = calls.collect();
            // What a provider signed is no longer what is sent.
            message.with_text(text).with_calls(calls).without_opaque()
        })
    }

    /// Changes how these messages of the history are sent, unless there is no such message.
    fn alter(&mut self, indices: &[usize], change: impl Fn(Message) -> Message) -> Option<()> {
        if indices.iter().any(|&index| index >= self.sent.len()) {
            return None;
        }
        for &index in indices {
            self.sent[index] = change(self.sent[index].clone());
            let place = if index >= self.first_kept {
                Some(self.messages.len() - (self.sent.len() - index))
            } else {
                self.kept_before.binary_search(&index).ok()
            };
            if let Some(place) = place {
                Arc::make_mut(&mut self.messages)[place] = self.sent[index].clone();
            }
        }
        self.size = self.messages.iter().map(Message::size).sum();
        Some(())
    }

    pub(super) fn keep(&mut self, call_id: &str, whole: Kept) {
        self.kept.insert(call_id.to_owned(), whole);
    }

    pub(crate) fn kept(&self, call_id: &str) -> Option<&Kept> {
        self.kept.get(call_id)
    }

    /// Whether there is more of some result than the next request has.
    pub(crate) fn has_more_to_read(&self) -> bool {
        self.has_lost_a_result || !self.kept.is_empty()
    }

    fn pinned(&self) -> BTreeSet<usize> {
        let mut pinned = self.standing.clone();
        pinned.extend([self.opening, self.task, self.plan].into_iter().flatten());
        pinned
    }

    /// Whether no summary may replace this message of the history.
    pub(crate) fn is_pinned(&self, index: usize) -> bool {
        [self.opening, self.task, self.plan].contains(&Some(index))
            || self.standing.contains(&index)
    }

    pub(crate) fn pinned_size(&self) -> usize {
        let pinned = self.pinned().into_iter();
        pinned.map(|index| self.sent[index].size()).sum()
    }

    pub(crate) fn is_task(&self, index: usize) -> bool {
        self.task == Some(index)
    }

    /// Whether the provider has answered a request that had this message of the history.
    pub(crate) fn was_accepted(&self, index: usize) -> bool {
        index < self.accepted
    }

    /// The messages of the history that the next request has, each with its place in the history.
    pub(crate) fn in_request(&self) -> impl Iterator<Item = (usize, &Message)> {
        let indices = self.kept_before.iter().copied();
        let indices = indices.chain(self.first_kept..self.sent.len());
        indices.map(|index| (index, &self.sent[index]))
    }

    pub(crate) fn messages(&self) -> &Arc<Vec<Message>> {
        &self.messages
    }

    pub(crate) fn history(&self) -> &[Message] {
        &self.history
    }

    pub(crate) fn sent(&self) -> &[Message] {
        &self.sent
    }

    /// The size of [`Self::messages`].
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn summary(&self) -> &str {
        &self.summary
    }

    pub(crate) fn first_kept(&self) -> usize {
        self.first_kept
    }

    pub(crate) fn task(&self) -> Option<&Message> {
        self.history.get(self.task?)
    }
}

/// The message in its place and with its calls, but with this as all its content.
fn with_text(message: &Message, text: &str) -> Message {
    let mut changed = Message::new(message.role(), text.to_owned());
    changed = changed.with_calls(message.calls().to_vec());
    if let Some(id) = message.call_id() {
        changed = changed.with_call_id(id.to_owned());
    }
    if message.is_error() {
        changed = changed.into_error();
    }
    changed
}

/// The call with arguments of at most `max_bytes`, which must still be a JSON object.
fn shortened(call: &Call, max_bytes: usize) -> Call {
    if call.arguments().len() <= max_bytes {
        return call.clone();
    }
    let mut room = max_bytes;
    loop {
        let kept = head_and_tail(call.arguments(), room);
        let arguments = json!({SHORTENED_ARGUMENTS: kept}).to_string();
        if arguments.len() <= max_bytes || room == 0 {
            return Call::new(call.id(), call.name(), arguments);
        }
        room = room / 4 * 3;
    }
}
