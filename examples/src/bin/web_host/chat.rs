//! The customer's side. The two streams are those that the AI SDK's `useChat` expects.

use axum::{
    Extension, Json,
    body::Body,
    extract::{Path, Query},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use fellow::{ConversationInfo, ConversationQuery, ui};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{refusal::Refusal, users::User};

pub(crate) async fn send(
    chats: Extension<ui::Chats>,
    user: User,
    Json(request): Json<ui::Request>,
) -> Result<Response, Refusal> {
    let id = user.chat_id(request.chat_id())?;
    let prompt = request.prompt().map(|prompt| prompt.text().into_owned());
    let title = prompt.unwrap_or_default().chars().take(60).collect();
    let metadata = [("user", user.name), ("title", title)];
    Ok(stream(chats.send(&id, request, metadata).await?))
}

pub(crate) async fn rejoin(
    chats: Extension<ui::Chats>,
    user: User,
    Path(id): Path<String>,
) -> Result<Response, Refusal> {
    let reply = chats.rejoin(&user.chat_id(&id)?);
    Ok(reply.map_or(StatusCode::NO_CONTENT.into_response(), stream))
}

fn stream(body: ui::Body) -> Response {
    (ui::HEADERS, Body::from_stream(body)).into_response()
}

#[derive(Deserialize)]
pub(crate) struct Seen {
    after: Option<u64>,
}

pub(crate) async fn read(
    chats: Extension<ui::Chats>,
    user: User,
    Path(id): Path<String>,
    Query(seen): Query<Seen>,
) -> Result<Json<ui::Snapshot>, Refusal> {
    Ok(Json(chats.read(&user.chat_id(&id)?, seen.after).await?))
}

pub(crate) async fn list(chats: Extension<ui::Chats>, user: User) -> Result<Json<Value>, Refusal> {
    let query = ConversationQuery::new().metadata("user", user.name);
    let page = chats.store().find(&query).await?;
    let describe = |found: &ConversationInfo| {
        let id = found.id().split_once('/').map(|(_, id)| id);
        json!({"id": id, "title": found.metadata().get("title"), "status": found.status()})
    };
    Ok(Json(page.conversations().iter().map(describe).collect()))
}
