//! The UI messages that follow from a journal. A page's history and its stream are both made from
//! these, so they agree, and nothing that is hidden gets further than this.

mod calls;

use std::{collections::HashMap, mem, sync::Arc};

use indexmap::IndexSet;

use self::calls::Place;
use super::{
    message::{CallPart, Ending, Part, Speaker, UiMessage},
    shown::Shown,
};
use crate::{
    client::{Finish, Reply},
    conversation::Conversation,
    event::events_of,
    journal::{self, Entry, HaltCause, Record, Stop, Subject, is_users},
    message::{Message, Role},
};

/// The key of a page's message is this and the page's id for it. A page is shown no other key.
pub(super) const KEY_PREFIX: &str = "ui:";

pub(super) struct Transcript {
    pub(super) shown: Arc<Shown>,
    pub(super) messages: Vec<UiMessage>,
    /// How many entries it has taken in.
    pub(super) position: usize,
    /// Its position after the last entry that ended a request to the model.
    pub(super) settled_at: usize,
    /// The id of the agent's message for the last prompt, which may not have begun.
    pub(super) answer_id: String,
    /// The calls that have changed since a run last ended.
    pub(super) changed: IndexSet<String>,
    /// What had arrived of a reply that was cut short, while that is the last step.
    pub(super) cut_short: Option<String>,
    /// Whether the last that has happened is a stop or a cancellation, which a run may yet answer.
    pub(super) is_stopping: bool,
    /// Whether the unread steering has become prompts. They stand after the end of their run.
    has_prompts: bool,
    /// The text of the replies that the next one goes on from, since they were cut off or paused.
    earlier_pieces: String,
    calls: HashMap<String, Place>,
    /// For each call of the model's, the nested calls below it that are shown since they waited.
    nested: HashMap<String, Vec<String>>,
    /// For each of the user's messages, the index of the message that it is or stands in.
    said: Vec<usize>,
    /// Steering stands where the model has read it.
    unread: Vec<Said>,
}

/// A message from the host.
struct Said {
    message: UiMessage,
    position: usize,
    is_users: bool,
    /// Steering without a key is no page's message, and stands as a part of the agent's.
    stands_alone: bool,
}

/// What an entry did to the transcript.
pub(super) enum Change {
    /// A message from the host has ended the agent's.
    Said,
    /// The agent's message has a new step with this text, which may be empty.
    Step(String),
    /// The agent's message has a new call, or a steering message.
    Added(Part),
    Call {
        before: CallPart,
        after: Box<CallPart>,
    },
    /// The text that has streamed since the last step is void.
    Void,
    Ended(Ending),
    Rewound,
}

impl Transcript {
    pub(super) fn of(
        shown: Arc<Shown>,
        entries: &[(Record, Subject)],
        chat: &Conversation,
    ) -> Self {
        let mut transcript = Self {
            shown,
            messages: Vec::new(),
            position: 0,
            settled_at: 0,
            answer_id: "answer-0".to_owned(),
            changed: IndexSet::new(),
            cut_short: None,
            is_stopping: false,
            has_prompts: false,
            earlier_pieces: String::new(),
            calls: HashMap::new(),
            nested: HashMap::new(),
            said: Vec::new(),
            unread: Vec::new(),
        };
        for entry in entries {
            transcript.apply(entry, chat);
        }
        transcript
    }

    /// With the steering that the model has yet to read, after the reply that is being written.
    pub(super) fn into_messages(mut self) -> Vec<UiMessage> {
        if !self.unread.is_empty() {
            self.answer();
        }
        self.read_steering();
        self.messages
    }

    /// The user's prompts, each with how many of the user's messages come before it.
    pub(super) fn prompts(&self) -> Vec<(usize, &UiMessage)> {
        let read = self.said.iter().map(|&index| Some(&self.messages[index]));
        let unread = self.unread.iter().filter(|said| said.is_users);
        let unread = unread.map(|said| Some(&said.message).filter(|_| said.stands_alone));
        let all = read.chain(unread).enumerate();
        all.filter_map(|(before, message)| Some((before, message?)))
            .filter(|(_, message)| message.role == Speaker::User)
            .collect()
    }

