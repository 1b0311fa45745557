//! The real `ai` package, against a host that manages its runs itself, and against two replicas of
//! one that leaves them to `Chats`.

use std::{
    collections::HashMap,
    env,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use fellow::{
    Agent, Conversation, FileStore, RunControl,
    ui::{self, Chats, UiMessage, View},
};
use tokio::{net::TcpListener, process::Command};

use super::host::{Strings, agent_on};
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
}

/// Approves as a manager would, with other arguments.
async fn approve(State(host): State<Host>, Path(id): Path<String>) {
    approve_in(&host.chat(&id)).await;
}

async fn approve_in(chat: &Conversation) {
    let approval = chat.approve(chat.pending()[0].id());
    approval
        .with_arguments(r#"{"note": "edited"}"#)
        .await
        .unwrap();
}

/// Takes each request to the other one.
#[derive(Clone)]
struct Replicas(Arc<([Chats; 2], AtomicUsize)>);

impl Replicas {
    fn next(&self) -> &Chats {
        let (replicas, turn) = &*self.0;
        &replicas[turn.fetch_add(1, Ordering::Relaxed) % 2]
    }

    fn with_the_run(&self, id: &str) -> &Chats {
        let running = self.0.0.iter().find(|chats| chats.running(id).is_some());
        running.unwrap_or_else(|| self.next())
    }

    fn routes(self) -> Router {
        type Id = Path<String>;
        let send = async |replicas: State<Self>, Json(request): Json<ui::Request>| {
            let chats = replicas.next();
            let id = request.chat_id().to_owned();
            if !id.starts_with("ignored") {
                for response in request.responses(&chats.open(&id).await.unwrap()) {
                    response.record("ada").await.unwrap();
                }
            }
            stream(chats.send(&id, request, [("user", "ada")]).await.unwrap())
        };
        let messages = async |replicas: State<Self>, id: Id| {
            Json(
                replicas
                    .next()
                    .read(&id, None)
                    .await
                    .unwrap()
                    .messages()
                    .to_vec(),
            )
        };
        let follow = async |replicas: State<Self>, id: Id| {
            let body = replicas.with_the_run(&id).follow(&id).await.unwrap();
            body.map_or(StatusCode::NO_CONTENT.into_response(), stream)
        };
        let steer = async |replicas: State<Self>, id: Id, text: String| {
            let chat = replicas.next().open(&id).await.unwrap();
            chat.push(text).await.unwrap();
        };
        let approve = async |replicas: State<Self>, id: Id| {
            approve_in(&replicas.next().open(&id).await.unwrap()).await;
        };
        let stop = async |replicas: State<Self>, id: Id| replicas.next().stop(&id).await.unwrap();
        Router::new()
            .route("/chats", post(send))
            .route("/chats/{id}", get(messages))
            .route("/chats/{id}/stream", get(follow))
            .route("/chats/{id}/steer", post(steer))
            .route("/chats/{id}/approve", post(approve))
            .route("/chats/{id}/stop", post(stop))
            .with_state(self)
    }
}

fn stream(body: ui::Body) -> Response {
    (ui::HEADERS, Body::from_stream(body)).into_response()
}

fn view() -> View {
    let view = View::new().reasoning().logs(["look"]).questions(["pay"]);
    view.arguments(["pay", "pick"]).results(["look", "pick"])
}

#[tokio::test]
#[ignore = "needs Node.js and the package `ai`; .ci/run runs it"]
async fn the_real_client_ends_up_with_the_messages_of_a_hosts_own_runs() {
    let strings = Strings::default();
    let host = Host {
        agent: agent_on(&strings, &Effects::default()),
        view: view(),
        runs: Arc::default(),
    };
    let routes = Router::new()
        .route("/chats", post(send))
        .route("/chats/{id}", get(messages))
        .route("/chats/{id}/stream", get(replay))
        .route("/chats/{id}/steer", post(steer))
        .route("/chats/{id}/approve", post(approve));
    drive_the_client(routes.with_state(host), strings, "own runs").await;
}

#[tokio::test]
#[ignore = "needs Node.js and the package `ai`; .ci/run runs it"]
async fn the_real_client_ends_up_with_the_messages_of_two_replicas() {
    let folder = tempfile::tempdir().unwrap();
    let strings = Strings::default();
    let agent = agent_on(&strings, &Effects::default());
    let replicas = [agent.clone(), agent].map(|agent| {
        Chats::new(FileStore::new(&folder), view(), move |chat| {
            agent.resume(chat)
        })
    });
    let routes = Replicas(Arc::new((replicas, AtomicUsize::new(0)))).routes();
    drive_the_client(routes, strings, "replicas").await;
}

async fn drive_the_client(routes: Router, strings: Strings, host: &str) {
    let model = Router::new().route(
        "/model",
        get(async |strings: State<Strings>| Json(strings.requests()))
            .post(async |strings: State<Strings>| strings.go_on()),
    );
    let routes = routes.merge(model.with_state(strings));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());

    let folder = env::var_os("FELLOW_UI_PACKAGES")
        .expect("FELLOW_UI_PACKAGES names a folder with `ai` installed");
    let mut node = Command::new("node");
    node.args(["--input-type=module", "--eval", include_str!("sdk.mjs")]);
    node.current_dir(folder)
        .env("SERVER", server)
        .env("HOST", host);
    let output = node.kill_on_drop(true).output().await.unwrap();
    let report = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&report)
    );
}
