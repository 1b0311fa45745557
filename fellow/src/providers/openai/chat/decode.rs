//! Reads a reply in Chat Completions.

use fellow_openai::{
    Calls, Piece, Voice,
    chat::{Choice, Chunk, Said, ToolCall},
    dollars_at_venice, text,
};
use serde_json::{Map, Value};

use crate::{
    client::{CommandSpec, Delta, Reply, split_thought},
    message::Call,
    providers::{
        openai::tally::{Tally, arguments},
        transport::{Decoder, Fault, Listener, check_error, parse},
        wire::{command_named_by_gemini, finished},
    },
};

/// The fields of a reasoning detail that are streamed in pieces.
const DETAIL_TEXTS: [&str; 2] = ["text", "summary"];

#[derive(Default)]
pub(crate) struct ChatDecoder<'a> {
    origin: &'a str,
    /// The commands that were offered under Gemini's names for them.
    renamed: &'a [CommandSpec],
    tally: Tally,
    finish_reasons: Vec<String>,
    /// The reason that a router passed on from the provider behind it.
    upstream_finish_reason: String,
    calls: Calls,
    thinking: String,
    reasoning: String,
    /// Kept even when empty: a server that sends the field may want it back.
    reasoning_content: Option<String>,
    reasoning_details: Vec<Map<String, Value>>,
    extra_content: Option<Box<Value>>,
    is_whole: bool,
    saw_message: bool,
}

impl Decoder for ChatDecoder<'_> {
    /// Chunks have no name at OpenAI, and any name at other servers.
    fn knows_event(&self, _: &str, data: &str) -> bool {
        data.contains("\"choices\"")
    }

    fn whole(mut self: Box<Self>, json: &str, listener: &mut Listener<'_>) -> Result<Reply, Fault> {
        self.is_whole = true;
        self.event(json, listener)?;
        let says_why = self.finish_reasons.iter().any(|reason| reason != "stop");
        if !self.saw_message && !says_why {
            return Err(Fault::Unreadable(format!(
                "the reply has no message: {json}"
            )));
        }
        self.into_reply()
    }

    fn event(&mut self, json: &str, listener: &mut Listener<'_>) -> Result<Option<Reply>, Fault> {
        let mut chunk: Chunk<'_> = parse(json)?;
        check_error(chunk.error)?;
        listener.identify(chunk.id, chunk.model);
        if chunk.choices.is_none() && chunk.message.or(chunk.detail).is_some() {
            return Err(Fault::Reported(json.to_owned()));
        }
        let groq_usage = chunk.x_groq.as_ref().and_then(|groq| groq.usage.as_ref());
        if let Some(counts) = chunk.usage.as_deref().or(groq_usage) {
            self.tally.count(counts);
            listener.emit(Delta::Usage(self.tally.usage));
        }
        if let Some(cost) = &chunk.cost {
            self.tally.cost = dollars_at_venice(cost).or(self.tally.cost);
        }
        for choice in chunk.choices.as_deref_mut().unwrap_or_default() {
            if choice.index.unwrap_or_default() == 0 {
                self.take_choice(choice, listener)?;
            }
        }
        Ok(None)
    }

    fn end(self: Box<Self>, saw_done: bool) -> Result<Reply, Fault> {
        if self.finish_reasons.is_empty() {
            if !saw_done {
                return Err(Fault::ended_early());
            }
            if !self.saw_message {
                return Err(Fault::Unreadable("the reply has no message".to_owned()));
            }
        }
        self.into_reply()
    }
}

impl<'a> ChatDecoder<'a> {
    pub(crate) fn new(origin: &'a str, renamed: &'a [CommandSpec]) -> Self {
        Self {
            origin,
            renamed,
            ..Self::default()
        }
    }

    fn take_choice(
        &mut self,
        choice: &mut Choice<'_>,
        listener: &mut Listener<'_>,
    ) -> Result<(), Fault> {
        check_error(choice.error)?;
        let delta = choice.delta.as_deref_mut();
        let message = choice.message.as_deref_mut();
        // In a stream, `message` repeats what the deltas have said.
        let said = match delta {
            Some(delta) if !self.is_whole => Some(delta),
            delta if self.saw_message => delta,
            delta => message.or(delta),
        };
        if let Some(said) = said {
            self.saw_message = true;
            self.take_reasoning(said, listener);
            self.take_text(said, listener);
            if said.tool_calls.is_some() || said.function_call.is_some() {
                self.take_calls(said, listener)?;
            }
        }
        let reason = text(&choice.finish_reason);
        if !reason.is_empty() {
            self.finish_reasons.push(reason.to_owned());
            if self.upstream_finish_reason.is_empty() {
                self.upstream_finish_reason = text(&choice.native_finish_reason).to_owned();
            }
        }
        Ok(())
    }

