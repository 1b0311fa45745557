//! Turns a journal's entries and a run's live events into the chunks of one message.

use std::{collections::HashSet, mem};

use serde_json::json;

use super::{
    chunk::Chunk,
    draft::Draft,
    message::{CallPart, Ending, Part, Speaker, UiMessage},
    page_copy::{KnownParts, PageCopy},
    transcript::{Change, Transcript},
};
use crate::{
    conversation::Conversation,
    event::Event,
    journal::{Record, Stop, Subject},
};

/// All that a browser is told about why a run failed.
pub(super) const RUN_FAILED: &str = "Something went wrong.";
/// After this finish reason, the SDK sends nothing by itself.
const INTERRUPTED: &str = "interrupted";

pub(super) struct Encoder {
    pub(super) transcript: Transcript,
    progress: Progress,
    chunks: Vec<Chunk>,
    /// The calls in the browser's copy of the message. It can be told of no other.
    calls: HashSet<String>,
    /// Those of them in its last step, whose input alone can still be replaced.
    calls_of_step: HashSet<String>,
    /// Those that wait, whatever the browser has made of them. The run may yet take its answers.
    unconfirmed: Vec<String>,
    is_in_step: bool,
    draft: Option<Draft>,
    /// Whether pieces of the reply were missed, so that the rest of them would make no sense.
    has_lagged: bool,
}

enum Progress {
    /// The model has yet to read the user's message with this id, whose answer is to be sent.
    Awaiting(String),
    /// The agent's message with this id is being sent.
    Sending(String),
    Ended,
}

impl Encoder {
    /// Sends the answer to the user's message with the id `prompt`. Without one, it adds to the
    /// message that the page continues, or else sends the agent's last message whole.
    pub(super) fn start(transcript: Transcript, page: &PageCopy, prompt: Option<String>) -> Self {
        let mut encoder = Self {
            progress: Progress::Sending(transcript.answer_id.clone()),
            transcript,
            chunks: Vec::new(),
            calls: HashSet::new(),
            calls_of_step: HashSet::new(),
            unconfirmed: Vec::new(),
            is_in_step: false,
            draft: None,
            has_lagged: false,
        };
        let continued = page.continued.as_deref();
        let continued = continued.and_then(|id| encoder.transcript.message(id));
        match (prompt, continued.cloned()) {
            (Some(prompt), _) => {
                encoder.progress = Progress::Awaiting(prompt);
                encoder.look_for_the_answer();
            }
            (None, Some(message)) => encoder.continue_message(&message, page.parts.as_ref()),
            (None, None) => encoder.begin_message(encoder.transcript.answer_id.clone()),
        }
        encoder.tell_of_other_calls(page);
        encoder.end_if_answered();
        encoder
    }

