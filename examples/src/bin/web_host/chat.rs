//! All the glue between HTTP and the agent.

use std::convert::Infallible;

use axum::{
    Json,
    body::Body,
    extract::{Path, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use fellow::{Conversation, Error, ErrorKind, FileStore, Run};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::{App, users::User};

type Refusal = (StatusCode, &'static str);

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(crate) enum Action {
    Say { text: String },
    Approve { call: String },
    Deny { call: String },
    Resume,
}

/// Each user has a store of their own, so no id can name somebody else's conversation.
async fn open(user: &User, id: Uuid) -> Result<Conversation, Refusal> {
    Conversation::open(FileStore::new(user.folder.join("chats")), id)
        .await
        .map_err(refusal)
}

pub(crate) async fn read(user: User, Path(id): Path<Uuid>) -> Result<Json<Value>, Refusal> {
    let chat = open(&user, id).await?;
    Ok(Json(
        json!({"user": user.name, "messages": chat.history(), "pending": chat.pending()}),
    ))
}

pub(crate) async fn act(
    State(App { agent, .. }): State<App>,
    user: User,
    Path(id): Path<Uuid>,
    Json(action): Json<Action>,
) -> Result<impl IntoResponse, Refusal> {
    let chat = open(&user, id).await?;
    let resume = |()| agent.resume(&chat);
    let run = match action {
        Action::Say { text } => Ok(agent.run(text).conversation(&chat)),
        Action::Approve { call } => chat.approve(&call).await.map(resume),
        Action::Deny { call } => chat.deny(&call, "the user declined").await.map(resume),
        Action::Resume => Ok(resume(())),
    };
    Ok((
        [(CONTENT_TYPE, "application/x-ndjson")],
        events(run.map_err(refusal)?.state(user)),
    ))
}

/// One line of JSON for each event. The run has a task of its own, so a reload does not cut it off.
fn events(run: Run) -> Body {
    let (sender, mut lines) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut events = run.stream();
        while let Some(event) = events.next().await {
            let json = match event {
                Ok(event) => json!(event),
                Err(error) => json!({"type": "error", "text": refusal(error).1}),
            };
            // This fails once the page is gone.
            let _ = sender.send(Ok::<_, Infallible>(format!("{json}\n")));
        }
    });
    Body::from_stream(futures_util::stream::poll_fn(move |cx| lines.poll_recv(cx)))
}

/// What the user is told. A provider's or a store's own words are for the operator.
fn refusal(error: Error) -> Refusal {
    match error.kind() {
        ErrorKind::Busy => (
            StatusCode::CONFLICT,
            "An answer is on its way. Reload in a moment.",
        ),
        ErrorKind::NotPending => (StatusCode::CONFLICT, "That was decided already. Reload."),
        _ => {
            eprintln!("{}", fellow_examples::plain(&format!("{error:?}")));
            (
                StatusCode::INTERNAL_SERVER_ERROR,
                "Something failed. The server's log says what.",
            )
        }
    }
}
