//! A model on loopback that checks that its clients really do the work.
//!
//! A prompt is `NAME STEPS DELTAS`. Each reply but the last calls `lookup`; the last streams text.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::work::document;

pub struct Model {
    port: u16,
    replies: Arc<AtomicUsize>,
}

impl Model {
    pub async fn start() -> Result<Self> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let port = socket.local_addr()?.port();
        let replies = Arc::default();
        let listener = socket
            .listen(4096)?
            .tap_io(|stream| drop(stream.set_nodelay(true)));
        let routes = Router::new().route("/{latency}/chat/completions", post(respond));
        let routes = routes
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&replies));
        tokio::spawn(async { axum::serve(listener, routes).await });
        Ok(Self { port, replies })
    }

    pub fn url(&self, latency: Duration) -> String {
        format!("http://127.0.0.1:{}/{}", self.port, latency.as_millis())
    }

    /// How many right requests have come since this was last asked.
    pub fn take_replies(&self) -> usize {
        self.replies.swap(0, Relaxed)
    }
}

async fn respond(
    State(replies): State<Arc<AtomicUsize>>,
    Path(latency): Path<u64>,
    body: Bytes,
) -> Response {
    let events = match reply_to(&body) {
        Ok(events) => events,
        Err(fault) => return (StatusCode::BAD_REQUEST, format!("{fault:#}")).into_response(),
    };
    if latency > 0 {
        tokio::time::sleep(Duration::from_millis(latency)).await;
    }
    replies.fetch_add(1, Relaxed);
    let chunks = futures_util::stream::iter(events.into_iter().map(Ok::<_, Infallible>));
    (
        [(header::CONTENT_TYPE, "text/event-stream")],
        Body::from_stream(chunks),
    )
        .into_response()
}

#[derive(Deserialize)]
struct Request<'a> {
    stream: bool,
    #[serde(borrow)]
    tools: &'a RawValue,
    messages: Vec<&'a RawValue>,
}

fn reply_to(body: &[u8]) -> Result<Vec<Bytes>> {
    let Request {
        stream,
        tools,
        messages,
    } = serde_json::from_slice(body)?;
    ensure!(stream && tools.get().contains("\"lookup\"") && messages.len() % 2 == 1);
    let message = |index: usize| serde_json::from_str::<Value>(messages[index].get());
    let prompt = text(&message(0)?)?;
    let [name, steps, deltas] = prompt.split(' ').collect::<Vec<_>>()[..] else {
        anyhow::bail!("no such task")
    };

    // Every result is checked in full when it is new, and again when it is halfway back.
    let done = messages.len() / 2;
    ensure!(
        messages
            .iter()
            .skip(2)
            .step_by(2)
            .all(|result| result.get().len() > 2048)
    );
    for page in [done, done / 2].into_iter().filter(|&page| page > 0) {
        let call = message(2 * page - 1)?;
        let result = message(2 * page)?;
        ensure!(call["tool_calls"][0]["id"] == result["tool_call_id"]);
        ensure!(
            text(&result)? == document(name, page as u32),
            "a wrong result for page {page}"
        );
    }

    let mut events = vec![delta(json!({"role": "assistant"}), None)];
    let page = done + 1;
    if page < steps.parse()? {
        let function = json!({"name": "lookup", "arguments": ""});
        let opening = json!({"index": 0, "id": format!("call_{page:024}"), "type": "function", "function": function});
        let pieces = [
            format!("{{\"key\":\"{name}\","),
            format!("\"page\":{page}}}"),
        ];
        let pieces = pieces.map(|piece| json!({"index": 0, "function": {"arguments": piece}}));
        events.extend(
            [opening]
                .into_iter()
                .chain(pieces)
                .map(|call| delta(json!({"tool_calls": [call]}), None)),
        );
        events.push(delta(json!({}), Some("tool_calls")));
    } else {
        events.extend(std::iter::repeat_n(
            delta(json!({"content": " word"}), None),
            deltas.parse()?,
        ));
        events.push(delta(json!({}), Some("stop")));
    }
    let usage = json!({"prompt_tokens": body.len() / 4, "completion_tokens": 20, "total_tokens": body.len() / 4 + 20});
    events.extend([
        event(json!({"choices": [], "usage": usage})),
        "data: [DONE]\n\n".into(),
    ]);
    Ok(events)
}

fn text(message: &Value) -> Result<String> {
    let content = &message["content"];
    Ok(content
        .as_str()
        .or(content[0]["text"].as_str())
        .context("a message has no text")?
        .to_owned())
}

fn delta(delta: Value, finish: Option<&str>) -> Bytes {
    event(
        json!({"choices": [{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish}]}),
    )
}

fn event(mut chunk: Value) -> Bytes {
    chunk["id"] = "chatcmpl-0123456789abcdefghijklmnopqrs".into();
    chunk["object"] = "chat.completion.chunk".into();
    chunk["created"] = 1_790_000_000.into();
    chunk["model"] = "bench".into();
    format!("data: {chunk}\n\n").into()
}
