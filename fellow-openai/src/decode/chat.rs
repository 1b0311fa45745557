//! Assembles a Chat Completions reply.

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{
    Assembler, Listener,
    calls::{Calls, Piece},
    json::{self, Content, Counts, Text, Voice, text},
};
use crate::{Delta, Error, ErrorKind, Finish, Reply};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Counts>>,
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

#[derive(Default)]
pub(super) struct Chat {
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
    saw_finish: bool,
}

impl Assembler for Chat {
    fn whole(mut self, json: &str, listener: &Listener<'_>) -> Result<Reply, Error> {
        self.is_whole = true;
        self.event(json, listener)?;
        if !self.saw_message && self.reply.finish == Finish::Complete {
            return Err(Error::bad_reply(format!(
                "the reply has no message: {json}"
            )));
        }
        Ok(self.into_reply())
    }

    fn event(&mut self, json: &str, listener: &Listener<'_>) -> Result<Option<Reply>, Error> {
        let mut chunk: Chunk<'_> = json::parse(json)?;
        json::check(chunk.error)?;
        if chunk.choices.is_none() && chunk.message.or(chunk.detail).is_some() {
            return Err(Error::reported(None, json));
        }
        let groq_usage = chunk.x_groq.as_ref().and_then(|groq| groq.usage.as_ref());
        if let Some(counts) = chunk.usage.as_deref().or(groq_usage) {
            counts.update(&mut self.reply.usage);
        }
        for choice in chunk.choices.as_deref_mut().unwrap_or_default() {
            if choice.index.unwrap_or_default() == 0 {
                self.take_choice(choice, listener)?;
            }
        }
        Ok(None)
    }

    fn end(self, saw_done: bool) -> Result<Reply, Error> {
        match (self.saw_finish, saw_done) {
            (false, false) => Err(Error::ended_early()),
            (false, true) if !self.saw_message => Err(Error::bad_reply("the reply has no message")),
            _ => Ok(self.into_reply()),
        }
    }
}

impl Chat {
    fn take_choice(
        &mut self,
        choice: &mut Choice<'_>,
        listener: &Listener<'_>,
    ) -> Result<(), Error> {
        json::check(choice.error)?;
        let (delta, message) = (choice.delta.as_deref_mut(), choice.message.as_deref_mut());
        // In a stream, `message` repeats what the deltas have said.
        let said = match delta {
            Some(delta) if !self.is_whole => Some(delta),
            delta => message.filter(|_| !self.saw_message).or(delta),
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
            self.saw_finish = true;
            let native = finish(text(&choice.native_finish_reason)).unwrap_or_default();
            self.reply.finish = self.reply.finish.max(finish(reason)?).max(native);
        }
        Ok(())
    }

    fn take_text(&mut self, said: &Said<'_>, listener: &Listener<'_>) {
        let mut take = |voice, piece: &str| {
            if let Voice::Thinking = voice {
                self.thinking.push_str(piece);
                return listener.emit(Delta::Reasoning(piece));
            }
            self.reply.say(voice, piece);
            listener.emit(Delta::Text(piece));
        };
        if let Some(content) = &said.content {
            content.each(Voice::Answer, &mut take);
        }
        if !text(&said.refusal).is_empty() {
            take(Voice::Refusal, text(&said.refusal));
        }
    }

    fn take_reasoning(&mut self, said: &mut Said<'_>, listener: &Listener<'_>) {
        let (content, plain) = (text(&said.reasoning_content), text(&said.reasoning));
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

    fn take_calls(&mut self, said: &mut Said<'_>, listener: &Listener<'_>) -> Result<(), Error> {
        let calls = said.tool_calls.take().unwrap_or_default();
        let older = said
            .function_call
            .take()
            .filter(|_| calls.is_empty())
            .map(|function| ToolCall {
                index: None,
                id: None,
                function: Some(function),
                extra_content: None,
            });
        for call in calls.into_iter().chain(older) {
            let function = call.function.unwrap_or_default();
            let piece = Piece {
                index: call.index,
                id: call.id.is_some().then(|| text(&call.id)),
                name: text(&function.name),
                arguments: &json::arguments(function.arguments)?,
                extra_content: call.extra_content,
            };
            if !piece.is_blank() {
                listener.advance();
                if self.is_whole {
                    self.calls.start(piece)
                } else {
                    self.calls.add(piece)
                }
            }
        }
        Ok(())
    }

    fn into_reply(self) -> Reply {
        let (calls, extras) = self.calls.finish();
        let (details, has_extras) = (self.reasoning_details, !extras.iter().all(Value::is_null));
        let fields = [
            ("reasoning_content", self.reasoning_content.map(Value::from)),
            (
                "reasoning",
                (!self.reasoning.is_empty()).then(|| self.reasoning.into()),
            ),
            (
                "reasoning_details",
                (!details.is_empty()).then(|| details.into()),
            ),
            ("extra_content", self.extra_content.map(|extra| *extra)),
            (
                "thinking",
                (!self.thinking.is_empty()).then(|| self.thinking.into()),
            ),
            ("calls", has_extras.then(|| extras.into())),
        ];
        let opaque: Map<_, _> = fields
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .collect();
        Reply {
            calls,
            opaque: (!opaque.is_empty()).then_some(opaque.into()),
            ..self.reply
        }
    }
}

fn finish(reason: &str) -> Result<Finish, Error> {
    Ok(match reason {
        "length" | "model_length" | "max_tokens" | "max_output_tokens" | "MAX_TOKENS" => {
            Finish::Length
        }
        "content_filter" | "sensitive" => Finish::ContentFilter,
        "error" | "network_error" | "insufficient_system_resource" | "abort" => {
            let message = format!("the server gave up, with the finish reason `{reason}`");
            return Err(Error::new(ErrorKind::Server, message));
        }
        _ => Finish::Complete,
    })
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
