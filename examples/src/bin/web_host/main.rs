//! A shop's support chat: an agent behind axum, with one plain page. `web_host [PORT [FOLDER]]`

mod chat;
mod shop;
mod users;

use std::{env, net::Ipv4Addr, path::PathBuf, sync::Arc};

use anyhow::Context;
use axum::{
    Router,
    http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE},
    response::Html,
    routing::get,
};
use fellow::Agent;
use tokio::net::TcpListener;
use users::Users;

const POLICY: &str = "default-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none'";

#[derive(Clone)]
struct App {
    agent: Agent,
    users: Arc<Users>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = env::args().skip(1);
    let port = args.next().map_or(Ok(3000), |port| port.parse());
    let port = port.context("usage: web_host [PORT [FOLDER]]")?;
    let folder = PathBuf::from(args.next().unwrap_or_else(|| ".fellow/web-host".to_owned()));

    let agent = Agent::builder(fellow_examples::client()?)
        .instructions(
            "You help a shop's customer with their orders. Answer briefly, in plain text.",
        )
        .commands(shop::commands())
        .build()?;
    let users = Users::load(&folder, ["Ada", "Grace"])
        .with_context(|| format!("cannot keep the users in {}", folder.display()))?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    for (key, user) in users.iter() {
        println!("{}: http://{}/#{key}", user.name, listener.local_addr()?);
    }
    let app = Router::new()
        .route(
            "/",
            get((
                [(CONTENT_SECURITY_POLICY, POLICY)],
                Html(include_str!("page.html")),
            )),
        )
        .route(
            "/page.js",
            get(([(CONTENT_TYPE, "text/javascript")], include_str!("page.js"))),
        )
        .route("/chats/{id}", get(chat::read).post(chat::act))
        .with_state(App {
            agent,
            users: Arc::new(users),
        });
    Ok(axum::serve(listener, app).await?)
}
