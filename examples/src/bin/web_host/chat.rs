//! The customer's side. The two streams are those that the AI SDK's `useChat` expects.

use axum::{
    Extension, Json,
    body::Body,
    extract::{Path, Query, rejection::JsonRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use fellow::{ConversationInfo, ConversationQuery, Message, ui};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{refusal::Refusal, users::User};

pub(crate) async fn send(
    chats: Extension<ui::Chats>,
    user: User,
    request: Result<Json<ui::Request>, JsonRejection>,
) -> Result<Response, Refusal> {
    let Json(request) = request?;
    let id = user.chat_id(request.chat_id())?;
    let title = request.prompt().as_ref().map(title_of).unwrap_or_default();
    let metadata = [("user", user.name), ("title", title)];
    let body = chats.send(&id, request, metadata).await?;

    // The customer may have edited the first message.
    let chat = chats.open(&id).await?;
    let title = chat
        .history()
        .iter()
        .find(|message| !message.is_from_fellow())
        .map(title_of);
    if let Some(title) = title.filter(|title| chat.metadata().get("title") != Some(title)) {
        chat.set_metadata("title", title).await?;
    }
    Ok(stream(body))
}

fn title_of(message: &Message) -> String {
    message.text().chars().take(60).collect()
}

pub(crate) async fn rejoin(
    chats: Extension<ui::Chats>,
    user: User,
    Path(id): Path<String>,
) -> Result<Response, Refusal> {
    let reply = chats.rejoin(&user.chat_id(&id)?);
    Ok(reply.map_or(StatusCode::NO_CONTENT.into_response(), stream))
}

pub(crate) async fn stop(
    chats: Extension<ui::Chats>,
    user: User,
    Path(id): Path<String>,
) -> Result<(), Refusal> {
    Ok(chats.stop(&user.chat_id(&id)?).await?)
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