    pub(super) fn message(&self, id: &str) -> Option<&UiMessage> {
        let mut newest_first = self.messages.iter().rev();
        newest_first.find(|message| message.id == id && message.role == Speaker::Assistant)
    }

    /// How the last run ended, unless the agent has something to answer since.
    pub(super) fn stop(&self) -> Option<Ending> {
        self.messages.last()?.metadata.stop
    }

    /// Notes that a run tries again.
    pub(super) fn forget_failure(&mut self) {
        if self.stop() == Some(Ending::Failed) {
            self.answer().metadata.stop = None;
        }
    }

    /// Takes in the next entry.
    pub(super) fn apply(&mut self, entry: &(Record, Subject), chat: &Conversation) -> Vec<Change> {
        let (record, subject) = entry;
        let is_an_end = matches!(record.entry, Entry::RunEnded(_) | Entry::RunFailed { .. });
        let has_prompts = mem::take(&mut self.has_prompts);
        let mut changes = Vec::new();
        if has_prompts && !is_an_end {
            changes = self.read_steering();
        }
        changes.extend(match (&record.entry, &subject.call) {
            (entry, None) => self.about_thread(entry),
            (Entry::ResultSupplied { .. }, Some(call)) => {
                Vec::from_iter(self.change_call(&call.id, |part| part.is_for_the_page = false))
            }
            _ => events_of(entry, chat)
                .flat_map(|event| self.about_calls(&event))
                .collect(),
        });
        if has_prompts && is_an_end {
            changes.extend(self.read_steering());
        }
        self.position += 1;
        let ends_a_request =
            |change: &Change| matches!(change, Change::Step(_) | Change::Void | Change::Ended(_));
        if changes.iter().any(ends_a_request) {
            self.settled_at = self.position;
        }
        changes
    }

    fn about_thread(&mut self, entry: &Entry) -> Vec<Change> {
        match entry {
            Entry::Prompt { message, key, .. } => {
                let mut changes = self.read_steering();
                let said = self.said(message, key.as_deref(), true);
                changes.extend(said.map(|said| self.place(said)));
                changes
            }
            Entry::Steering { message, key } => {
                let stands_alone = key.is_some() || message.role() == Role::Assistant;
                let said = self.said(message, key.as_deref(), stands_alone);
                self.unread.extend(said);
                Vec::new()
            }
            Entry::SteeringRead => self.read_steering(),
            Entry::SteeringPrompted => {
                self.has_prompts = true;
                Vec::new()
            }
            Entry::Reply(reply) => self.reply(reply),
            Entry::Added { messages } => {
                // The model now reads the reply that was cut short, so no other takes its place.
                let is_added = |text: &mut String| messages == &[Message::assistant(text.clone())];
                self.cut_short.take_if(is_added);
                Vec::new()
            }
            Entry::Notice { .. } => vec![Change::Void],
            Entry::Attempt { .. } | Entry::RunResumed { .. } => {
                self.forget_failure();
                Vec::new()
            }
            Entry::RunEnded(ending) => self.end_run(ending),
            Entry::RunFailed { .. } => self.end(Ending::Failed),
            Entry::Halted { .. } if self.messages.is_empty() => Vec::new(),
            Entry::Halted {
                cause: HaltCause::OutOfAttempts,
            } => self.end(Ending::Failed),
            Entry::Halted {
                cause: HaltCause::Stopped,
            } => self.halt(Stop::Stopped),
            Entry::Halted {
                cause: HaltCause::Cancelled,
            } => self.halt(Stop::Cancelled),
            Entry::Rewound(rewind) => self.rewind(rewind.kept),
            _ => Vec::new(),
        }
    }

    /// The agent's message for the last prompt, which is begun if need be.
    fn answer(&mut self) -> &mut UiMessage {
        let is_the_answer =
            |last: &UiMessage| last.id == self.answer_id && last.role == Speaker::Assistant;
        if !self.messages.last().is_some_and(is_the_answer) {
            let id = self.answer_id.clone();
            let message = UiMessage::new(id, Speaker::Assistant, Vec::new());
            self.messages.push(message);
        }
        let last = self.messages.len() - 1;
        &mut self.messages[last]
    }

