//! Assembles a Chat Completions reply.

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{
    assembler::Assembler,
    calls::{Calls, Piece},
    json::{self, Content, Text, Voice, text},
    usage::{Counts, dollars_at_venice},
};
use crate::reply::{Delta, Failure, Listener, Reply};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Counts>>,
    cost: Option<Box<Value>>,
    x_groq: Option<Box<Groq>>,
    error: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    detail: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u64>,
    delta: Option<Box<Said<'a>>>,
    message: Option<Box<Said<'a>>>,
    finish_reason: Option<Text<'a>>,
    native_finish_reason: Option<Text<'a>>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Said<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    refusal: Option<Text<'a>>,
    tool_calls: Option<Vec<ToolCall<'a>>>,
    function_call: Option<Function<'a>>,
    reasoning_content: Option<Text<'a>>,
    reasoning: Option<Text<'a>>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    extra_content: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct ToolCall<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<Text<'a>>,
    function: Option<Function<'a>>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    arguments: Option<&'a RawValue>,
}

/// The fields of a reasoning detail that are streamed in pieces.
const DETAIL_TEXTS: [&str; 2] = ["text", "summary"];

/// Reads a Chat Completions reply.
#[derive(Debug, Default)]
pub struct Chat {
    reply: Reply,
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

impl Assembler for Chat {
    /// Chunks have no name at OpenAI, and any name at other servers.
    fn knows_event(_: &str, data: &str) -> bool {
        data.contains("\"choices\"")
    }

    fn whole(mut self, json: &str, listener: &Listener<'_>) -> Result<Reply, Failure> {
        self.is_whole = true;
        self.event(json, listener)?;
        let says_why = self
            .reply
            .finish_reasons
            .iter()
            .any(|reason| reason != "stop");
        if !self.saw_message && !says_why {
            return Err(Failure::Unreadable(format!(
                "the reply has no message: {json}"
            )));
        }
        Ok(self.into_reply())
    }

    fn event(&mut self, json: &str, listener: &Listener<'_>) -> Result<Option<Reply>, Failure> {
        let mut chunk: Chunk<'_> = json::parse(json)?;
        json::check(chunk.error)?;
        if chunk.choices.is_none() && chunk.message.or(chunk.detail).is_some() {
            return Err(Failure::Reported(json.to_owned()));
        }
        let groq_usage = chunk.x_groq.as_ref().and_then(|groq| groq.usage.as_ref());
        if let Some(counts) = chunk.usage.as_deref().or(groq_usage) {
            counts.update(&mut self.reply);
            listener(Delta::Usage(self.reply.usage));
        }
        if let Some(cost) = &chunk.cost {
            self.reply.cost = dollars_at_venice(cost).or(self.reply.cost);
        }
        for choice in chunk.choices.as_deref_mut().unwrap_or_default() {
            if choice.index.unwrap_or_default() == 0 {
                self.take_choice(choice, listener)?;
            }
        }
        Ok(None)
    }

    fn end(self, saw_done: bool) -> Result<Reply, Failure> {
        if self.reply.finish_reasons.is_empty() {
            if !saw_done {
                return Err(Failure::EndedEarly);
            }
            if !self.saw_message {
                return Err(Failure::Unreadable("the reply has no message".to_owned()));
            }
        }
        Ok(self.into_reply())
    }
}

impl Chat {
    fn take_choice(
        &mut self,
        choice: &mut Choice<'_>,
        listener: &Listener<'_>,
    ) -> Result<(), Failure> {
        json::check(choice.error)?;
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
            self.reply.finish_reasons.push(reason.to_owned());
            if self.reply.upstream_finish_reason.is_empty() {
                self.reply.upstream_finish_reason = text(&choice.native_finish_reason).to_owned();
            }
        }
        Ok(())
    }

    fn take_text(&mut self, said: &Said<'_>, listener: &Listener<'_>) {
        let mut take = |voice, piece: &str| {
            if let Voice::Thinking = voice {
                self.thinking.push_str(piece);
                return listener(Delta::Reasoning(piece));
            }
            self.reply.say(voice, piece);
            listener(Delta::Text(piece));
        };
        if let Some(content) = &said.content {
            content.each(Voice::Answer, &mut take);
        }
        if !text(&said.refusal).is_empty() {
            take(Voice::Refusal, text(&said.refusal));
        }
    }

    fn take_reasoning(&mut self, said: &mut Said<'_>, listener: &Listener<'_>) {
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
        listener(Delta::Reasoning(shown));
        for detail in said.reasoning_details.take().unwrap_or_default() {
            listener(Delta::Progress);
            if shown.is_empty() {
                let texts = DETAIL_TEXTS
                    .iter()
                    .filter_map(|key| detail.get(*key)?.as_str());
                texts.for_each(|piece| listener(Delta::Reasoning(piece)));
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

    fn take_calls(&mut self, said: &mut Said<'_>, listener: &Listener<'_>) -> Result<(), Failure> {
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
            let piece = Piece {
                index: call.index,
                id: call.id.as_ref().map(|_| text(&call.id)),
                name: text(&function.name),
                arguments: &json::arguments(function.arguments)?,
                extra_content: call.extra_content,
            };
            if !piece.is_blank() {
                if self.is_whole {
                    self.calls.start(piece, listener)
                } else {
                    self.calls.add(piece, listener)
                }
            }
        }
        Ok(())
    }

    fn into_reply(self) -> Reply {
        let (calls, extras) = self.calls.finish();
        let mut opaque = Map::new();
        let mut keep = |key: &str, value: Value| opaque.insert(key.to_owned(), value);
        if let Some(content) = self.reasoning_content {
            keep("reasoning_content", content.into());
        }
        if !self.reasoning.is_empty() {
            keep("reasoning", self.reasoning.into());
        }
        if !self.reasoning_details.is_empty() {
            keep("reasoning_details", self.reasoning_details.into());
        }
        if let Some(extra) = self.extra_content {
            keep("extra_content", *extra);
        }
        if !self.thinking.is_empty() {
            keep("thinking", self.thinking.into());
        }
        if !extras.iter().all(Value::is_null) {
            keep("calls", extras.into());
        }
        let mut reply = Reply {
            calls,
            ..self.reply
        };
        if !opaque.is_empty() {
            reply.opaque = Some(opaque.into());
        }
        reply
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
