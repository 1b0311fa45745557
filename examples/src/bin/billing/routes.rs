//! The routes. Each sends something to a conversation, or reads one, and none runs the agent.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{ErrorResponse, Result},
    routing::{get, post},
};
use fellow::{
    Conversation, ConversationQuery, ConversationStatus, Error, ErrorKind, Store, WaitingFor,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    keys::{Keys, Role},
    shop::signal_for,
};

const MAX_NAME_BYTES: usize = 40;

struct Service {
    store: Arc<dyn Store>,
    keys: Keys,
}

type Shared = State<Arc<Service>>;

pub(crate) fn router(store: Arc<dyn Store>, keys: Keys) -> Router {
    Router::new()
        .route("/chats/{chat}", get(read).post(send))
        .route("/chats/{chat}/stop", post(stop))
        .route("/chats/{chat}/decisions", post(decide))
        .route("/chats/{chat}/webhook", post(webhook))
        .route("/approvals", get(approvals))
        .with_state(Arc::new(Service { store, keys }))
}

impl Service {
    /// A tenant's name is part of each id, so no key reaches another tenant's conversations.
    async fn open(&self, tenant: &str, chat: &str) -> Result<Conversation> {
        if chat.len() > MAX_NAME_BYTES || !chat.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err((
                StatusCode::BAD_REQUEST,
                "a chat's name is at most 40 letters and digits",
            )
                .into());
        }
        Conversation::open(self.store.clone(), format!("{tenant}.{chat}"))
            .await
            .map_err(refusal)
    }

    async fn existing(&self, headers: &HeaderMap, role: Role, chat: &str) -> Result<Conversation> {
        let chat = self.open(self.keys.tenant(headers, role)?, chat).await?;
        if chat.is_empty() {
            return Err(StatusCode::NOT_FOUND.into());
        }
        Ok(chat)
    }
}

fn refusal(error: Error) -> ErrorResponse {
    match error.kind() {
        ErrorKind::NotPending => (StatusCode::CONFLICT, error.to_string()).into(),
        ErrorKind::Setup => (StatusCode::BAD_REQUEST, error.to_string()).into(),
        _ => {
            eprintln!("{error:?}");
            StatusCode::SERVICE_UNAVAILABLE.into()
        }
    }
}

#[derive(Deserialize)]
struct NewMessage {
    /// It stays the same if the request is sent again.
    id: String,
    text: String,
}

async fn send(
    State(service): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    Json(message): Json<NewMessage>,
) -> Result<StatusCode> {
    let tenant = service.keys.tenant(&headers, Role::App)?;
    let chat = service.open(tenant, &name).await?;
    if chat.is_empty() {
        chat.set_metadata("tenant", tenant).await.map_err(refusal)?;
        chat.set_metadata("chat", name).await.map_err(refusal)?;
    }
    chat.push_once(message.id, message.text)
        .await
        .map_err(refusal)?;
    Ok(StatusCode::ACCEPTED)
}

async fn read(
    State(service): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    let chat = service.existing(&headers, Role::App, &name).await?;
    let mut said = chat.history();
    said.retain(|message| {
        message.role() != fellow::Role::Tool
            && !message.is_from_fellow()
            && !message.text().is_empty()
    });
    let said: Vec<_> = said
        .iter()
        .map(|message| json!({"role": message.role(), "text": message.text()}))
        .collect();
    Ok(Json(json!({"messages": said, "pending": chat.pending()})))
}

async fn stop(State(service): Shared, Path(name): Path<String>, headers: HeaderMap) -> Result<()> {
    let chat = service.existing(&headers, Role::App, &name).await?;
    chat.stop().await.map_err(refusal)
}

async fn approvals(State(service): Shared, headers: HeaderMap) -> Result<Json<Vec<Value>>> {
    let tenant = service.keys.tenant(&headers, Role::Manager)?;
    let mut query = ConversationQuery::new()
        .status(ConversationStatus::Waiting)
        .metadata("tenant", tenant);
    let mut approvals = Vec::new();
    loop {
        let page = service.store.find(&query).await.map_err(refusal)?;
        for found in page.conversations() {
            let chat = Conversation::open(service.store.clone(), found.id()).await;
            let mut calls = chat.map_err(refusal)?.pending();
            calls.retain(|call| call.waiting_for() == WaitingFor::Approval);
            approvals.extend(
                calls
                    .iter()
                    .map(|call| json!({"chat": found.metadata().get("chat"), "call": call})),
            );
        }
        match page.next() {
            Some(cursor) => query = query.after(cursor),
            None => return Ok(Json(approvals)),
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
enum Verdict {
    Approve {
        call: String,
        by: String,
    },
    Deny {
        call: String,
        by: String,
        reason: String,
    },
}

async fn decide(
    State(service): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    Json(verdict): Json<Verdict>,
) -> Result<()> {
    let chat = service.existing(&headers, Role::Manager, &name).await?;
    let decided = match verdict {
        Verdict::Approve { call, by } => chat.approve(&call).by(by).await,
        Verdict::Deny { call, by, reason } => chat.deny(&call, reason).by(by).await,
    };
    decided.map_err(refusal)
}

#[derive(Deserialize)]
struct Delivery {
    id: String,
    order: u64,
    status: String,
}

async fn webhook(
    State(service): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    Json(delivery): Json<Delivery>,
) -> Result<()> {
    let chat = service.existing(&headers, Role::Bank, &name).await?;
    let signal = chat.signal(signal_for(delivery.order), delivery.status);
    signal.key(delivery.id).await.map_err(refusal)
}
