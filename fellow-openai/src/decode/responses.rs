//! Assembles a Responses reply. Deltas are for display; the finished items make the reply.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    assembler::Assembler,
    json::{self, Content, Text, Voice, text},
    usage::Counts,
};
use crate::reply::{Delta, Failure, Listener, Reply, ReplyCall};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    delta: Option<Content<'a>>,
    output_index: Option<u64>,
    item: Option<&'a RawValue>,
    response: Option<Box<Response<'a>>>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    status: Option<Text<'a>>,
    output: Option<Vec<&'a RawValue>>,
    incomplete_details: Option<Incomplete<'a>>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Incomplete<'a> {
    #[serde(borrow)]
    reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Text<'a>>,
    id: Option<Text<'a>>,
    phase: Option<Text<'a>>,
    content: Option<Content<'a>>,
    summary: Option<Content<'a>>,
    call_id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    arguments: Option<&'a RawValue>,
}

/// Reads a Responses reply.
#[derive(Debug, Default)]
pub struct Responses {
    finished_items: Vec<(Option<u64>, Box<RawValue>)>,
    /// Each with the arguments that were streamed.
    started_calls: Vec<ReplyCall>,
    call_at_output: HashMap<Option<u64>, usize>,
    streamed_text: String,
    streamed_reasoning: bool,
}

impl Assembler for Responses {
    fn knows_event(name: &str, data: &str) -> bool {
        name.starts_with("response.") || data.contains("\"response.")
    }

    fn whole(self, json: &str, listener: &Listener<'_>) -> Result<Reply, Failure> {
        let response: Response<'_> = json::parse(json)?;
        json::check(response.error)?;
        if response.output.is_none() && response.status.is_none() {
            return Err(Failure::Unreadable(format!(
                "the reply has no output: {json}"
            )));
        }
        self.into_reply(response, listener)
    }

    fn event(&mut self, json: &str, listener: &Listener<'_>) -> Result<Option<Reply>, Failure> {
        let event: Event<'_> = json::parse(json)?;
        json::check(event.error)?;
        let delta = event.delta.unwrap_or(Content::Parts(Vec::new()));
        match text(&event.kind) {
            "response.output_text.delta" | "response.refusal.delta" => {
                delta.each(Voice::Answer, &mut |_, piece| {
                    self.streamed_text.push_str(piece);
                    listener(Delta::Text(piece));
                });
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.streamed_reasoning = true;
                delta.each(Voice::Thinking, &mut |_, piece| {
                    listener(Delta::Reasoning(piece))
                });
            }
            "response.output_item.added" => {
                if let Some(item) = event.item {
                    self.start_item(&json::parse(item.get())?, event.output_index, listener);
                }
            }
            "response.function_call_arguments.delta" => {
                listener(Delta::Progress);
                if let Some(&index) = self.call_at_output.get(&event.output_index) {
                    delta.each(Voice::Answer, &mut |_, piece| {
                        let call = &mut self.started_calls[index];
                        call.arguments.push_str(piece);
                        listener(call.delta(index, piece));
                    });
                }
            }
            "response.output_item.done" => {
                listener(Delta::Progress);
                let item = event.item.map(|item| (event.output_index, item.to_owned()));
                self.finished_items.extend(item);
            }
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let mut response = event.response.map(|response| *response).unwrap_or_default();
                json::check(response.error)?;
                let status = kind.trim_start_matches("response.");
                if status != "completed" {
                    response.status = Some(status.into());
                }
                return std::mem::take(self)
                    .into_reply(response, listener)
                    .map(Some);
            }
            "error" | "response.error" => return Err(Failure::Reported(json.to_owned())),
            "" => return Err(Failure::Unreadable(format!("an event has no type: {json}"))),
            _ => delta.each(Voice::Answer, &mut |_, _| listener(Delta::Progress)),
        }
        Ok(None)
    }

    fn end(self, _: bool) -> Result<Reply, Failure> {
        Err(Failure::EndedEarly)
    }
}

