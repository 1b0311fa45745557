//! The real `ai` package, against a host that is written as the manual says.

use std::{
    collections::HashMap,
    env,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, State},
    response::IntoResponse,
    routing::{get, post},
};
use fellow::{
    Agent, Conversation, RunControl,
    ui::{self, UiMessage, View},
};
use tokio::{net::TcpListener, process::Command};

use super::host::{GO_ON, agent};
use crate::fixtures::Effects;

#[derive(Clone)]
struct Host {
    agent: Agent,
    view: View,
    /// The latest run of each chat.
    runs: Arc<Mutex<HashMap<String, RunControl>>>,
}

impl Host {
    fn run(&self, id: &str) -> Option<RunControl> {
        self.runs.lock().unwrap().get(id).cloned()
    }

    fn chat(&self, id: &str) -> Conversation {
        self.run(id)
            .map(|run| run.conversation().clone())
            .unwrap_or_default()
    }
}

async fn send(State(host): State<Host>, Json(request): Json<ui::Request>) -> impl IntoResponse {
    let mut chat = host.chat(request.chat_id());
    if let Some(prompts) = request.fork_at() {
        chat = chat.fork(prompts).unwrap();
    }
    for response in request.responses(&chat) {
        response.record("ada").await.unwrap();
    }
    let run = match request.prompt() {
        Some(prompt) => host.agent.run(prompt).conversation(&chat).spawn(),
        None => host.agent.resume(&chat).spawn(),
    };
    host.runs
        .lock()
        .unwrap()
        .insert(request.chat_id().to_owned(), run.control());
    (
        ui::HEADERS,
        Body::from_stream(host.view.respond(&request, run.events())),
    )
}

async fn messages(State(host): State<Host>, Path(id): Path<String>) -> Json<Vec<UiMessage>> {
    Json(host.view.messages(&host.chat(&id)))
}

async fn replay(State(host): State<Host>, Path(id): Path<String>) -> impl IntoResponse {
    (
        ui::HEADERS,
        Body::from_stream(host.view.replay(host.run(&id).unwrap().events())),
    )
}

async fn steer(State(host): State<Host>, Path(id): Path<String>, text: String) {
    assert_eq!(host.run(&id).unwrap().steer(text), None);
    GO_ON.notify_one();
}

/// Approves as a manager would, with other arguments.
async fn approve(State(host): State<Host>, Path(id): Path<String>) {
    let chat = host.chat(&id);
    let approval = chat.approve(chat.pending()[0].id());
    approval
        .with_arguments(r#"{"note": "edited"}"#)
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs Node.js and the package `ai`; .ci/run runs it"]
async fn the_real_client_ends_up_with_the_servers_messages() {
    let view = View::new()
        .reasoning()
        .arguments(["pay", "pick"])
        .results(["look", "pick"]);
    let host = Host {
        agent: agent(&Effects::default()),
        view: view.logs(["look"]).questions(["pay"]),
        runs: Arc::default(),
    };
    let routes = Router::new()
        .route("/chats", post(send))
        .route("/chats/{id}", get(messages))
        .route("/chats/{id}/stream", get(replay))
        .route("/chats/{id}/steer", post(steer))
        .route("/chats/{id}/approve", post(approve));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api = format!("http://{}/chats", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes.with_state(host)).into_future());

    let folder = env::var_os("FELLOW_UI_PACKAGES")
        .expect("FELLOW_UI_PACKAGES names a folder with `ai` installed");
    let mut node = Command::new("node");
    node.args(["--input-type=module", "--eval", include_str!("sdk.mjs")]);
    let status = node
        .current_dir(folder)
        .env("API", api)
        .kill_on_drop(true)
        .status();
    assert!(status.await.unwrap().success());
}
