//! Reads a reply in Responses. Deltas are for display; the finished items make the reply.

use std::{collections::HashMap, mem};

use fellow_openai::{
    Content, Voice,
    responses::{Event, Item, Response, SERVER_ITEMS},
    text,
};
use serde_json::{Value, json, value::RawValue};

use crate::{
    client::{Delta, Reply},
    message::Call,
    providers::{
        openai::tally::{Tally, arguments},
        transport::{Decoder, Fault, Listener, check_error, parse},
        wire::finished,
    },
};

/// A call whose item has been added, with the arguments that were streamed.
struct StartedCall {
    id: String,
    name: String,
    arguments: String,
}

#[derive(Default)]
pub(crate) struct ResponsesDecoder<'a> {
    origin: &'a str,
    tally: Tally,
    calls: Vec<Call>,
    finished_items: Vec<(Option<u64>, Box<RawValue>)>,
    started_calls: Vec<StartedCall>,
    call_at_output: HashMap<Option<u64>, usize>,
    streamed_text: String,
    streamed_reasoning: bool,
}

impl Decoder for ResponsesDecoder<'_> {
    fn knows_event(&self, name: &str, data: &str) -> bool {
        name.starts_with("response.") || data.contains("\"response.")
    }

    fn whole(self: Box<Self>, json: &str, listener: &mut Listener<'_>) -> Result<Reply, Fault> {
        let response: Response<'_> = parse(json)?;
        check_error(response.error)?;
        if response.output.is_none() && response.status.is_none() {
            return Err(Fault::Unreadable(format!(
                "the reply has no output: {json}"
            )));
        }
        self.into_reply(response, listener)
    }

    fn event(&mut self, json: &str, listener: &mut Listener<'_>) -> Result<Option<Reply>, Fault> {
        let event: Event<'_> = parse(json)?;
        check_error(event.error)?;
        let delta = event.delta.unwrap_or(Content::Parts(Vec::new()));
        match text(&event.kind) {
            "response.output_text.delta" | "response.refusal.delta" => {
                delta.each(Voice::Answer, &mut |_, piece| {
                    self.streamed_text.push_str(piece);
                    listener.emit(Delta::Text(piece));
                });
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.streamed_reasoning = true;
                delta.each(Voice::Thinking, &mut |_, piece| {
                    listener.emit(Delta::Reasoning(piece))
                });
            }
            "keepalive" | "ping" => listener.ping(),
            "response.output_item.added" => {
                listener.is_at_work = true;
                if let Some(item) = event.item {
                    self.start_item(&parse(item.get())?, event.output_index, listener);
                }
            }
            "response.function_call_arguments.delta" => {
                listener.advance();
                if let Some(&index) = self.call_at_output.get(&event.output_index) {
                    delta.each(Voice::Answer, &mut |_, piece| {
                        let call = &mut self.started_calls[index];
                        call.arguments.push_str(piece);
                        show(index, &call.id, &call.name, piece, listener);
                    });
                }
            }
            "response.output_item.done" => {
                listener.is_at_work = false;
                listener.advance();
                let item = event.item.map(|item| (event.output_index, item.to_owned()));
                self.finished_items.extend(item);
            }
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let mut response = event.response.map(|response| *response).unwrap_or_default();
                check_error(response.error)?;
                let status = kind.trim_start_matches("response.");
                if status != "completed" {
                    response.status = Some(status.into());
                }
                return mem::take(self).into_reply(response, listener).map(Some);
            }
            "error" | "response.error" => return Err(Fault::Reported(json.to_owned())),
            "" => return Err(Fault::Unreadable(format!("an event has no type: {json}"))),
            _ => delta.each(Voice::Answer, &mut |_, _| listener.advance()),
        }
        Ok(None)
    }
}

impl<'a> ResponsesDecoder<'a> {
    pub(crate) fn new(origin: &'a str) -> Self {
        Self {
            origin,
            ..Self::default()
        }
    }