impl Responses {
    fn start_item(&mut self, item: &Item<'_>, output_index: Option<u64>, listener: &Listener<'_>) {
        if text(&item.kind) != "function_call" {
            return;
        }
        let index = self.started_calls.len();
        let call = ReplyCall {
            id: text(&item.call_id).to_owned(),
            name: text(&item.name).to_owned(),
            arguments: String::new(),
        };
        listener(call.delta(index, ""));
        self.call_at_output.insert(output_index, index);
        self.started_calls.push(call);
    }

    fn into_reply(
        mut self,
        response: Response<'_>,
        listener: &Listener<'_>,
    ) -> Result<Reply, Failure> {
        let mut reply = Reply {
            finish_reasons: Vec::from_iter(finish_reason(&response)),
            ..Reply::default()
        };
        if let Some(counts) = &response.usage {
            counts.update(&mut reply);
        }

        // Some servers leave `output` empty, and some do not finish an item that was cut off.
        self.finished_items.sort_by_key(|(index, _)| *index);
        let mut items = response.output.unwrap_or_default();
        if items.len() <= self.finished_items.len() {
            items = self
                .finished_items
                .iter()
                .map(|(_, item)| &**item)
                .collect();
        }
        let mut outline = Vec::new();
        for item in items {
            outline.extend(self.take_item(item.get(), &mut reply, listener)?);
        }

        if reply.calls.len() < self.started_calls.len() && reply.finish_reasons.is_empty() {
            let why = "a call was started and never finished";
            return Err(Failure::Unreadable(why.to_owned()));
        }
        for (index, call) in reply.calls.iter().enumerate() {
            let heard = self
                .started_calls
                .get(index)
                .map_or("", |call| &call.arguments);
            match call.arguments.strip_prefix(heard) {
                Some("") | None => {}
                Some(unheard) => listener(call.delta(index, unheard)),
            }
        }
        if reply.text.is_empty() {
            reply.text = self.streamed_text;
        } else if let Some(unheard) = reply.text.strip_prefix(&self.streamed_text) {
            listener(Delta::Text(unheard));
        }
        let is_wanted = |item: &Value| item["type"] == "reasoning" || item["phase"].is_string();
        if outline.iter().any(is_wanted) {
            reply.opaque = Some(outline.into());
        }
        Ok(reply)
    }

    /// Adds an item to the reply, and gives what is needed to send it back.
    fn take_item(
        &self,
        json: &str,
        reply: &mut Reply,
        listener: &Listener<'_>,
    ) -> Result<Option<Value>, Failure> {
        let item: Item<'_> = json::parse(json)?;
        let id = text(&item.id);
        Ok(Some(match text(&item.kind) {
            "reasoning" => {
                if !self.streamed_reasoning {
                    for content in [&item.summary, &item.content].into_iter().flatten() {
                        content.each(Voice::Thinking, &mut |_, piece| {
                            listener(Delta::Reasoning(piece));
                        });
                    }
                }
                json::parse(json)?
            }
            "message" => {
                let start = reply.text.len();
                if let Some(content) = &item.content {
                    content.each(Voice::Answer, &mut |voice, piece| reply.say(voice, piece));
                }
                let phase = item.phase.as_ref().map(|_| text(&item.phase));
                let bytes = reply.text.len() - start;
                json!({"type": "message", "id": id, "phase": phase, "bytes": bytes})
            }
            "function_call" => {
                reply.calls.push(ReplyCall {
                    id: text(&item.call_id).to_owned(),
                    name: text(&item.name).to_owned(),
                    arguments: json::arguments(item.arguments)?.into_owned(),
                });
                json!({"type": "function_call", "id": id})
            }
            _ => return Ok(None),
        }))
    }
}

/// The reason of an incomplete response, else any status but `completed`.
fn finish_reason(response: &Response<'_>) -> Option<String> {
    let details = response.incomplete_details.as_ref();
    let reason = details.map_or("", |details| text(&details.reason));
    match (text(&response.status), reason) {
        ("" | "completed", "") => None,
        ("" | "completed" | "incomplete", reason) if !reason.is_empty() => Some(reason.to_owned()),
        (status, _) => Some(status.to_owned()),
    }
}
