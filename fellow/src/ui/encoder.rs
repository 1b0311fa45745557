//! Turns a run's events into the chunks of one message.

use std::{collections::HashSet, mem, sync::Arc};

use serde_json::json;

use super::{
    chunk::{Chunk, REASONING_ID, TEXT_ID},
    message::{CallPart, Ending, Metadata, Part, Speaker},
    shown::Shown,
    transcript::{Change, Transcript},
};
use crate::{event::Event, journal::Stop};

/// All that a browser is told about why a run failed.
pub(super) const RUN_FAILED: &str = "Something went wrong.";

pub(super) struct Encoder {
    shown: Arc<Shown>,
    transcript: Transcript,
    chunks: Vec<Chunk>,
    /// The calls in the browser's copy of the message. It can be told of no other.
    calls: HashSet<String>,
    /// Those of them in its last step, whose input alone can still be replaced.
    calls_of_step: HashSet<String>,
    is_in_step: bool,
    /// What has been sent of the reply that is being written.
    draft: Option<Draft>,
    /// Whether pieces of that reply were missed, so that the rest of them would make no sense.
    has_lagged: bool,
}

#[derive(Default)]
struct Draft {
    text: String,
    has_reasoning: bool,
}

impl Encoder {
    /// `earlier` are the conversation's events before the run. `continued` is the id of the message
    /// that the browser has and adds to. Without one, the agent's last message is sent whole.
    pub(super) fn start(shown: Arc<Shown>, earlier: &[Event], continued: Option<&str>) -> Self {
        let mut encoder = Self {
            transcript: Transcript::of(shown.clone(), earlier),
            shown,
            chunks: Vec::new(),
            calls: HashSet::new(),
            calls_of_step: HashSet::new(),
            is_in_step: false,
            draft: None,
            has_lagged: false,
        };
        let mut messages = encoder.transcript.messages.iter();
        let known = messages
            .find(|message| Some(&*message.id) == continued && message.role == Speaker::Assistant);
        if let Some(message) = known.cloned() {
            encoder.chunks.push(Chunk::Start { message_id: None });
            message.parts.iter().for_each(|part| encoder.note(part));
        } else {
            let message = encoder.transcript.answer().clone();
            let message_id = Some(message.id);
            encoder.chunks.push(Chunk::Start { message_id });
            message.parts.into_iter().for_each(|part| encoder.add(part));
        }
        encoder
    }

    pub(super) fn take_chunks(&mut self) -> Vec<Chunk> {
        mem::take(&mut self.chunks)
    }

    pub(super) fn encode(&mut self, event: &Event) {
        match event {
            Event::Text { text } => self.draft_text(text),
            Event::Reasoning { text } if self.shown.reasoning => self.draft_reasoning(text),
            Event::Lagged { .. } => self.has_lagged = true,
            Event::Retry { .. } | Event::Notice { .. } => self.void_draft(),
            Event::Log { id, text } if self.shows_logs_of(id) => {
                let data = json!({"toolCallId": id, "text": text});
                self.chunks.push(Chunk::DataLog {
                    data,
                    transient: true,
                });
            }
            Event::Progress { id, progress } if self.shows_logs_of(id) => {
                let data = json!({"toolCallId": id, "progress": progress});
                self.chunks.push(Chunk::DataProgress {
                    data,
                    transient: true,
                });
            }
            Event::End { outcome } => {
                self.end(Ending::Stopped(outcome.stop()));
                let finish_reason = finish_reason(outcome.stop());
                self.chunks.push(Chunk::Finish { finish_reason });
            }
            Event::Replied { text, .. } => {
                self.complete_draft(text);
                let changes = self.transcript.apply(event).into_iter();
                let is_sent = |change: &Change| {
                    matches!(change, Change::Added(Part::StepStart | Part::Text { .. }))
                };
                changes
                    .skip_while(is_sent)
                    .for_each(|change| self.send(change));
            }
            event => {
                let changes = self.transcript.apply(event);
                changes.into_iter().for_each(|change| self.send(change));
            }
        }
    }

    pub(super) fn fail(&mut self) {
        self.end(Ending::Failed);
        self.chunks.push(Chunk::Error {
            error_text: RUN_FAILED,
        });
    }

    fn end(&mut self, stop: Ending) {
        // A reply that was cut short is not in the conversation.
        self.void_draft();
        let changes = self.transcript.end(stop);
        changes.into_iter().for_each(|change| self.send(change));
        self.finish_step();
        let message_metadata = Metadata { stop };
        self.chunks
            .push(Chunk::MessageMetadata { message_metadata });
    }

    fn shows_logs_of(&self, id: &str) -> bool {
        let call = self.transcript.call(id);
        call.is_some_and(|call| self.shown.logs.contains(&call.name))
    }

