//! The entries about what one agent says and is told.

use std::sync::Arc;

use foldhash::HashSet;

use super::subject::{Detail, Misplaced, Subject};
use crate::{
    client::{Reply, Usage},
    journal::{
        calls::CallProgress,
        entry::{Ending, Entry, NoticeCause},
        facts::{Facts, is_legal_id},
        node::CallNode,
        record::Record,
        stop::Stop,
        thread::Thread,
    },
    message::{Message, Role},
};

const NO_SUCH_MESSAGE: Misplaced = "it names a message that is not there";

impl Facts {
    pub(super) fn apply_to_thread(&mut self, record: &Record) -> Result<Subject, Misplaced> {
        let id = record.agent.as_deref();
        let mut subject = Subject::default();
        if let Some(id) = id {
            let agent = self.calls.open(id).ok_or("its sub-agent is not at work")?;
            subject.call = Some(agent.node.clone());
            subject.is_first = !self.agents.contains_key(id);
        }
        let needs_results = matches!(
            record.entry,
            Entry::Reply(_) | Entry::Summary { .. } | Entry::Added { .. }
        );
        if needs_results && self.thread(id).turn().is_some() {
            return Err("a call before it has no result");
        }

        let agent = subject.call.as_ref();
        match &record.entry {
            Entry::Prompt { message, key, run } => {
                check_prompt(message)?;
                if message.role() == Role::User && id.is_none() {
                    self.overtake_open_calls();
                }
                self.prompt_keys.extend(key.clone());
                self.thread_mut(id).prompt(message.clone(), run.as_deref());
            }
            Entry::Reply(reply) => self.reply(reply, agent)?,
            Entry::Usage { usage, model, cost } => {
                self.spend(agent, *usage, model.as_deref(), *cost);
            }
            Entry::Notice { cause, text } => {
                if *cause == NoticeCause::SettledOutcome && !self.settled.is_empty() {
                    self.settled.remove(0);
                }
                self.thread_mut(id).notice(*cause, text);
            }
            Entry::Note { key, value, call } => {
                self.thread_mut(id).set_note(key, value);
                if let Some(state) = call.as_ref().and_then(|id| self.calls.states.get_mut(id)) {
                    state.observations.writes.push((key.clone(), value.clone()));
                }
            }
            Entry::NoteRead { call, key } => {
                let value = self.thread(id).read_note(key.as_deref());
                let state = self.calls.states.get_mut(call).ok_or("it names no call")?;
                state.observations.reads.push((key.clone(), value));
            }
            Entry::RunEnded(ending) => subject.detail = Some(Box::new(self.end_run(id, ending))),
            entry => change_thread(self.thread_mut(id), entry)?,
        }
        if id.is_none() {
            self.note_progress(&record.entry);
        }
        Ok(subject)
    }

    pub(super) fn thread_mut(&mut self, agent: Option<&str>) -> &mut Thread {
        match agent {
            Some(id) => self.agents.entry(id.to_owned()).or_default(),
            None => &mut self.root,
        }
    }

    /// Keeps track of whether a restart should resume the conversation.
    fn note_progress(&mut self, entry: &Entry) {
        self.is_unfinished = match entry {
            Entry::Prompt { message, run, .. } if run.is_none() => match message.role() {
                Role::User => true,
                Role::Assistant => self.is_unfinished && self.root.turn().is_some(),
                _ => self.is_unfinished,
            },
            // Format 1 does not record the end of a run.
            Entry::Reply(_) if self.version == 1 => self.root.turn().is_some(),
            Entry::GaveUp if self.version == 1 => false,
            Entry::RunEnded(ending) => ending.stop == Stop::Stepped,
            Entry::Prompt { .. }
            | Entry::Steering { .. }
            | Entry::Reply(_)
            | Entry::Notice { .. }
            | Entry::RunResumed { .. } => true,
            _ => self.is_unfinished,
        };
    }

    fn overtake_open_calls(&mut self) {
        for id in &self.calls.background {
            if let Some(state) = self.calls.states.get_mut(id) {
                state.progress.is_overtaken |= state.progress.start.is_some();
            }
        }
        let ids = self.root.turn().into_iter();
        for id in ids.flat_map(|turn| turn.unfinished()) {
            let call = self.calls.get(id);
            let has_go_ahead = call.is_some_and(|call| self.calls.has_go_ahead(call));
            if let Some(state) = self.calls.states.get_mut(id) {
                let progress = &mut state.progress;
                progress.outlasts_the_prompt = has_go_ahead;
                progress.is_overtaken = true;
                progress
                    .made_under
                    .get_or_insert_with(|| self.root.overrides.clone());
            }
        }
    }

