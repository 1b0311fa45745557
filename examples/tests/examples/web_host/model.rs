//! A model on loopback that answers by the last message, and can stop in the middle of a reply.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Notify};

#[derive(Default)]
pub(super) struct Model {
    /// Lets a reply that has stopped go on.
    pub(super) go_on: Notify,
    has_hung: AtomicBool,
    has_failed: AtomicBool,
}

enum Reply {
    Text(String),
    Call(&'static str, Value),
    /// The second half comes when the test says so.
    Halves(&'static str, &'static str),
    Failure,
}

impl Model {
    /// Gives the model and its base URL.
    pub(super) async fn start() -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let model = Arc::new(Self::default());
        let routes = Router::new().route("/v1/chat/completions", post(complete));
        tokio::spawn(axum::serve(listener, routes.with_state(model.clone())).into_future());
        (model, url)
    }

    fn reply_to(&self, last: &str) -> Reply {
        let says = |text: &str| Reply::Text(text.to_owned());
        let refund =
            |order, dollars| Reply::Call("refund", json!({"order": order, "dollars": dollars}));
        let is_first = |flag: &AtomicBool| !flag.swap(true, Ordering::SeqCst);
        match last {
            "How do I polish the lantern?" => {
                Reply::Halves("Rub it with a paste", " of lemon and soda.")
            }
            "I have no lemon." => says("Then use vinegar."),
            "When do you open?" if is_first(&self.has_hung) => Reply::Halves("We open", " never."),
            "When do you open?" => says("We open at nine."),
            "Fail." if is_first(&self.has_failed) => Reply::Failure,
            "My teapot arrived with a chipped lid." => Reply::Call("list_orders", json!({})),
            "Refund the teapot." => refund(1042, 32),
            "Please refund the lantern too." => refund(1041, 48),
            "Thanks. Is it safe to use meanwhile?" => says(
                "Yes, as long as the chip is only on the lid. Mind the edge when you wash it, \
                 and keep it out of the dishwasher.",
            ),
            _ if last.contains("1042: Teapot") => refund(1042, 32),
            _ if last.contains("waits for a person's approval") => says(
                "I am sorry about that. I have asked a manager to approve a refund, and I will \
                 tell you here as soon as it is decided.",
            ),
            _ if last.contains("Refunded $20") => {
                says("A manager has approved $20, and it is on its way.")
            }
            _ if last.contains("a manager declined it") => {
                says("I am sorry: that refund was declined.")
            }
            _ => says(last),
        }
    }
}

async fn complete(State(model): State<Arc<Model>>, Json(request): Json<Value>) -> Response {
    let frame = |delta: Value, finish: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
        format!("data: {}\n\n", json!({"choices": [choice]}))
    };
    let text = |text: &str| frame(json!({"content": text}), None);
    let end = |finish| frame(json!({}), Some(finish)) + "data: [DONE]\n\n";

    let last = request["messages"].as_array().unwrap().last().unwrap();
    let body = match model.reply_to(last["content"].as_str().unwrap()) {
        Reply::Text(whole) => Body::from(text(&whole) + &end("stop")),
        Reply::Call(name, arguments) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let call = json!({"index": 0, "id": "call", "type": "function", "function": function});
            Body::from(frame(json!({"tool_calls": [call]}), None) + &end("tool_calls"))
        }
        Reply::Halves(first, second) => {
            let rest = text(second) + &end("stop");
            let rest = stream::once(async move {
                model.go_on.notified().await;
                rest
            });
            Body::from_stream(
                stream::iter([text(first)])
                    .chain(rest)
                    .map(Ok::<_, Infallible>),
            )
        }
        Reply::Failure => {
            let error = json!({"error": {"message": "bad key for org-7"}});
            return (StatusCode::UNAUTHORIZED, Json(error)).into_response();
        }
    };
    ([("content-type", "text/event-stream")], body).into_response()
}