    fn start_item(
        &mut self,
        item: &Item<'_>,
        output_index: Option<u64>,
        listener: &mut Listener<'_>,
    ) {
        if text(&item.kind) != "function_call" {
            return;
        }
        let index = self.started_calls.len();
        let call = StartedCall {
            id: text(&item.call_id).to_owned(),
            name: text(&item.name).to_owned(),
            arguments: String::new(),
        };
        show(index, &call.id, &call.name, "", listener);
        self.call_at_output.insert(output_index, index);
        self.started_calls.push(call);
    }

    fn into_reply(
        mut self,
        mut response: Response<'_>,
        listener: &mut Listener<'_>,
    ) -> Result<Reply, Fault> {
        listener.identify(response.id, response.model);
        if let Some(counts) = &response.usage {
            self.tally.count(counts);
        }

        // Some servers leave `output` empty, and some do not finish an item that was cut off.
        let mut finished_items = mem::take(&mut self.finished_items);
        finished_items.sort_by_key(|(index, _)| *index);
        let mut items = response.output.take().unwrap_or_default();
        if items.len() <= finished_items.len() {
            items = finished_items.iter().map(|(_, item)| &**item).collect();
        }
        let mut outline = Vec::new();
        for item in items {
            outline.extend(self.take_item(item.get(), listener)?);
        }

        let reason = response.finish_reason();
        if self.calls.len() < self.started_calls.len() && reason.is_none() {
            let why = "a call was started and never finished";
            return Err(Fault::Unreadable(why.to_owned()));
        }
        for (index, call) in self.calls.iter().enumerate() {
            let heard = self
                .started_calls
                .get(index)
                .map_or("", |call| &call.arguments);
            match call.raw_arguments().strip_prefix(heard) {
                Some("") | None => {}
                Some(unheard) => show(index, call.id(), call.name(), unheard, listener),
            }
        }
        if self.tally.text.is_empty() {
            self.tally.text = self.streamed_text;
        } else if let Some(unheard) = self.tally.text.strip_prefix(&self.streamed_text) {
            listener.emit(Delta::Text(unheard));
        }
        let is_wanted = |item: &Value| {
            !matches!(item["type"].as_str(), Some("message" | "function_call"))
                || item["phase"].is_string()
        };
        let opaque = if outline.iter().any(is_wanted) {
            outline.into()
        } else {
            Value::Null
        };
        let reply = self.tally.into_reply(self.calls, self.origin, opaque);
        Ok(finished(reply, reason, "")?)
    }

    /// Adds an item to the reply, and gives what is needed to send it back.
    fn take_item(
        &mut self,
        json: &str,
        listener: &mut Listener<'_>,
    ) -> Result<Option<Value>, Fault> {
        let item: Item<'_> = parse(json)?;
        let id = text(&item.id);
        Ok(Some(match text(&item.kind) {
            "reasoning" => {
                if !self.streamed_reasoning {
                    for content in [&item.summary, &item.content].into_iter().flatten() {
                        content.each(Voice::Thinking, &mut |_, piece| {
                            listener.emit(Delta::Reasoning(piece));
                        });
                    }
                }
                parse(json)?
            }
            "message" => {
                let start = self.tally.text.len();
                if let Some(content) = &item.content {
                    content.each(Voice::Answer, &mut |voice, piece| {
                        self.tally.say(voice, piece)
                    });
                }
                let phase = item.phase.as_ref().map(|_| text(&item.phase));
                let bytes = self.tally.text.len() - start;
                json!({"type": "message", "id": id, "phase": phase, "bytes": bytes})
            }
            "function_call" => {
                let arguments = arguments(item.arguments)?;
                self.calls
                    .push(Call::new(text(&item.call_id), text(&item.name), arguments));
                json!({"type": "function_call", "id": id})
            }
            kind if SERVER_ITEMS.contains(&kind) => parse(json)?,
            _ => return Ok(None),
        }))
    }
}

fn show(index: usize, id: &str, name: &str, text: &str, listener: &mut Listener<'_>) {
    listener.emit(Delta::Arguments {
        index,
        id,
        name,
        text,
    });
}
