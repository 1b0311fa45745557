//! A shop's support chat and its manager's inbox: an agent behind axum. `web_host [PORT [FOLDER]]`
//!
//! `ui::Chats` does the work, so the handlers only say who is asking. `page/` is the page.
//!
//! | Request | Response |
//! | --- | --- |
//! | `POST /chats`, with the body that `useChat` posts | The reply, as the AI SDK's stream. |
//! | `GET /chats/{id}/stream` | The reply that this replica is writing, from its start, or 204. |
//! | `POST /chats/{id}/stop` | It stops the reply. |
//! | `GET /chats/{id}` | The `messages`, their `position`, and whether the agent is `answering`. With `?after=POSITION`, it waits for a change. |
//! | `GET /chats` | The user's 50 newest chats, with their titles and how they stand. |
//! | `GET /inbox` | The refunds that wait, in the 50 newest chats that wait for anything. |
//! | `POST /inbox`, with `chat`, `call` and `dollars` | It approves that amount. If `dollars` is null, it denies the refund, with any `reason`. |
//! | `GET /decisions` | The decisions in the 50 newest chats, each with its call's result. |
//!
//! A request without a known key gets 401, and a customer who asks for the inbox gets 403. A
//! decision gets 409 if the call no longer waits.
//!
//! # What keeps it safe
//!
//! - Users are apart. A chat's id in the store starts with its user's name. Commands learn the user
//!   from the run's state, and never from the model's arguments.
//! - Only a manager decides. An approval that a customer's browser posts is ignored. An edited
//!   amount passes the policy again, and the till pays once for each idempotency key.
//! - A customer sees only the text, each call's name and state, and the arguments of a refund or a
//!   reminder.
//! - The page never parses what a model, a command or a user wrote as HTML, and its content
//!   security policy allows no inline script.
//! - Other sites cannot act for a user, because the key travels in `Authorization`, which a browser
//!   does not add by itself. If you change to cookies, add a defence against cross-site requests.

mod chat;
mod inbox;
mod refusal;
mod shop;
mod users;

use std::{
    env, fs, io,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use anyhow::Context;

use axum::{
    Extension, Json, Router,
    http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE},
    routing::{get, post},
};
use fellow::{
    Agent, FileStore,
    ui::{Chats, View},
};
use tokio::net::TcpListener;
use tracing_subscriber::filter::LevelFilter;
use users::{User, Users};

const INSTRUCTIONS: &str = "You help a shop's customer with their orders. A manager approves each \
                            refund. Answer briefly, in plain text.";

const POLICY: &str = "default-src 'self'; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript";
const FILES: [(&str, &str, &str); 7] = [
    ("/", "text/html", include_str!("page/page.html")),
    ("/page.css", "text/css", include_str!("page/page.css")),
    ("/page.js", SCRIPT, include_str!("page/page.js")),
    ("/common.js", SCRIPT, include_str!("page/common.js")),
    ("/chat.js", SCRIPT, include_str!("page/chat.js")),
    ("/log.js", SCRIPT, include_str!("page/log.js")),
    ("/inbox.js", SCRIPT, include_str!("page/inbox.js")),
];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let log = tracing_subscriber::fmt().with_max_level(LevelFilter::WARN);
    log.with_writer(io::stderr).init();

    let mut args = env::args().skip(1);
    let port = args.next().map_or(Ok(3000), |port| port.parse());
    let port = port.context("usage: web_host [PORT [FOLDER]]")?;
    let folder = PathBuf::from(args.next().unwrap_or_else(|| ".fellow/web-host".to_owned()));
    let unusable = || format!("cannot keep data in {}", folder.display());
    create_private_folder(&folder).with_context(unusable)?;

    let till = shop::Till::new(folder.join("refunds.txt"));
    let agent = Agent::builder(fellow_examples::client()?)
        .instructions(INSTRUCTIONS)
        .commands(shop::commands())
        .state(till.clone())
        .build()?;
    let users = vec![
        User::customer("Ada"),
        User::customer("Grace"),
        User::manager("Sam"),
    ];
    let users = Users::load(&folder, users).with_context(unusable)?;

    let store = FileStore::new(folder.join("chats"));
    let view = View::new().arguments(["refund", "remind"]);
    let chats = Chats::new(store, view, move |chat| {
        let customer = chat.metadata().remove("user").unwrap_or_default();
        agent.resume(chat).state(User::customer(customer))
    });

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    chats.resume_interrupted().await?;
    for (key, user) in users.iter() {
        println!("{}: http://{}/#{key}", user.name, listener.local_addr()?);
    }
    let app = routes().layer(Extension(chats)).layer(Extension(till));
    Ok(axum::serve(listener, app.with_state(users)).await?)
}

fn routes() -> Router<Users> {
    let mut routes = Router::new()
        .route("/user", get(async |user: User| Json(user)))
        .route("/chats", get(chat::list).post(chat::send))
        .route("/chats/{id}", get(chat::read))
        .route("/chats/{id}/stream", get(chat::rejoin))
        .route("/chats/{id}/stop", post(chat::stop))
        .route("/inbox", get(inbox::list).post(inbox::decide))
        .route("/decisions", get(inbox::decisions));
    for (path, content_type, text) in FILES {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CONTENT_SECURITY_POLICY, POLICY),
        ];
        routes = routes.route(path, get((headers, text)));
    }
    routes
}

fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