    fn said(&self, message: &Message, key: Option<&str>, stands_alone: bool) -> Option<Said> {
        let role = match message.role() {
            Role::User => Speaker::User,
            Role::Assistant => Speaker::Assistant,
            _ => return None,
        };
        let position = self.position;
        let id = key.and_then(|key| key.strip_prefix(KEY_PREFIX));
        let id = id.map_or_else(|| format!("message-{position}"), String::from);
        Some(Said {
            message: UiMessage::new(id, role, Part::all_of(message)),
            position,
            is_users: is_users(message),
            stands_alone,
        })
    }

    fn read_steering(&mut self) -> Vec<Change> {
        let unread = mem::take(&mut self.unread);
        unread.into_iter().map(|said| self.place(said)).collect()
    }

    fn place(&mut self, said: Said) -> Change {
        self.cut_short = None;
        self.earlier_pieces.clear();
        let change = if said.stands_alone {
            self.messages.push(said.message);
            self.answer_id = format!("answer-{}", said.position);
            Change::Said
        } else {
            let UiMessage { id, parts, .. } = said.message;
            self.add_part(Part::SteeringMessage { id, parts })
        };
        if said.is_users {
            self.said.push(self.messages.len() - 1);
        }
        change
    }

    fn add_part(&mut self, part: Part) -> Change {
        self.cut_short = None;
        self.answer().parts.push(part.clone());
        Change::Added(part)
    }

    fn reply(&mut self, reply: &Reply) -> Vec<Change> {
        let text = reply.message().text().into_owned();
        let is_partial = matches!(
            reply.finish(),
            Finish::Length | Finish::WindowFull | Finish::Paused | Finish::Unknown
        );
        if is_partial && reply.message().calls().is_empty() {
            self.earlier_pieces.push_str(&text);
        } else {
            self.earlier_pieces.clear();
        }
        self.answer().metadata.stop = None;
        vec![self.add_step(text)]
    }

    /// It takes the place of a reply that was cut short, since the model was asked again.
    fn add_step(&mut self, text: String) -> Change {
        let was_cut_short = self.cut_short.take().is_some();
        let parts = &mut self.answer().parts;
        if was_cut_short {
            parts.pop();
        } else {
            parts.push(Part::StepStart);
        }
        if !text.is_empty() {
            parts.push(Part::Text { text: text.clone() });
        }
        Change::Step(text)
    }

    fn end_run(&mut self, ending: &journal::Ending) -> Vec<Change> {
        if ending.stop == Stop::Drained {
            return vec![Change::Void];
        }
        let mut changes = Vec::new();
        // If a hook has stopped the run, the text is its reason.
        let text = ending.text.as_deref().filter(|_| ending.was_cut_short());
        let arrived = text.and_then(|text| text.strip_prefix(self.earlier_pieces.as_str()));
        if let Some(arrived) = arrived.filter(|arrived| !arrived.trim().is_empty()) {
            changes.push(self.add_step(arrived.to_owned()));
            self.cut_short = Some(arrived.to_owned());
        }
        changes.extend(self.end(Ending::Stopped(ending.stop)));
        changes
    }

    /// If no run is under way, nothing else will say why the answer has ended.
    fn halt(&mut self, stop: Stop) -> Vec<Change> {
        self.is_stopping = true;
        self.answer()
            .metadata
            .stop
            .get_or_insert(Ending::Stopped(stop));
        Vec::new()
    }

    fn end(&mut self, stop: Ending) -> Vec<Change> {
        self.is_stopping = false;
        self.answer().metadata.stop = Some(stop);
        self.changed.clear();
        vec![Change::Ended(stop)]
    }

    fn rewind(&mut self, kept: usize) -> Vec<Change> {
        let Some(&first_left) = self.said.get(kept) else {
            return Vec::new();
        };
        self.said.truncate(kept);
        self.cut_short = None;
        let left = self.messages.split_off(first_left);
        self.forget_calls_of(&left);
        vec![Change::Rewound]
    }
}
