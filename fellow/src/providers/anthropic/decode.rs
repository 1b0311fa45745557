//! Reads a reply in the Messages protocol.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::{blocks, counts::Counts};
use crate::{
    client::{Delta, Finish, Reply},
    message::{Call, Message},
    providers::{
        transport::{Decoder, Fault, Listener, Text, check_error, parse, text},
        wire::{MISSING_REASON, finished},
    },
};

const EVENTS: [&str; 6] = [
    "message_start",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
    "message_delta",
    "message_stop",
];

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    index: Option<u64>,
    message: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    delta: Option<Change<'a>>,
    usage: Option<Box<Counts>>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Whole<'a> {
    #[serde(borrow)]
    content: Option<Vec<&'a RawValue>>,
    id: Option<&'a RawValue>,
    model: Option<&'a RawValue>,
    container: Option<Value>,
    stop_reason: Option<String>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

/// What a delta adds to a block, or to the message.
#[derive(Deserialize)]
struct Change<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    partial_json: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    signature: Option<Text<'a>>,
    content: Option<Text<'a>>,
    encrypted_content: Option<Text<'a>>,
    citation: Option<&'a RawValue>,
    container: Option<Box<Value>>,
    stop_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Opening<'a> {
    #[serde(rename = "type", borrow)]
    kind: Text<'a>,
    text: Option<Text<'a>>,
    citations: Option<Vec<Value>>,
    id: Option<String>,
    name: Option<String>,
    input: Option<&'a RawValue>,
    caller: Option<Value>,
}

enum Block {
    Text {
        text: String,
        citations: Vec<Value>,
    },
    Call(CallBlock),
    /// Thinking, or a block of the server's own tools.
    Other {
        fields: Map<String, Value>,
        streamed_input: String,
    },
}

struct CallBlock {
    /// Which call of the reply this is.
    index: usize,
    id: String,
    name: String,
    /// The arguments that the block opened with. In a stream they are mostly `{}`.
    first_input: String,
    streamed_input: String,
    caller: Option<Value>,
}

pub(crate) struct MessagesDecoder<'a> {
    origin: &'a str,
    /// The digest of the request, if the model binds its thinking to it.
    digest: Option<u64>,
    container: Value,
    blocks: Vec<Block>,
    /// The index that the stream gave the last block, and where the earlier ones are.
    last_index: Option<u64>,
    earlier: HashMap<u64, usize>,
    calls: usize,
    counts: Counts,
    stop_reason: Option<String>,
}

impl Decoder for MessagesDecoder<'_> {
    fn knows_event(&self, name: &str, _: &str) -> bool {
        EVENTS.contains(&name)
    }

    fn whole(mut self: Box<Self>, json: &str, listener: &mut Listener<'_>) -> Result<Reply, Fault> {
        let whole: Whole<'_> = parse(json)?;
        check_error(whole.error)?;
        if whole.content.is_none() && whole.stop_reason.is_none() {
            return Err(Fault::Unreadable(format!(
                "the reply has no content: {json}"
            )));
        }
        self.take_message(whole, listener)?;
        self.finish(listener)
    }

    fn event(&mut self, json: &str, listener: &mut Listener<'_>) -> Result<Option<Reply>, Fault> {
        let event: Event<'_> = parse(json)?;
        let garbled = || Fault::Unreadable(format!("an event lacks a part: {json}"));
        check_error(event.error)?;
        match text(&event.kind) {
            "content_block_delta" => {
                let block = self.block_at(event.index).ok_or_else(garbled)?;
                block.extend(event.delta.as_ref().ok_or_else(garbled)?, listener)?;
            }
            "ping" => listener.ping(),
            // The server runs its own tool between the block of the call and that of the result.
            "content_block_stop" => {
                listener.is_at_work = self.blocks.last().is_some_and(Block::is_servers_call)
            }
            "content_block_start" => {
                listener.is_at_work = true;
                if let Some(index) = std::mem::replace(&mut self.last_index, event.index) {
                    self.earlier
                        .insert(index, self.blocks.len().saturating_sub(1));
                }
                self.open_block(event.content_block.ok_or_else(garbled)?.get(), listener)?;
            }
            "message_start" => {
                // A proxy that starts again must not make one reply of two.
                *self = Self::new(self.origin, self.digest);
                self.take_message(parse(event.message.ok_or_else(garbled)?.get())?, listener)?;
            }
            "message_delta" => {
                if let Some(change) = event.delta {
                    if let Some(reason) = change.stop_reason {
                        self.stop_reason = Some(reason.as_str().to_owned());
                    }
                    if let Some(container) = change.container {
                        self.container = *container;
                    }
                }
                if let Some(counts) = event.usage {
                    self.count(*counts, listener);
                }
            }
            "message_stop" => {
                return std::mem::replace(self, Self::new(self.origin, self.digest))
                    .finish(listener)
                    .map(Some);
            }
            "" => return Err(garbled()),
            _ => {}
        }
        Ok(None)
    }
}