    fn send(&mut self, change: Change) {
        match change {
            Change::Added(part) => self.add(part),
            Change::Call { before, after } => self.update(&before, *after),
        }
    }

    fn add(&mut self, part: Part) {
        self.note(&part);
        match part {
            Part::StepStart => self.start_step(),
            Part::Text { text } => self.chunks.extend([
                Chunk::TextStart { id: TEXT_ID },
                Chunk::TextDelta {
                    id: TEXT_ID,
                    delta: text,
                },
                Chunk::TextEnd { id: TEXT_ID },
            ]),
            Part::SteeringMessage { id, parts } => {
                self.chunks.push(Chunk::SteeringMessage { id, parts })
            }
            Part::Call(call) => {
                self.chunks.push(Chunk::input_of(&call));
                self.chunks.extend(Chunk::state_of(&call, None));
            }
            // Only a message of the host's has files.
            Part::File { .. } => {}
        }
    }

    /// Takes note that the browser has this part.
    fn note(&mut self, part: &Part) {
        match part {
            Part::StepStart => self.calls_of_step.clear(),
            Part::Call(call) => {
                self.calls.insert(call.id.clone());
                self.calls_of_step.insert(call.id.clone());
            }
            _ => {}
        }
    }

    fn update(&mut self, before: &CallPart, call: CallPart) {
        if !self.calls.contains(&call.id) {
            self.chunks.push(Chunk::DataCall {
                data: call,
                transient: true,
            });
        } else if call.input != before.input && self.calls_of_step.contains(&call.id) {
            self.chunks.push(Chunk::input_of(&call));
            self.chunks.extend(Chunk::state_of(&call, None));
        } else {
            self.chunks.extend(Chunk::state_of(&call, Some(before)));
        }
    }

    fn start_step(&mut self) {
        self.finish_step();
        self.chunks.push(Chunk::StartStep);
        self.calls_of_step.clear();
        self.is_in_step = true;
    }

    fn finish_step(&mut self) {
        if mem::take(&mut self.is_in_step) {
            self.chunks.push(Chunk::FinishStep);
        }
    }

    /// The draft, for which a step is started if there is none. The caller puts it back.
    fn take_draft(&mut self) -> Draft {
        self.draft.take().unwrap_or_else(|| {
            self.start_step();
            Draft::default()
        })
    }

    fn draft_text(&mut self, text: &str) {
        if self.has_lagged || text.is_empty() {
            return;
        }
        let mut draft = self.take_draft();
        if draft.text.is_empty() {
            self.chunks.push(Chunk::TextStart { id: TEXT_ID });
        }
        draft.text.push_str(text);
        let delta = text.to_owned();
        self.chunks.push(Chunk::TextDelta { id: TEXT_ID, delta });
        self.draft = Some(draft);
    }

    fn draft_reasoning(&mut self, text: &str) {
        if self.has_lagged {
            return;
        }
        let mut draft = self.take_draft();
        if !mem::replace(&mut draft.has_reasoning, true) {
            self.chunks.push(Chunk::ReasoningStart { id: REASONING_ID });
        }
        let delta = text.to_owned();
        self.chunks.push(Chunk::ReasoningDelta {
            id: REASONING_ID,
            delta,
        });
        self.draft = Some(draft);
    }

    /// Takes back what was sent of a reply. Its step is left for the next attempt.
    fn void_draft(&mut self) {
        if let Some(draft) = &mut self.draft {
            *draft = Draft::default();
            self.chunks.push(Chunk::ResetStep);
        }
    }

    /// Sends what is missing of a reply, which has this text.
    fn complete_draft(&mut self, text: &str) {
        if self
            .draft
            .as_ref()
            .is_some_and(|draft| !text.starts_with(&draft.text))
        {
            self.void_draft();
        }
        self.has_lagged = false;
        let sent = self.draft.as_ref().map_or(0, |draft| draft.text.len());
        self.draft_text(&text[sent..]);
        let draft = self.take_draft();
        if draft.has_reasoning {
            self.chunks.push(Chunk::ReasoningEnd { id: REASONING_ID });
        }
        if !draft.text.is_empty() {
            self.chunks.push(Chunk::TextEnd { id: TEXT_ID });
        }
    }
}

fn finish_reason(stop: Stop) -> &'static str {
    match stop {
        Stop::Finished => "stop",
        Stop::Waiting | Stop::Stepped => "tool-calls",
        Stop::CutOff => "length",
        Stop::Refused => "content-filter",
        // After this one, the SDK does not go on by itself, which would undo a limit or a stop.
        _ => "interrupted",
    }
}