    fn take_text(&mut self, said: &Said<'_>, listener: &mut Listener<'_>) {
        let mut take = |voice, piece: &str| {
            if let Voice::Thinking = voice {
                self.thinking.push_str(piece);
                return listener.emit(Delta::Reasoning(piece));
            }
            self.tally.say(voice, piece);
            listener.emit(Delta::Text(piece));
        };
        if let Some(content) = &said.content {
            content.each(Voice::Answer, &mut take);
        }
        if !text(&said.refusal).is_empty() {
            take(Voice::Refusal, text(&said.refusal));
        }
    }

    fn take_reasoning(&mut self, said: &mut Said<'_>, listener: &mut Listener<'_>) {
        let content = text(&said.reasoning_content);
        let plain = text(&said.reasoning);
        if said.reasoning_content.is_some() {
            self.reasoning_content
                .get_or_insert_default()
                .push_str(content);
        }
        self.reasoning.push_str(plain);
        // The three fields repeat each other, so only one is shown.
        let shown = if content.is_empty() { plain } else { content };
        listener.emit(Delta::Reasoning(shown));
        for detail in said.reasoning_details.take().unwrap_or_default() {
            listener.advance();
            if shown.is_empty() {
                let texts = DETAIL_TEXTS
                    .iter()
                    .filter_map(|key| detail.get(*key)?.as_str());
                texts.for_each(|piece| listener.emit(Delta::Reasoning(piece)));
            }
            match self.reasoning_details.last_mut() {
                Some(last) if !self.is_whole && continues(last, &detail) => merge(last, detail),
                _ => self.reasoning_details.push(detail),
            }
        }
        if said.extra_content.is_some() {
            self.extra_content = said.extra_content.take();
        }
    }

    fn take_calls(
        &mut self,
        said: &mut Said<'_>,
        listener: &mut Listener<'_>,
    ) -> Result<(), Fault> {
        let mut calls = said.tool_calls.take().unwrap_or_default();
        if calls.is_empty() {
            calls.push(ToolCall {
                index: None,
                id: None,
                function: said.function_call.take(),
                extra_content: None,
            });
        }
        for call in calls {
            let function = call.function.unwrap_or_default();
            let arguments = arguments(function.arguments)?;
            let piece = Piece {
                index: call.index,
                id: call.id.as_ref().map(|_| text(&call.id)),
                name: text(&function.name),
                arguments: &arguments,
                extra_content: call.extra_content,
            };
            if piece.is_blank() {
                continue;
            }
            let extended = if self.is_whole {
                Some(self.calls.start(piece))
            } else {
                self.calls.add(piece)
            };
            if let Some(call) = extended {
                listener.emit(Delta::Arguments {
                    index: call.position,
                    id: &call.id,
                    name: command_named_by_gemini(&call.name, self.renamed),
                    text: &arguments,
                });
            }
        }
        Ok(())
    }

    fn into_reply(self) -> Result<Reply, Fault> {
        let mut streamed = self.calls.finish();
        let mut opaque = Value::Null;
        if let Some(content) = self.reasoning_content {
            opaque["reasoning_content"] = content.into();
        }
        if !self.reasoning.is_empty() {
            opaque["reasoning"] = self.reasoning.into();
        }
        if !self.reasoning_details.is_empty() {
            opaque["reasoning_details"] = self.reasoning_details.into();
        }
        if let Some(extra) = self.extra_content {
            opaque["extra_content"] = *extra;
        }
        if !self.thinking.is_empty() {
            opaque["thinking"] = self.thinking.into();
        }
        if let Some((block, _)) = split_thought(&self.tally.text) {
            opaque["think"] = block.into();
        }
        if streamed.iter().any(|call| !call.extra_content.is_null()) {
            let extras = streamed.iter_mut().map(|call| call.extra_content.take());
            opaque["calls"] = extras.collect();
        }
        let mut calls = Vec::with_capacity(streamed.len());
        for call in streamed {
            let name = command_named_by_gemini(&call.name, self.renamed);
            calls.push(Call::new(call.id, name, call.arguments));
        }
        let reply = self.tally.into_reply(calls, self.origin, opaque);
        let reasons = self.finish_reasons.iter().map(String::as_str);
        Ok(finished(reply, reasons, &self.upstream_finish_reason)?)
    }
}

/// Whether a streamed detail is a further piece of `last`. A signature or a blob closes a detail.
fn continues(last: &Map<String, Value>, next: &Map<String, Value>) -> bool {
    let filled = |key| {
        last.get(key)
            .and_then(Value::as_str)
            .is_some_and(|text| !text.is_empty())
    };
    ["type", "index"]
        .iter()
        .all(|key| last.get(*key) == next.get(*key))
        && !filled("signature")
        && !filled("data")
}

fn merge(last: &mut Map<String, Value>, next: Map<String, Value>) {
    for (key, value) in next {
        match (last.get_mut(&key), value) {
            (Some(Value::String(text)), Value::String(more)) if DETAIL_TEXTS.contains(&&*key) => {
                text.push_str(&more);
            }
            (Some(_), value) if value.is_null() || value == "" => {}
            (_, value) => drop(last.insert(key, value)),
        }
    }
}