impl<'a> MessagesDecoder<'a> {
    pub(crate) fn new(origin: &'a str, digest: Option<u64>) -> Self {
        Self {
            origin,
            digest,
            container: Value::Null,
            blocks: Vec::new(),
            last_index: None,
            earlier: HashMap::new(),
            calls: 0,
            counts: Counts::default(),
            stop_reason: None,
        }
    }

    fn take_message(
        &mut self,
        message: Whole<'_>,
        listener: &mut Listener<'_>,
    ) -> Result<(), Fault> {
        for block in message.content.unwrap_or_default() {
            self.open_block(block.get(), listener)?;
        }
        listener.identify(message.id, message.model);
        self.container = message.container.unwrap_or_default();
        self.stop_reason = message.stop_reason;
        if let Some(counts) = message.usage {
            self.count(counts, listener);
        }
        Ok(())
    }

    fn block_at(&mut self, index: Option<u64>) -> Option<&mut Block> {
        if index == self.last_index {
            return self.blocks.last_mut();
        }
        self.blocks.get_mut(*self.earlier.get(&index?)?)
    }

    fn open_block(&mut self, json: &str, listener: &mut Listener<'_>) -> Result<(), Fault> {
        let opening: Opening<'_> = parse(json)?;
        let block = match opening.kind.as_str() {
            "text" => {
                listener.emit(Delta::Text(text(&opening.text)));
                Block::Text {
                    text: text(&opening.text).to_owned(),
                    citations: opening.citations.unwrap_or_default(),
                }
            }
            "tool_use" => {
                let call = CallBlock {
                    index: self.calls,
                    id: opening.id.unwrap_or_default(),
                    name: opening.name.unwrap_or_default(),
                    first_input: opening.input.map_or("{}", RawValue::get).to_owned(),
                    streamed_input: String::new(),
                    caller: opening.caller.filter(|caller| caller["type"] != "direct"),
                };
                call.show("", listener);
                self.calls += 1;
                Block::Call(call)
            }
            _ => {
                let fields: Map<String, Value> = parse(json)?;
                listener.advance();
                if let Some(Value::String(thinking)) = fields.get("thinking") {
                    listener.emit(Delta::Reasoning(thinking));
                }
                Block::Other {
                    fields,
                    streamed_input: String::new(),
                }
            }
        };
        self.blocks.push(block);
        Ok(())
    }

    fn count(&mut self, new: Counts, listener: &mut Listener<'_>) {
        self.counts = new.or(&self.counts);
        listener.emit(Delta::Usage(self.counts.usage()));
    }

    fn finish(self, listener: &mut Listener<'_>) -> Result<Reply, Fault> {
        let ends_in_call = matches!(self.blocks.last(), Some(Block::Call(_)));
        let reason = self.stop_reason.as_deref().unwrap_or(MISSING_REASON);
        let mut said = String::new();
        let mut calls = Vec::new();
        let mut outline = Vec::new();
        for block in self.blocks {
            match block {
                Block::Text { text, citations } => {
                    said.push_str(&text);
                    outline.push(Entry::Text {
                        bytes: text.len(),
                        citations,
                    });
                }
                Block::Call(mut call) => {
                    outline.push(Entry::Call {
                        caller: call.caller.take(),
                    });
                    calls.push(call.finish(listener));
                }
                Block::Other {
                    fields,
                    streamed_input,
                } => {
                    outline.extend(with_input(fields, &streamed_input).map(Entry::Other));
                }
            }
        }
        let is_thinking =
            |entry: &Entry| matches!(entry, Entry::Other(block) if blocks::is_thinking(block));
        if let Some(digest) = self.digest.filter(|_| outline.iter().any(is_thinking)) {
            outline.push(Entry::Other(json!({blocks::PREFIX: format!("{digest:x}")})));
        }
        if let Some(id) = self.container["id"].as_str() {
            outline.push(Entry::Other(json!({blocks::CONTAINER: id})));
        }

        let message = Message::assistant(said).with_calls(calls);
        let mut reply = finished(
            Reply::new(message).with_usage(self.counts.usage()),
            [reason],
            "",
        )?;
        // A paused reply always has its outline, which shows whose turn it is to go on.
        if reply.finish() == Finish::Paused || outline.iter().any(Entry::is_needed) {
            let outline = outline.into_iter().map(Entry::into_json).collect();
            reply = reply.map_message(|message| message.with_opaque(self.origin, outline));
        }
        // The server closes the JSON of a call that it cuts, and leaves out what was unfinished.
        if ends_in_call && matches!(reply.finish(), Finish::Length | Finish::WindowFull) {
            reply = reply.with_last_call_cut();
        }
        Ok(match self.counts.dollars() {
            Some(dollars) => reply.with_cost(dollars),
            None => reply,
        })
    }
}

