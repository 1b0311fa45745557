//! Reads a reply in the `generateContent` protocol.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::parts::CONTINUATION;
use crate::{
    client::{CommandSpec, Delta, Finish, Reply, Usage},
    error::{Error, RefusedInput},
    message::{Call, Message},
    providers::{
        transport::{Decoder, Fault, Listener, Text, check_error, parse, text},
        wire::{MISSING_REASON, command_named_by_gemini, finished},
    },
    text::excerpt,
};

const MAX_REASON_BYTES: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    usage_metadata: Option<Counts>,
    prompt_feedback: Option<Feedback>,
    response_id: Option<&'a RawValue>,
    model_version: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Option<String>,
    continuation_token: Option<String>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    function_call: Option<FunctionCall<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FunctionCall<'a> {
    #[serde(borrow)]
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    args: Option<&'a RawValue>,
    will_continue: Option<bool>,
    partial_args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

/// The counts are floats so that `12.0` or `-1` fails no reply.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Option<f64>,
    tool_use_prompt_token_count: Option<f64>,
    cached_content_token_count: Option<f64>,
    candidates_token_count: Option<f64>,
    thoughts_token_count: Option<f64>,
}

/// What is kept of a part in the opaque data.
enum Entry {
    Text {
        bytes: usize,
        signature: Option<String>,
    },
    Call {
        signature: Option<String>,
    },
    Other(Value),
}

#[derive(Default)]
pub(crate) struct GenerateDecoder<'a> {
    origin: &'a str,
    commands: &'a [CommandSpec],
    /// The token from which the request went on, and the last one in its reply.
    sent_token: Option<&'a str>,
    token: Option<String>,
    text: String,
    calls: Vec<Call>,
    outline: Vec<Entry>,
    usage: Usage,
    saw_candidate: bool,
    finish_reason: Option<String>,
    block_reason: Option<String>,
}

impl Decoder for GenerateDecoder<'_> {
    /// Chunks have no name at Google, and any name behind a proxy.
    fn knows_event(&self, _: &str, data: &str) -> bool {
        data.contains("\"candidates\"")
    }

    fn whole(mut self: Box<Self>, json: &str, listener: &mut Listener<'_>) -> Result<Reply, Fault> {
        // A proxy that drops `alt=sse` gets the chunks as one list.
        if json.starts_with('[') {
            for chunk in parse::<Vec<&RawValue>>(json)? {
                self.event(chunk.get(), listener)?;
            }
        } else {
            self.event(json, listener)?;
        }
        if !self.saw_candidate && self.block_reason.is_none() {
            return Err(Fault::Unreadable(format!(
                "the reply has no candidate: {json}"
            )));
        }
        self.finish()
    }

    fn event(&mut self, json: &str, listener: &mut Listener<'_>) -> Result<Option<Reply>, Fault> {
        let chunk: Chunk<'_> = parse(json)?;
        check_error(chunk.error)?;
        listener.identify(chunk.response_id, chunk.model_version);
        if let Some(reason) = chunk
            .prompt_feedback
            .and_then(|feedback| feedback.block_reason)
        {
            self.block_reason = Some(reason);
        }
        for candidate in chunk.candidates.unwrap_or_default() {
            if candidate.index.unwrap_or_default() == 0 {
                self.take_candidate(candidate, listener)?;
            }
        }
        if let Some(usage) = chunk.usage_metadata.and_then(Counts::usage)
            && usage != self.usage
        {
            self.usage = usage;
            listener.emit(Delta::Usage(usage));
        }
        Ok(None)
    }

    /// A stream has no mark at its end, so it is whole if a reason has come.
    fn end(self: Box<Self>, _: bool) -> Result<Reply, Fault> {
        if self.finish_reason.is_none() && self.block_reason.is_none() {
            return Err(Fault::ended_early());
        }
        self.finish()
    }
}

impl<'a> GenerateDecoder<'a> {
    pub(crate) fn new(
        origin: &'a str,
        commands: &'a [CommandSpec],
        sent_token: Option<&'a str>,
    ) -> Self {
        Self {
            origin,
            commands,
            sent_token,
            ..Self::default()
        }
    }