    pub(super) fn take_chunks(&mut self) -> Vec<Chunk> {
        mem::take(&mut self.chunks)
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.progress, Progress::Ended)
    }

    fn is_sending(&self) -> bool {
        matches!(self.progress, Progress::Sending(_))
    }

    fn look_for_the_answer(&mut self) {
        let Progress::Awaiting(prompt) = &self.progress else {
            return;
        };
        let messages = &self.transcript.messages;
        let is_it = |message: &UiMessage| message.id == *prompt && message.role == Speaker::User;
        let Some(index) = messages.iter().rposition(is_it) else {
            return;
        };
        let mut later = messages[index..].iter();
        let answer = later.find(|message| message.role == Speaker::Assistant);
        let id = answer.map_or(&self.transcript.answer_id, |answer| &answer.id);
        self.begin_message(id.clone());
    }

    fn begin_message(&mut self, id: String) {
        let message_id = Some(id.clone());
        self.chunks.push(Chunk::Start { message_id });
        let message = self.transcript.message(&id).cloned();
        self.progress = Progress::Sending(id);
        self.add_all(message.map(|message| message.parts).unwrap_or_default());
        self.leave_room_for_a_new_reply();
    }

    /// Brings the browser's copy up to date, since a run may have gone on before its request came.
    fn continue_message(&mut self, message: &UiMessage, known: Option<&KnownParts>) {
        self.chunks.push(Chunk::Start { message_id: None });
        let ends_with_text = known.is_some_and(|known| known.ends_with_text);
        let known_steps = known.map_or(usize::MAX, |known| {
            known.steps - usize::from(ends_with_text)
        });
        let has = |id: &String| known.is_none_or(|known| known.ids.contains(id));

        let mut step = 0;
        let mut missing = Vec::new();
        for part in &message.parts {
            step += usize::from(*part == Part::StepStart);
            match part {
                Part::Call(call) if has(&call.id) => {
                    self.calls.insert(call.id.clone());
                    self.calls_of_step.insert(call.id.clone());
                }
                Part::SteeringMessage { id, .. } if has(id) => {}
                Part::StepStart if step <= known_steps => self.calls_of_step.clear(),
                Part::Text { .. } if step <= known_steps => {}
                _ => missing.push(part.clone()),
            }
        }
        if ends_with_text {
            self.calls_of_step.clear();
            self.draft = Some(Draft::over_other_text());
        }
        for call in message.calls().filter(|call| has(&call.id)) {
            if call.is_asked() {
                self.unconfirmed.push(call.id.clone());
            } else {
                self.restate(call);
            }
        }
        self.add_all(missing);
        if message.id == self.transcript.answer_id {
            self.leave_room_for_a_new_reply();
        }
    }

    /// If the model is asked again, its reply takes the place of one that was cut short.
    fn leave_room_for_a_new_reply(&mut self) {
        if self.transcript.cut_short.is_some() {
            self.draft = Some(Draft::over_other_text());
        }
    }

    /// Sends the calls of other messages of which the browser may have an old state.
    fn tell_of_other_calls(&mut self, page: &PageCopy) {
        let transcript = &self.transcript;
        let calls = transcript.messages.iter().flat_map(UiMessage::calls);
        let is_news = |call: &&CallPart| match page.states.get(&call.id) {
            _ if self.calls.contains(&call.id) => false,
            Some(state) => state != call.state(),
            None => transcript.changed.contains(&call.id),
        };
        let news = calls.filter(is_news).map(|call| Chunk::DataCall {
            data: call.clone(),
            transient: true,
        });
        self.chunks.extend(news);
    }

    /// Ends the stream if the user has said more since its message.
    fn end_if_answered(&mut self) {
        match &self.progress {
            Progress::Sending(id) if *id == self.transcript.answer_id => {}
            Progress::Sending(id) if self.transcript.message(id).is_some() => self.finish(),
            // The model has read the next message before it replied, and answers both at once.
            Progress::Sending(_) => self.begin_message(self.transcript.answer_id.clone()),
            Progress::Awaiting(_) | Progress::Ended => {}
        }
    }

    /// Takes in the next entry of the journal.
    pub(super) fn apply(&mut self, entry: &(Record, Subject), chat: &Conversation) {
        for change in self.transcript.apply(entry, chat) {
            match change {
                _ if self.has_ended() => {}
                Change::Said => {
                    self.void_draft();
                    self.look_for_the_answer();
                    self.end_if_answered();
                }
                Change::Call { before, after } => self.update(&before, *after),
                Change::Rewound => self.finish(),
                _ if !self.is_sending() => {}
                Change::Step(text) => {
                    self.has_lagged = false;
                    self.take_draft().complete(&text, &mut self.chunks);
                }
                Change::Added(part) => self.add(part),
                Change::Void => self.void_draft(),
                Change::Ended(Ending::Failed) => self.fail(),
                Change::Ended(_) => {
                    self.void_draft();
                    self.leave_room_for_a_new_reply();
                }
            }
        }
    }

    /// Takes in an event of a run, which came after this many entries.
    pub(super) fn hear(&mut self, event: &Event, position: usize) {
        let is_current = self.is_sending() && position >= self.transcript.settled_at;
        let is_shown = is_current && !self.has_lagged;
        let shown = self.transcript.shown.clone();
        let shows_logs_of = |id: &str| {
            let call = self.transcript.call(id).filter(|_| !self.has_ended());
            call.is_some_and(|call| shown.logs.contains(&call.name))
        };
        match event {
            Event::Lagged { .. } => self.has_lagged = true,
            Event::Replied { .. } => self.has_lagged = false,
            Event::Retry { .. } if is_current => self.void_draft(),
            Event::Text { text, .. } if is_shown => {
                self.write(|draft, chunks| draft.add_text(text, chunks));
            }
            Event::Reasoning { text, .. } if is_shown && shown.reasoning => {
                self.write(|draft, chunks| draft.add_reasoning(text, chunks));
            }
            Event::Arguments {
                index, name, text, ..
            } if is_shown && shown.arguments.contains(name) => {
                self.write(|draft, chunks| draft.add_arguments(*index, name, text, chunks));
            }
            Event::Log { id, text, .. } if shows_logs_of(id) => {
                let data = json!({"toolCallId": id, "text": text});
                self.chunks.push(Chunk::DataLog {
                    data,
                    transient: true,
                });
            }
            Event::Progress { id, progress, .. } if shows_logs_of(id) => {
                let data = json!({"toolCallId": id, "progress": progress});
                self.chunks.push(Chunk::DataProgress {
                    data,
                    transient: true,
                });
            }
            _ => {}
        }
    }

    pub(super) fn fail(&mut self) {
        self.end(Some(Ending::Failed));
    }

    /// Ends the stream, with its message as it stands.
    pub(super) fn finish(&mut self) {
        self.end(None);
    }

    fn end(&mut self, mut stop: Option<Ending>) {
        let message = match mem::replace(&mut self.progress, Progress::Ended) {
            Progress::Ended => return,
            Progress::Awaiting(_) => {
                stop = stop.or(self.transcript.stop());
                None
            }
            Progress::Sending(id) => self.transcript.message(&id).cloned(),
        };
        self.void_draft();
        let mut would_be_sent_again = false;
        for id in mem::take(&mut self.unconfirmed) {
            if let Some(call) = self.transcript.call(&id).cloned() {
                would_be_sent_again |= call.is_for_the_page;
                self.restate(&call);
            }
        }
        self.finish_step();

        let last_step = || {
            self.calls_of_step
                .iter()
                .filter_map(|id| self.transcript.call(id))
        };
        would_be_sent_again |= last_step().any(|call| call.state() == "approval-responded")
            && last_step()
                .all(|call| call.result.is_some() || call.state() == "approval-responded");
        if let Some(UiMessage { mut metadata, .. }) = message {
            stop = stop.or(metadata.stop);
            metadata.stop = stop;
            if !metadata.is_empty() {
                let message_metadata = metadata;
                self.chunks
                    .push(Chunk::MessageMetadata { message_metadata });
            }
        }
        self.chunks.push(match stop {
            Some(Ending::Failed) => Chunk::Error {
                error_text: RUN_FAILED,
            },
            _ if would_be_sent_again => Chunk::Finish {
                finish_reason: INTERRUPTED,
            },
            Some(Ending::Stopped(stop)) => Chunk::Finish {
                finish_reason: finish_reason(stop),
            },
            None => Chunk::Finish {
                finish_reason: finish_reason(Stop::Finished),
            },
        });
    }

    fn add_all(&mut self, parts: Vec<Part>) {
        let mut parts = parts.into_iter().peekable();
        while let Some(part) = parts.next() {
            // A step's text starts the step, if it has any.
            let is_before_text = matches!(parts.peek(), Some(Part::Text { .. }));
            if part != Part::StepStart || !is_before_text {
                self.add(part);
            }
        }
    }

    fn add(&mut self, part: Part) {
        match part {
            Part::StepStart => self.take_draft().complete("", &mut self.chunks),
            Part::Text { text } => self.take_draft().complete(&text, &mut self.chunks),
            Part::SteeringMessage { id, parts } => {
                self.close_step();
                self.chunks.push(Chunk::SteeringMessage { id, parts });
            }
            Part::Call(call) => {
                self.close_step();
                self.calls.insert(call.id.clone());
                self.calls_of_step.insert(call.id.clone());
                self.restate(&call);
            }
            // Only a message of the host's has files.
            Part::File { .. } => {}
        }
    }

    /// Sends all that the browser can still be told of one of its calls.
    fn restate(&mut self, call: &CallPart) {
        if self.calls_of_step.contains(&call.id) {
            self.chunks.push(Chunk::input_of(call));
        }
        self.chunks.extend(Chunk::state_of(call, None));
    }

    fn update(&mut self, before: &CallPart, call: CallPart) {
        let was_unconfirmed = self.unconfirmed.contains(&call.id);
        self.unconfirmed.retain(|id| *id != call.id);
        let needs_its_input = call.input != before.input
            || call.is_for_the_page != before.is_for_the_page && call.result.is_none();
        if self.calls.contains(&call.id) {
            if needs_its_input || was_unconfirmed {
                self.restate(&call);
            } else {
                self.chunks.extend(Chunk::state_of(&call, Some(before)));
            }
            if !needs_its_input || self.calls_of_step.contains(&call.id) {
                return;
            }
        }
        self.chunks.push(Chunk::DataCall {
            data: call,
            transient: true,
        });
    }

    fn finish_step(&mut self) {
        if mem::take(&mut self.is_in_step) {
            self.chunks.push(Chunk::FinishStep);
        }
    }

    /// The draft, for which a step is started if there is none.
    fn take_draft(&mut self) -> Draft {
        let draft = self.draft.take().unwrap_or_else(|| {
            self.finish_step();
            self.chunks.push(Chunk::StartStep);
            self.calls_of_step.clear();
            Draft::default()
        });
        self.is_in_step = true;
        draft
    }

    fn write(&mut self, write: impl FnOnce(&mut Draft, &mut Vec<Chunk>)) {
        let mut draft = self.take_draft();
        write(&mut draft, &mut self.chunks);
        self.draft = Some(draft);
    }

    /// A step that gets another part can no longer be taken back.
    fn close_step(&mut self) {
        self.void_draft();
        self.draft = None;
    }

    pub(super) fn void_draft(&mut self) {
        if let Some(draft) = &mut self.draft {
            draft.void(&mut self.chunks);
        }
    }
}

fn finish_reason(stop: Stop) -> &'static str {
    match stop {
        Stop::Finished => "stop",
        Stop::Waiting | Stop::Stepped => "tool-calls",
        Stop::CutOff => "length",
        Stop::Refused => "content-filter",
        // To go on by itself would undo a limit or a stop.
        _ => INTERRUPTED,
    }
}
