//! A model on loopback that checks that its clients really do the work.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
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

use crate::{native, task::{Next, next_reply}};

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
        let routes = Router::new().route("/{latency}/{*route}", post(respond));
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
    Path((latency, route)): Path<(u64, String)>,
    body: Bytes,
) -> Response {
    let events = match route.as_str() {
        "chat/completions" => reply_to(&body),
        "v1/messages" => native::messages(&body),
        _ => native::generate(&body),
    };
    let events = match events {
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
    ensure!(stream && tools.get().contains("\"lookup\""));
    let next = next_reply(&messages, "/content", "/content")?;
    if let [.., call, result] = messages[..] {
        let call: Value = serde_json::from_str(call.get())?;
        let result: Value = serde_json::from_str(result.get())?;
        ensure!(call["tool_calls"][0]["id"] == result["tool_call_id"]);
    }

    let mut events = vec![delta(json!({"role": "assistant"}), None)];
    match next {
        Next::Call { page, pieces } => {
            let function = json!({"name": "lookup", "arguments": ""});
            let opening = json!({"index": 0, "id": format!("call_{page:024}"), "type": "function", "function": function});
            let pieces = pieces.map(|piece| json!({"index": 0, "function": {"arguments": piece}}));
            let calls = [opening].into_iter().chain(pieces);
            events.extend(calls.map(|call| delta(json!({"tool_calls": [call]}), None)));
            events.push(delta(json!({}), Some("tool_calls")));
        }
        Next::Answer { deltas } => {
            events.extend(std::iter::repeat_n(delta(json!({"content": " word"}), None), deltas));
            events.push(delta(json!({}), Some("stop")));
        }
    }
    let usage = json!({"prompt_tokens": body.len() / 4, "completion_tokens": 20, "total_tokens": body.len() / 4 + 20});
    events.extend([
        event(json!({"choices": [], "usage": usage})),
        "data: [DONE]\n\n".into(),
    ]);
    Ok(events)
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