    fn take_candidate(
        &mut self,
        candidate: Candidate<'_>,
        listener: &mut Listener<'_>,
    ) -> Result<(), Fault> {
        self.saw_candidate = true;
        self.token = candidate.continuation_token.or(self.token.take());
        let parts = candidate.content.and_then(|content| content.parts);
        for part in parts.unwrap_or_default() {
            self.take_part(part.get(), listener)?;
        }
        if let Some(reason) = candidate.finish_reason.filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason);
        }
        Ok(())
    }

    fn take_part(&mut self, json: &str, listener: &mut Listener<'_>) -> Result<(), Fault> {
        let part: Part<'_> = parse(json)?;
        let signature = part.thought_signature;
        if let Some(call) = part.function_call {
            self.take_call(&call, listener)?;
            self.outline.push(Entry::Call { signature });
        } else if part.thought == Some(true) {
            listener.emit(Delta::Reasoning(text(&part.text)));
            // A thought is a summary for people. Only a signature has to go back.
            if signature.is_some() {
                self.outline.push(Entry::Other(parse(json)?));
            }
        } else if let Some(piece) = &part.text {
            self.take_text(piece.as_str(), signature);
            listener.emit(Delta::Text(piece.as_str()));
        } else {
            listener.advance();
            let other: Value = parse(json)?;
            if other.as_object().is_some_and(|fields| !fields.is_empty()) {
                self.outline.push(Entry::Other(other));
            }
        }
        Ok(())
    }

    /// Pieces of text are joined, but one with a signature must stay a part of its own.
    fn take_text(&mut self, piece: &str, signature: Option<String>) {
        self.text.push_str(piece);
        match self.outline.last_mut() {
            Some(Entry::Text {
                bytes,
                signature: None,
            }) if signature.is_none() => *bytes += piece.len(),
            _ => self.outline.push(Entry::Text {
                bytes: piece.len(),
                signature,
            }),
        }
    }

    fn take_call(
        &mut self,
        call: &FunctionCall<'_>,
        listener: &mut Listener<'_>,
    ) -> Result<(), Fault> {
        if call.will_continue == Some(true) || call.partial_args.is_some() {
            let why = "a call came in pieces: leave `streamFunctionCallArguments` off";
            return Err(Error::setup(why).into());
        }
        let id = text(&call.id);
        let name = command_named_by_gemini(text(&call.name), self.commands);
        let arguments = call.args.map_or("{}", RawValue::get);
        let index = self.calls.len();
        listener.emit(Delta::Arguments {
            index,
            id,
            name,
            text: arguments,
        });
        self.calls.push(Call::new(id, name, arguments));
        Ok(())
    }

    fn finish(mut self) -> Result<Reply, Fault> {
        // The token that was sent would only give the same reply again.
        let is_new = |token: &String| !token.is_empty() && Some(token.as_str()) != self.sent_token;
        let goes_on = self.finish_reason.as_deref() == Some("CONTINUATION");
        let token = self.token.filter(|token| goes_on && is_new(token));
        if let Some(token) = &token {
            self.outline
                .push(Entry::Other(json!({CONTINUATION: token})));
        }
        let mut message = Message::assistant(self.text).with_calls(self.calls);
        if self.outline.iter().any(Entry::is_needed) {
            let outline = self.outline.into_iter().map(Entry::into_json).collect();
            message = message.with_opaque(self.origin, outline);
        }
        let reply = Reply::new(message).with_usage(self.usage);
        if let Some(reason) = self.block_reason {
            return Ok(reply
                .with_finish(Finish::ContentFilter)
                .with_finish_reason(excerpt(&reason, MAX_REASON_BYTES))
                .with_refused_input(RefusedInput::Prompt));
        }
        let reason = self.finish_reason.as_deref().unwrap_or(MISSING_REASON);
        if token.is_some() {
            return Ok(reply.with_finish(Finish::Paused).with_finish_reason(reason));
        }
        Ok(finished(reply, [reason], "")?)
    }
}

impl Entry {
    /// Whether the message's text and calls do not hold all of it.
    fn is_needed(&self) -> bool {
        match self {
            Self::Text { signature, .. } | Self::Call { signature } => signature.is_some(),
            Self::Other(_) => true,
        }
    }

    fn into_json(self) -> Value {
        let (mut entry, signature) = match self {
            Self::Text { bytes, signature } => (json!({"bytes": bytes}), signature),
            Self::Call { signature } => (json!({"call": true}), signature),
            Self::Other(part) => (part, None),
        };
        if let Some(signature) = signature {
            entry["thoughtSignature"] = signature.into();
        }
        entry
    }
}

impl Counts {
    /// Vertex AI sends these without any count in all chunks but the last.
    fn usage(self) -> Option<Usage> {
        let whole = |count: Option<f64>| count.unwrap_or_default() as u64;
        let sum = |a, b| whole(a).saturating_add(whole(b));
        let input = sum(self.prompt_token_count, self.tool_use_prompt_token_count);
        let output = sum(self.candidates_token_count, self.thoughts_token_count);
        if input == 0 && output == 0 {
            return None;
        }
        Some(
            Usage::new(input, output)
                .with_cached_tokens(whole(self.cached_content_token_count))
                .with_reasoning_tokens(whole(self.thoughts_token_count)),
        )
    }
}
