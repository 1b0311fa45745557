//! A loopback model that pays two bills and then answers, and spoils one reply in five.
//!
//! It goes by the request alone, so if a result is lost, it asks for the payment again.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Json, Router, body::Body, extract::State, serve::ListenerExt};
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

pub(crate) const BILLS_PER_RUN: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) replies: u64,
    pub(crate) dropped: u64,
    pub(crate) stalled: u64,
    pub(crate) garbled: u64,
}

/// Serves for the rest of the process, on a runtime of its own so that its tasks are not counted.
pub(crate) async fn start() -> (String, Arc<Mutex<Tally>>) {
    let tally = Arc::default();
    let (sender, url) = tokio::sync::oneshot::channel();
    let router = Router::new()
        .fallback(respond)
        .with_state(Arc::clone(&tally));
    let serve = async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        sender
            .send(format!("http://{}", listener.local_addr().unwrap()))
            .unwrap();
        axum::serve(
            listener.tap_io(|socket| drop(socket.set_nodelay(true))),
            router,
        )
        .await
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    std::thread::spawn(move || runtime.block_on(serve));
    (url.await.unwrap(), tally)
}

async fn respond(State(tally): State<Arc<Mutex<Tally>>>, Json(request): Json<Value>) -> Body {
    let mut body = sound_reply(&request).into_bytes();
    let tally = &mut *tally.lock().unwrap();
    tally.replies += 1;
    let mut random = Rng::with_seed(tally.replies);
    let at = random.usize(..body.len());
    let ending = match random.u8(..15) {
        0 => {
            tally.dropped += 1;
            if random.bool() {
                return Body::from(body[..at].to_vec());
            }
            let flushed = tokio::time::sleep(Duration::from_millis(1));
            stream::once(flushed)
                .map(|()| Err(io::Error::other("dropped")))
                .boxed()
        }
        1 => {
            tally.stalled += 1;
            stream::pending().boxed()
        }
        2 => {
            tally.garbled += 1;
            // No sound reply has these bytes, so none of this can pass for another sound one.
            // A line whose field name is spoiled is an unknown field, which a reader must ignore.
            let in_json = (at..body.len()).find(|&at| body[at] == b'"');
            match (random.u8(..4), in_json) {
                (0, _) => body = b"<html>Bad gateway</html>".into(),
                (1, _) | (_, None) => body[at..].fill(0),
                (2, Some(at)) => body[at] = 0,
                (_, Some(at)) => body[at] = 0xFF,
            }
            return body.into();
        }
        _ => return body.into(),
    };
    body.truncate(at);
    Body::from_stream(stream::iter([Ok(body)]).chain(ending))
}

fn sound_reply(request: &Value) -> String {
    let messages = request
        .get("messages")
        .unwrap_or(&request["input"])
        .as_array()
        .unwrap();
    let run: usize = messages[0]["content"].as_str().unwrap().parse().unwrap();
    let texts = messages
        .iter()
        .filter_map(|m| m["content"].as_str().or(m["output"].as_str()));
    let paid = texts
        .filter(|text| text.starts_with("paid") || text.contains("interrupted"))
        .count();

    let bill = json!({"bill": run * BILLS_PER_RUN + paid}).to_string();
    let (text, calls) = match paid {
        BILLS_PER_RUN => (format!("Run {run} is done."), vec![]),
        _ => (String::new(), vec![("look", &*bill), ("pay", &*bill)]),
    };
    let write = if request.get("messages").is_some() {
        chat
    } else {
        responses
    };
    write(&text, &calls, request["stream"] == true)
}

fn events(events: impl Iterator<Item = Value>) -> String {
    events.map(|event| format!("data: {event}\n\n")).collect()
}

/// Streams two characters at a time, so that a piece that is lost changes the bill or the answer.
fn chat(text: &str, calls: &[(&str, &str)], is_streamed: bool) -> String {
    let call = |index: usize, name: &str, arguments: &str| json!({"index": index, "id": name, "function": {"name": name, "arguments": arguments}});
    if !is_streamed {
        let calls: Value = calls
            .iter()
            .map(|(name, arguments)| call(0, name, arguments))
            .collect();
        return json!({"choices": [{"message": {"content": text, "tool_calls": calls}}]})
            .to_string();
    }
    let pieces = |text: &str| -> Vec<String> {
        text.as_bytes()
            .chunks(2)
            .map(|two| String::from_utf8_lossy(two).into())
            .collect()
    };
    let mut deltas: Vec<_> = pieces(text)
        .iter()
        .map(|piece| json!({"content": piece}))
        .collect();
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let delta = |piece: &String| json!({"tool_calls": [call(index, name, piece)]});
        deltas.extend(pieces(arguments).iter().map(delta));
    }
    let choices = deltas.into_iter().map(|delta| json!({"delta": delta}));
    let choices = choices.chain([json!({"delta": {}, "finish_reason": "stop"})]);
    events(choices.map(|choice| json!({"choices": [choice]}))) + "data: [DONE]\n\n"
}

fn responses(text: &str, calls: &[(&str, &str)], is_streamed: bool) -> String {
    let calls = calls.iter().map(|(name, arguments)| {
        json!({"type": "function_call", "call_id": name, "name": name, "arguments": arguments})
    });
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
    let items: Vec<_> = [message].into_iter().chain(calls).collect();
    if !is_streamed {
        return json!({"status": "completed", "output": items}).to_string();
    }
    let done = items
        .iter()
        .map(|item| json!({"type": "response.output_item.done", "item": item}));
    events(done.chain([json!({"type": "response.completed", "response": {"output": items}})]))
}