impl Block {
    fn is_servers_call(&self) -> bool {
        matches!(self, Self::Other { fields, .. } if fields.contains_key("input"))
    }

    fn extend(&mut self, change: &Change<'_>, listener: &mut Listener<'_>) -> Result<(), Fault> {
        match self {
            Self::Text {
                text: said,
                citations,
            } => {
                said.push_str(text(&change.text));
                listener.emit(Delta::Text(text(&change.text)));
                if let Some(citation) = change.citation {
                    citations.push(parse(citation.get())?);
                }
            }
            Self::Call(call) => {
                let piece = text(&change.partial_json);
                if !piece.is_empty() {
                    call.streamed_input.push_str(piece);
                    call.show(piece, listener);
                }
            }
            Self::Other {
                fields,
                streamed_input,
            } => {
                listener.advance();
                listener.emit(Delta::Reasoning(text(&change.thinking)));
                streamed_input.push_str(text(&change.partial_json));
                append(fields, "thinking", &change.thinking);
                append(fields, "signature", &change.signature);
                append(fields, "content", &change.content);
                append(fields, "encrypted_content", &change.encrypted_content);
            }
        }
        Ok(())
    }
}

fn append(fields: &mut Map<String, Value>, key: &str, piece: &Option<Text<'_>>) {
    let Some(piece) = piece else {
        return;
    };
    match fields.get_mut(key) {
        Some(Value::String(so_far)) => so_far.push_str(piece.as_str()),
        _ => drop(fields.insert(key.to_owned(), piece.as_str().into())),
    }
}

/// A block of the server's with the input that was streamed, unless that was cut off.
fn with_input(mut fields: Map<String, Value>, streamed_input: &str) -> Option<Value> {
    if !streamed_input.is_empty() {
        fields.insert(
            "input".to_owned(),
            serde_json::from_str(streamed_input).ok()?,
        );
    }
    Some(fields.into())
}

impl CallBlock {
    fn show(&self, text: &str, listener: &mut Listener<'_>) {
        listener.emit(Delta::Arguments {
            index: self.index,
            id: &self.id,
            name: &self.name,
            text,
        });
    }

    fn finish(self, listener: &mut Listener<'_>) -> Call {
        if self.streamed_input.is_empty() {
            self.show(&self.first_input, listener);
            return Call::new(self.id, self.name, self.first_input);
        }
        Call::new(self.id, self.name, self.streamed_input)
    }
}

/// What is kept of a block in the opaque data.
enum Entry {
    Text { bytes: usize, citations: Vec<Value> },
    Call { caller: Option<Value> },
    Other(Value),
}

impl Entry {
    /// Whether the message's text and calls do not hold all of it.
    fn is_needed(&self) -> bool {
        match self {
            Self::Text { citations, .. } => !citations.is_empty(),
            Self::Call { caller } => caller.is_some(),
            Self::Other(_) => true,
        }
    }

    fn into_json(self) -> Value {
        match self {
            Self::Text { bytes, citations } if citations.is_empty() => {
                json!({"type": "text", "bytes": bytes})
            }
            Self::Text { bytes, citations } => {
                json!({"type": "text", "bytes": bytes, "citations": citations})
            }
            Self::Call { caller: None } => json!({"type": "tool_use"}),
            Self::Call { caller } => json!({"type": "tool_use", "caller": caller}),
            Self::Other(block) => block,
        }
    }
}