    fn reply(&mut self, reply: &Reply, agent: Option<&Arc<CallNode>>) -> Result<(), Misplaced> {
        let message = reply.message();
        if message.role() != Role::Assistant {
            return Err("a reply is an assistant message");
        }
        if !message.calls().iter().all(|call| is_legal_id(call.id())) {
            return Err("a call's id is blank or too long");
        }
        let nodes: Vec<_> = (0..message.calls().len())
            .map(|index| Arc::new(CallNode::of_reply(message, index, agent, &self.uid)))
            .collect();
        let mut fresh = HashSet::default();
        let mut ids = nodes.iter().map(|node| node.id.as_str());
        if !ids.all(|id| !self.calls.is_used(id) && fresh.insert(id)) {
            return Err("a call's id is used twice");
        }

        let ids = nodes.iter().map(|node| node.id.clone()).collect();
        self.thread_mut(agent.map(|agent| &*agent.id))
            .reply(reply, ids);
        self.spend(agent, reply.usage(), reply.model(), reply.cost());
        for (index, node) in nodes.into_iter().enumerate() {
            let progress = CallProgress {
                lost_arguments: reply.lost_arguments_of(index),
                ..CallProgress::default()
            };
            self.calls.insert(node, progress);
        }
        Ok(())
    }

    /// Counts a request for the agent that made it, and for every agent above.
    fn spend(
        &mut self,
        agent: Option<&Arc<CallNode>>,
        usage: Usage,
        model: Option<&str>,
        cost: Option<f64>,
    ) {
        self.root.spending.add(usage, model, cost);
        let Some(agent) = agent else { return };
        for node in agent.ancestors().chain([&**agent]) {
            if let Some(thread) = self.agents.get_mut(&node.id) {
                thread.spending.add(usage, model, cost);
            }
        }
    }

    fn end_run(&mut self, agent: Option<&str>, ending: &Ending) -> Detail {
        let pending = match agent {
            Some(_) => Vec::new(),
            None => self.pending(),
        };
        let thread = self.thread_mut(agent);
        thread.has_finished |= ending.stop == Stop::Finished;
        thread.ending = Some((ending.stop, ending.text.clone()));
        let last_reply = thread.last_reply.as_ref();
        Detail::Ended {
            last_reply: last_reply.map(|reply| reply.message().clone()),
            pending,
        }
    }
}

/// Takes in an entry that concerns its thread alone.
fn change_thread(thread: &mut Thread, entry: &Entry) -> Result<(), Misplaced> {
    match entry {
        Entry::Steering { message } => {
            check_prompt(message)?;
            thread.unread_steering.push(message.clone());
        }
        Entry::SteeringRead => thread.read_steering(),
        Entry::Added { messages } => {
            messages.iter().try_for_each(check_prompt)?;
            for message in messages {
                thread.view.push(message.clone());
            }
            thread.has_additions = true;
        }
        Entry::Plan { text } => thread.set_plan(text),
        Entry::Summary { text, first_kept } => {
            let summarized = thread.view.summarize(text, *first_kept);
            summarized.ok_or("it does not end between two turns")?;
            thread.measured = None;
        }
        Entry::LeftOut { input, messages } => {
            let left_out = thread.view.leave_out(*input, messages);
            left_out.ok_or(NO_SUCH_MESSAGE)?;
            thread.measured = None;
        }
        Entry::Shortened {
            max_bytes,
            messages,
        } => {
            let shortened = thread.view.shorten(*max_bytes, messages);
            shortened.ok_or(NO_SUCH_MESSAGE)?;
            thread.measured = None;
        }
        Entry::GaveUp => {
            thread.forget_faults();
            thread.faults.gave_up = true;
        }
        Entry::RunResumed { run } => {
            thread.overrides = Arc::new((**run).clone());
            thread.ending = None;
        }
        Entry::RunFailed { .. } => {}
        _ => return Err("it is not about an agent"),
    }
    Ok(())
}

fn check_prompt(message: &Message) -> Result<(), Misplaced> {
    if message.role() == Role::Tool || !message.calls().is_empty() {
        return Err("a prompt has no calls, and is no result");
    }
    Ok(())
}
