//! The messages that a model is sent: the history, with a summary in place of its oldest turns.

use std::{collections::BTreeSet, sync::Arc};

use crate::message::{Message, Role};

/// A first prompt up to this size is kept for good, as it often sets the scene for later ones.
const KEPT_OPENING_SIZE: usize = 2_000;
pub(crate) const SUMMARY_HEADING: &str = "Summary of the earlier part of this conversation:\n";

#[derive(Default)]
pub(crate) struct View {
    history: Vec<Message>,
    /// Shared with a request in flight. Nothing is added meanwhile, so it is extended in place.
    messages: Arc<Vec<Message>>,
    size: usize,
    summary: String,
    /// Where the part of the history starts that no summary stands for.
    first_kept: usize,
    opening: Option<usize>,
    task: Option<usize>,
    plan: Option<usize>,
    system_messages: Vec<usize>,
}

impl View {
    pub(super) fn push(&mut self, message: Message) {
        self.size += message.size();
        Arc::make_mut(&mut self.messages).push(message.clone());
        self.history.push(message);
    }

    pub(super) fn push_prompt(&mut self, message: Message) {
        if message.role() == Role::User {
            let index = Some(self.history.len());
            if self.task.is_none() && message.size() <= KEPT_OPENING_SIZE {
                self.opening = index;
            }
            self.task = index;
        } else {
            self.system_messages.push(self.history.len());
        }
        self.push(message);
    }

    pub(super) fn push_plan(&mut self, plan: &str) {
        self.plan = Some(self.history.len());
        self.push(Message::user(format!(
            "The current plan, which replaces any earlier one:\n{plan}"
        )));
    }

    /// Lets `summary` stand for the history before `first_kept`, unless that is no turn's start.
    pub(super) fn summarize(&mut self, summary: &str, first_kept: usize) -> Option<()> {
        let kept = self
            .history
            .get(first_kept..)
            .filter(|_| first_kept >= self.first_kept)?;
        if kept.first().is_some_and(|first| first.role() == Role::Tool) {
            return None;
        }
        let mut pinned = BTreeSet::from_iter(self.system_messages.iter().copied());
        pinned.extend([self.opening, self.task, self.plan].into_iter().flatten());
        let mut messages: Vec<_> = pinned
            .range(..first_kept)
            .map(|&index| self.history[index].clone())
            .collect();
        messages.push(Message::user(format!("{SUMMARY_HEADING}{summary}")));
        messages.extend_from_slice(kept);
        self.size = messages.iter().map(Message::size).sum();
        (self.messages, self.first_kept) = (Arc::new(messages), first_kept);
        summary.clone_into(&mut self.summary);
        Some(())
    }

    /// Whether no summary may replace this message of the history.
    pub(crate) fn is_pinned(&self, index: usize) -> bool {
        [self.opening, self.task, self.plan].contains(&Some(index))
            || self.history[index].role() == Role::System
    }

    pub(crate) fn is_task(&self, index: usize) -> bool {
        self.task == Some(index)
    }

    pub(crate) fn messages(&self) -> &Arc<Vec<Message>> {
        &self.messages
    }

    pub(crate) fn history(&self) -> &[Message] {
        &self.history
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
