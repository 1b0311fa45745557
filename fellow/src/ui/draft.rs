//! The step that the model is writing, as a browser has it.

use std::collections::HashSet;

use super::chunk::{Chunk, REASONING_ID, TEXT_ID};

/// Its step has been started in the browser.
#[derive(Default)]
pub(super) struct Draft {
    text: String,
    reasoning: String,
    /// The places in the reply of the calls whose arguments are being sent.
    calls: HashSet<usize>,
    /// Whether the browser's step still has other text, which the first piece must replace.
    is_over_other_text: bool,
}

impl Draft {
    /// A draft in place of the text of the browser's last step.
    pub(super) fn over_other_text() -> Self {
        Self {
            is_over_other_text: true,
            ..Self::default()
        }
    }

    pub(super) fn add_text(&mut self, text: &str, chunks: &mut Vec<Chunk>) {
        self.make_room(chunks);
        if text.is_empty() {
            return;
        }
        if self.text.is_empty() {
            chunks.push(Chunk::TextStart { id: TEXT_ID });
        }
        self.text.push_str(text);
        let delta = text.to_owned();
        chunks.push(Chunk::TextDelta { id: TEXT_ID, delta });
    }

    pub(super) fn add_reasoning(&mut self, text: &str, chunks: &mut Vec<Chunk>) {
        self.make_room(chunks);
        if text.is_empty() {
            return;
        }
        if self.reasoning.is_empty() {
            chunks.push(Chunk::ReasoningStart { id: REASONING_ID });
        }
        self.reasoning.push_str(text);
        chunks.push(Chunk::ReasoningDelta {
            id: REASONING_ID,
            delta: text.to_owned(),
        });
    }

    /// A call has no id until its reply is recorded, so it is sent under a provisional one.
    pub(super) fn add_arguments(
        &mut self,
        index: usize,
        name: &str,
        text: &str,
        chunks: &mut Vec<Chunk>,
    ) {
        self.make_room(chunks);
        let tool_call_id = format!("~draft-{index}");
        if self.calls.insert(index) {
            chunks.push(Chunk::ToolInputStart {
                tool_call_id: tool_call_id.clone(),
                tool_name: name.to_owned(),
                provider_executed: true,
            });
        }
        chunks.push(Chunk::ToolInputDelta {
            tool_call_id,
            input_text_delta: text.to_owned(),
        });
    }

    fn make_room(&mut self, chunks: &mut Vec<Chunk>) {
        if std::mem::take(&mut self.is_over_other_text) {
            chunks.push(Chunk::ResetStep);
        }
    }

    /// Takes back what was sent. The step is left for the next attempt.
    pub(super) fn void(&mut self, chunks: &mut Vec<Chunk>) {
        if !self.text.is_empty() || !self.reasoning.is_empty() || !self.calls.is_empty() {
            *self = Self::default();
            chunks.push(Chunk::ResetStep);
        }
    }

    /// Sends what is missing of the reply, which has this text, and takes back the provisional calls.
    pub(super) fn complete(mut self, text: &str, chunks: &mut Vec<Chunk>) {
        if !text.starts_with(&self.text) || !self.calls.is_empty() {
            let reasoning = self.reasoning.clone();
            self.void(chunks);
            self.add_reasoning(&reasoning, chunks);
        }
        self.add_text(&text[self.text.len()..], chunks);
        if !self.reasoning.is_empty() {
            chunks.push(Chunk::ReasoningEnd { id: REASONING_ID });
        }
        if !self.text.is_empty() {
            chunks.push(Chunk::TextEnd { id: TEXT_ID });
        }
    }
}
