//! A shop's support chat and its manager's inbox: an agent behind axum. `web_host [PORT [FOLDER]]`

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
