//! The back end of a page on `useChat`, short of sign-in.

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, Path, Query, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use fellow::{Agent, Error, Store, ui};

/// From your sign-in. Before a chat's id, it keeps the users' chats apart.
const USER: &str = "ada";

pub(crate) async fn routes(agent: Agent, store: impl Store) -> Result<Router, Error> {
    let view = ui::View::new().arguments(["book_table"]);
    let chats = ui::Chats::new(store, view, move |chat| agent.resume(chat));
    chats.resume_interrupted().await?;
    Ok(Router::new()
        .route("/api/chat", post(send))
        .route("/api/chat/{id}", get(read))
        .route("/api/chat/{id}/stream", get(follow))
        .route("/api/chat/{id}/stop", post(stop))
        // axum's own limit of 2 MB is too small for photos.
        .layer(DefaultBodyLimit::max(32 << 20))
        .with_state(chats))
}

type Answer = Result<Response, StatusCode>;

async fn send(chats: State<ui::Chats>, Json(request): Json<ui::Request>) -> Answer {
    let id = format!("{USER}/{}", request.chat_id());
    if request.prompt().is_none() {
        for response in request.responses(&chats.open(&id).await.map_err(failed)?) {
            // These are the calls that a user may decide or answer.
            if ["book_table", "time_zone"].contains(&response.call().name()) {
                response.record(USER).await.map_err(failed)?;
            }
        }
    }
    let body = chats.send(&id, request, [("user", USER)]).await;
    Ok(stream(body.map_err(failed)?))
}

#[derive(serde::Deserialize)]
struct Seen {
    after: Option<u64>,
}

async fn read(chats: State<ui::Chats>, Path(id): Path<String>, seen: Query<Seen>) -> Answer {
    let snapshot = chats.read(&format!("{USER}/{id}"), seen.after).await;
    Ok(Json(snapshot.map_err(failed)?).into_response())
}

async fn follow(chats: State<ui::Chats>, Path(id): Path<String>) -> Answer {
    let body = chats.follow(&format!("{USER}/{id}")).await;
    let body = body.map_err(failed)?;
    Ok(body.map_or(StatusCode::NO_CONTENT.into_response(), stream))
}

async fn stop(chats: State<ui::Chats>, Path(id): Path<String>) -> Result<(), StatusCode> {
    chats.stop(&format!("{USER}/{id}")).await.map_err(failed)
}

fn stream(body: ui::Body) -> Response {
    (ui::HEADERS, Body::from_stream(body)).into_response()
}

/// An error's own words are for the operator.
fn failed(error: Error) -> StatusCode {
    eprintln!("{:?}", error.to_string());
    StatusCode::INTERNAL_SERVER_ERROR
}
