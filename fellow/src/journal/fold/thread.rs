//! The entries about what one agent says and is told.

use std::sync::Arc;

use super::subject::{Detail, Misplaced, Subject};
use crate::{
    client::{Reply, Usage},
    journal::{
        entry::{Ending, Entry, NoticeCause, Overrides},
        facts::{Facts, Halt},
        node::{CallNode, full_id},
        record::Record,
        stop::Stop,
        thread::Thread,
    },
    message::{Message, Role},
};

const NO_SUCH_MESSAGE: Misplaced = "it names a message that is not there";

impl Facts {
    pub(super) fn apply_to_thread(
        &mut self,
        record: &Record,
        position: usize,
    ) -> Result<Subject, Misplaced> {
        let mut subject = Subject::default();
        if let Some(id) = &record.agent {
            let call = self.calls.open_by_id(id);
            let call = call.ok_or("its sub-agent is not at work")?;
            subject.call = Some(call.node.clone());
            subject.is_first = call.thread.is_none();
        }
        let agent = subject.call.as_deref();
        let needs_results = matches!(
            record.entry,
            Entry::Reply(_) | Entry::Summary { .. } | Entry::Added { .. }
        );
        if needs_results && self.thread(agent).turn().is_some() {
            return Err("a call before it has no result");
        }

        match &record.entry {
            Entry::Prompt { message, key, run } => {
                check_prompt(message)?;
                if message.role() == Role::User && agent.is_none() {
                    self.overtake_open_calls();
                }
                self.prompt_keys.extend(key.clone());
                self.thread_mut(agent)
                    .prompt(message.clone(), run.as_deref());
            }
            Entry::Steering { message, key } => {
                check_prompt(message)?;
                self.prompt_keys.extend(key.clone());
                self.thread_mut(agent).unread_steering.push(message.clone());
            }
            Entry::SteeringPrompted => {
                self.overtake_open_calls();
                self.root.take_steering_as_prompts();
            }
            Entry::Reply(reply) => self.reply(reply, subject.call.as_ref(), position)?,
            Entry::Usage {
                usage, model, cost, ..
            } => {
                self.spend(agent, *usage, model.as_deref(), *cost);
            }
            Entry::Instructions { message } => {
                self.briefings.set_instructions(agent, message.clone());
            }
            Entry::Commands { names } => self.briefings.set_commands(agent, names.clone()),
            Entry::Notice { cause, text } => {
                if *cause == NoticeCause::SettledOutcome && !self.settled.is_empty() {
                    let (effect, result) = self.settled.remove(0);
                    self.root.news.extend(result.map(|_| effect.node.index));
                }
                self.thread_mut(agent).notice(*cause, text);
            }
            Entry::Note { key, value, call } => {
                self.thread_mut(agent).set_note(key, value);
                let index = call.as_ref().and_then(|id| self.calls.index_of(id));
                if let Some(state) = index.and_then(|index| self.calls.get_mut(index)) {
                    state.observations.writes.push((key.clone(), value.clone()));
                }
            }
            Entry::NoteRead { call, key } => {
                let value = self.thread(agent).read_note(key.as_deref());
                let index = self.calls.index_of(call);
                let state = index.and_then(|index| self.calls.get_mut(index));
                let state = state.ok_or("it names no call")?;
                state.observations.reads.push((key.clone(), value));
            }
            Entry::RunEnded(ending) => subject.detail = Some(Box::new(self.end_run(agent, ending))),
            entry => change_thread(self.thread_mut(agent), entry)?,
        }
        Ok(subject)
    }

    /// The thread of the sub-agent that serves this open call, or else the root agent's.
    pub(super) fn thread_mut(&mut self, agent: Option<&CallNode>) -> &mut Thread {
        match agent.and_then(|agent| self.calls.get_mut(agent.index)) {
            Some(call) => call.thread.get_or_insert_default(),
            None => &mut self.root,
        }
    }

    fn overtake_open_calls(&mut self) {
        let is_frozen = self.halt == Some(Halt::Frozen);
        for index in self.calls.background.clone() {
            if let Some(call) = self.calls.get_mut(index)
                && (is_frozen || call.start.is_some())
            {
                call.overtake(is_frozen, false);
            }
        }
        if !is_frozen {
            self.detach_calls_in_a_wait();
        }
        for index in self
            .root
            .turn()
            .into_iter()
            .flat_map(|turn| turn.unfinished())
        {
            let call = self.calls.get(index);
            let has_go_ahead = call.is_some_and(|call| self.calls.has_go_ahead(call));
            if let Some(call) = self.calls.get_mut(index) {
                call.overtake(is_frozen, has_go_ahead);
                call.made_under
                    .get_or_insert_with(|| self.root.overrides.clone());
            }
        }
    }

    fn reply(
        &mut self,
        reply: &Reply,
        agent: Option<&Arc<CallNode>>,
        position: usize,
    ) -> Result<(), Misplaced> {
        let message = reply.message();
        let serves = agent.map(Arc::as_ref);
        if message.role() != Role::Assistant {
            return Err("a reply is an assistant message");
        }
        if !self.has_fresh_ids(serves, message) {
            return Err("a call's id is used twice, blank or too long");
        }
        let mut calls = Vec::with_capacity(message.calls().len());
        for (place, call) in message.calls().iter().enumerate() {
            let index = self.calls.reserve(&full_id(serves, call.id()));
            self.calls.insert(
                CallNode::of_reply(index, reply, place, agent, &self.uid),
                position,
            );
            calls.push(index);
        }
        let thread = self.thread_mut(serves);
        thread.reply(reply, calls);
        for told in std::mem::take(&mut thread.news) {
            self.note_as_heard(told, serves.map(|call| call.index));
        }
        self.spend(serves, reply.usage(), reply.model(), reply.cost());
        Ok(())
    }

    /// Counts a request for the agent that made it, and for every agent above.
    fn spend(
        &mut self,
        agent: Option<&CallNode>,
        usage: Usage,
        model: Option<&str>,
        cost: Option<f64>,
    ) {
        self.root.spending.add(usage, model, cost);
        if let Some(own) = &mut self.spent_since_fork {
            own.add(usage, model, cost);
        }
        let Some(agent) = agent else { return };
        for node in agent.ancestors().chain([agent]) {
            let call = self.calls.get_mut(node.index);
            if let Some(thread) = call.and_then(|call| call.thread.as_mut()) {
                thread.spending.add(usage, model, cost);
            }
        }
    }

    fn end_run(&mut self, agent: Option<&CallNode>, ending: &Ending) -> Detail {
        let pending = match agent {
            Some(_) => Vec::new(),
            None => self.pending(),
        };
        let thread = self.thread_mut(agent);
        thread.has_finished |= ending.stop == Stop::Finished;
        thread.ending = Some((ending.stop, ending.text.clone()));
        if ending.by_hook {
            // Another agent may take over. It gets no settings, but must not get the run's rights
            // or its private conversation by default.
            thread.overrides = Arc::new(Overrides {
                states: thread.overrides.states.clone(),
                replaced_states: thread.overrides.replaced_states.clone(),
                client: thread.overrides.client.clone(),
                ..Overrides::default()
            });
        }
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
        Entry::RunBegan | Entry::RunFailed { .. } | Entry::Retry { .. } => {}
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
