//! Assembles a Responses reply. Deltas are for display; the finished items make the reply.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Assembler, Listener,
    json::{self, Content, Counts, Text, Voice, text},
};
use crate::{Delta, Error, ErrorKind, Finish, Reply, ReplyCall};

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

#[derive(Default)]
pub(super) struct Responses {
    finished_items: Vec<(Option<u64>, Box<RawValue>)>,
    started_calls: usize,
    streamed_text: String,
    streamed_reasoning: bool,
}

impl Assembler for Responses {
    fn whole(self, json: &str, listener: &Listener<'_>) -> Result<Reply, Error> {
        let response: Response<'_> = json::parse(json)?;
        json::check(response.error)?;
        if response.output.is_none() && response.status.is_none() {
            return Err(Error::bad_reply(format!("the reply has no output: {json}")));
        }
        self.into_reply(response, listener)
    }

    fn event(&mut self, json: &str, listener: &Listener<'_>) -> Result<Option<Reply>, Error> {
        let event: Event<'_> = json::parse(json)?;
        json::check(event.error)?;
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
            "response.output_item.added" => {
                let item = event
                    .item
                    .map(|item| json::parse::<Item<'_>>(item.get()))
                    .transpose()?;
                let is_call = item.is_some_and(|item| text(&item.kind) == "function_call");
                self.started_calls += usize::from(is_call);
            }
            "response.output_item.done" => {
                listener.advance();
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
            "error" | "response.error" => return Err(Error::reported(None, json)),
            "" => return Err(Error::bad_reply(format!("an event has no type: {json}"))),
            _ => delta.each(Voice::Answer, &mut |_, _| listener.advance()),
        }
        Ok(None)
    }

    fn end(self, _: bool) -> Result<Reply, Error> {
        Err(Error::ended_early())
    }
}

impl Responses {
    fn into_reply(
        mut self,
        response: Response<'_>,
        listener: &Listener<'_>,
    ) -> Result<Reply, Error> {
        let mut reply = Reply {
            finish: finish(&response)?,
            ..Reply::default()
        };
        if let Some(counts) = &response.usage {
            counts.update(&mut reply.usage);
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

        if reply.calls.len() < self.started_calls && reply.finish < Finish::Length {
            return Err(Error::bad_reply("a call was started and never finished"));
        }
        if reply.text.is_empty() {
            reply.text = self.streamed_text;
        } else if let Some(unheard) = reply.text.strip_prefix(&self.streamed_text) {
            listener.emit(Delta::Text(unheard));
        }
        let is_wanted = |item: &Value| item["type"] == "reasoning" || item["phase"].is_string();
        reply.opaque = outline.iter().any(is_wanted).then(|| outline.into());
        Ok(reply)
    }

    /// Adds an item to the reply, and gives what is needed to send it back.
    fn take_item(
        &self,
        json: &str,
        reply: &mut Reply,
        listener: &Listener<'_>,
    ) -> Result<Option<Value>, Error> {
        let item: Item<'_> = json::parse(json)?;
        let id = text(&item.id);
        Ok(Some(match text(&item.kind) {
            "reasoning" => {
                let texts = [&item.summary, &item.content].into_iter().flatten();
                for content in texts.filter(|_| !self.streamed_reasoning) {
                    content.each(Voice::Thinking, &mut |_, piece| {
                        listener.emit(Delta::Reasoning(piece));
                    });
                }
                json::parse(json)?
            }
            "message" => {
                let start = reply.text.len();
                if let Some(content) = &item.content {
                    content.each(Voice::Answer, &mut |voice, piece| reply.say(voice, piece));
                }
                let phase = item.phase.is_some().then(|| text(&item.phase));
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

fn finish(response: &Response<'_>) -> Result<Finish, Error> {
    let reason = response
        .incomplete_details
        .as_ref()
        .map_or("", |details| text(&details.reason));
    match (text(&response.status), reason) {
        (status @ ("failed" | "cancelled" | "queued" | "in_progress"), _) => Err(Error::new(
            ErrorKind::Server,
            format!("the response has the status `{status}`"),
        )),
        (_, "content_filter") => Ok(Finish::ContentFilter),
        ("incomplete", _) | (_, "max_output_tokens") => Ok(Finish::Length),
        _ => Ok(Finish::Complete),
    }
}
