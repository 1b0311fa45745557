//! A model on loopback that answers by the last message, and can pause in the middle of a reply.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

#[derive(Default)]
pub(super) struct Model {
    go_on: watch::Sender<()>,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    /// The text of each request's last message.
    asked: Vec<String>,
    messages: Value,
    /// What it has sent of its answer to those.
    said: String,
}

/// The second half of a reply, if it has one, comes when the test says so.
enum Reply {
    Text(String, &'static str),
    Call(&'static str, String, &'static str),
    Failure,
}

impl Model {
    /// Gives the model and its base URL.
    pub(super) async fn start() -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let model = Arc::new(Self::default());
        let routes = Router::new().route("/v1/chat/completions", post(complete));
        let routes = routes.layer(DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, routes.with_state(model.clone())).into_future());
        (model, url)
    }

    pub(super) fn go_on(&self) {
        self.go_on.send_replace(());
    }

    pub(super) fn report(&self) -> Value {
        let log = self.log.lock().unwrap();
        json!({"asked": log.asked, "messages": log.messages, "said": log.said})
    }
}

/// `times` is how often it has been asked this before.
fn reply_to(last: &str, times: usize) -> Reply {
    let says = |text: &str| Reply::Text(text.to_owned(), "");
    let calls = |name, arguments: Value| Reply::Call(name, arguments.to_string(), "");
    let refund = |order, dollars| calls("refund", json!({"order": order, "dollars": dollars}));
    let remind = |seconds| {
        calls(
            "remind",
            json!({"about": "post the parcel", "seconds": seconds}),
        )
    };
    let halves = |first: &str, second| Reply::Text(first.to_owned(), second);
    match last {
        "How do I polish the lantern?" => halves("Rub it with a paste", " of lemon and soda."),
        "What is on the menu?" => halves("Leek soup,", " and then trout."),
        "I have no lemon." => says("Then use vinegar."),
        "Pick a number." => says(&format!("{}.", times + 1)),
        "Tell me everything." => says(&"There is more.\n".repeat(60)),
        "Fail." if times == 0 => Reply::Failure,

        "My teapot arrived with a chipped lid." => calls("list_orders", json!({})),
        "Refund the teapot." => refund(1042, 32),
        "Please refund the lantern too." => refund(1041, 48),
        "Remind me tomorrow to post the parcel." => remind(86_400),
        "Remind me in a moment." => remind(1),
        "Is it safe to use meanwhile?" => {
            says("Yes, if the chip is only on the lid. Mind the edge.")
        }
        _ if last.contains("1042: Teapot") => refund(1042, 32),
        _ if last.contains("waits for a person's approval") => {
            says("I am sorry about that. I have asked a manager to approve a refund.")
        }
        _ if last.contains("Refunded $20") => {
            says("A manager has approved $20, and it is on its way.")
        }
        _ if last.contains("It is time to remind") => says("Time to post the parcel."),

        "A table for four on Friday, please." => Reply::Call(
            "book_table",
            r#"{"when": "Friday at 19:00", "guests": 4, "note": "By the win"#.to_owned(),
            r#"dow"}"#,
        ),
        "A table for two on Sunday." => calls("book_table", json!({"when": "Sunday", "guests": 2})),
        "What is my time zone?" => calls("time_zone", json!({})),
        _ if last.contains("The table is booked.") => says("Your table is booked. See you then!"),

        _ if let Some((_, reason)) = last.split_once("denied: ") => {
            says(&format!("That was declined: {reason}"))
        }
        _ => says(&format!("You said: {last}")),
    }
}

async fn complete(State(model): State<Arc<Model>>, Json(mut request): Json<Value>) -> Response {
    let frame = |delta: Value, finish: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
        format!("data: {}\n\n", json!({"choices": [choice]}))
    };
    let end = |finish| frame(json!({}), Some(finish)) + "data: [DONE]\n\n";
    let text = |text: &str| frame(json!({"content": text}), None);
    let call = |call: Value| frame(json!({"tool_calls": [call]}), None);

    let messages = request["messages"].take();
    let content = &messages.as_array().unwrap().last().unwrap()["content"];
    let mut parts = content.as_array().into_iter().flatten();
    let last = content
        .as_str()
        .or_else(|| parts.find_map(|part| part["text"].as_str()));
    let last = last.unwrap().to_owned();

    let mut log = model.log.lock().unwrap();
    let reply = reply_to(
        &last,
        log.asked.iter().filter(|asked| **asked == last).count(),
    );
    log.asked.push(last);
    log.messages = messages;
    log.said.clear();
    let number = log.asked.len();
    let (first, rest, pauses, more_text) = match reply {
        Reply::Text(first, second) => {
            log.said.push_str(&first);
            (
                text(&first),
                text(second) + &end("stop"),
                !second.is_empty(),
                second,
            )
        }
        Reply::Call(name, first, second) => {
            let function = json!({"name": name, "arguments": first});
            let first =
                call(json!({"index": 0, "id": "call", "type": "function", "function": function}));
            let rest = call(json!({"index": 0, "function": {"arguments": second}}));
            (first, rest + &end("tool_calls"), !second.is_empty(), "")
        }
        Reply::Failure => {
            let error = json!({"error": {"message": "bad key for org-7"}});
            return (StatusCode::UNAUTHORIZED, Json(error)).into_response();
        }
    };
    let mut go_on = model.go_on.subscribe();
    drop(log);
    let rest = stream::once(async move {
        if pauses {
            go_on.changed().await.unwrap();
        }
        let mut log = model.log.lock().unwrap();
        if log.asked.len() == number {
            log.said.push_str(more_text);
        }
        rest
    });
    let frames = stream::iter([first]).chain(rest).map(Ok::<_, Infallible>);
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(frames),
    )
        .into_response()
}
