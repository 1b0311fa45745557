//! The manager's side: the refunds that wait in all customers' chats, and what became of earlier ones.

use std::{collections::HashMap, time::SystemTime};

use axum::{Extension, Json};
use fellow::{
    CommandOutput, Conversation, ConversationQuery, ConversationStatus, Error, Event, WaitingFor,
    ui::Chats,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{refusal::Refusal, shop::Till, users::Manager};

pub(crate) async fn list(
    chats: Extension<Chats>,
    till: Extension<Till>,
    _: Manager,
) -> Result<Json<Vec<Value>>, Refusal> {
    let query = ConversationQuery::new().status(ConversationStatus::Waiting);
    let mut items = Vec::new();
    for found in chats.store().find(&query).await?.conversations() {
        let mut calls = chats.open(found.id()).await?.pending();
        calls.retain(|call| call.waiting_for() == WaitingFor::Approval);
        for call in calls {
            let order = call.arguments()["order"].as_u64().unwrap_or_default();
            items.push(json!({
                "chat": found.id(),
                "about": found.metadata(),
                "until": call.until().map(milliseconds),
                "refunded": till.refunded(order)?,
                "call": call,
            }));
        }
    }
    Ok(Json(items))
}

/// The decisions in the newest chats, each with its call's result once there is one.
pub(crate) async fn decisions(
    chats: Extension<Chats>,
    _: Manager,
) -> Result<Json<Vec<Value>>, Refusal> {
    let newest = chats.store().find(&ConversationQuery::new()).await?;
    let mut items = Vec::new();
    for found in newest.conversations() {
        let chat = chats.open(found.id()).await?;
        let decisions = chat.decisions();
        if decisions.is_empty() {
            continue;
        }
        let mut results = results_in(&chat).await?;
        // If a call was asked about again, its result belongs to the last decision.
        for decision in decisions.iter().rev() {
            let call = decision.call();
            let result = results.remove(call.call_id());
            items.push(json!({
                "chat": found.id(),
                "about": found.metadata(),
                "call": call,
                "time": decision.time().map(milliseconds),
                "by": decision.by(),
                "approved": decision.is_approved(),
                "dollars": decision.edited_arguments().unwrap_or(call.arguments())["dollars"],
                "reason": decision.denial_reason(),
                "result": result.map(|result| json!({"paid": !result.is_error(), "text": result.text()})),
            }));
        }
    }
    Ok(Json(items))
}

async fn results_in(chat: &Conversation) -> Result<HashMap<String, CommandOutput>, Error> {
    let mut results = HashMap::new();
    let mut events = chat.watch(0);
    for _ in 0..chat.position() {
        if let Some((_, Event::Result { id, output, .. })) = events.next().await.transpose()? {
            results.insert(id, output);
        }
    }
    Ok(results)
}

fn milliseconds(time: SystemTime) -> u128 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.unwrap_or_default().as_millis()
}

#[derive(Deserialize)]
pub(crate) struct Verdict {
    chat: String,
    /// A call that is asked about anew has a new id, so a manager can decide only what was shown.
    call: String,
    /// The amount that is approved. Without one, the refund is denied.
    dollars: Option<u32>,
    /// Why it is denied, for the agent to tell the customer.
    reason: Option<String>,
}

/// The decision is stored at once, also while the agent answers. The chats' worker then acts on it.
pub(crate) async fn decide(
    chats: Extension<Chats>,
    Manager(manager): Manager,
    Json(verdict): Json<Verdict>,
) -> Result<(), Refusal> {
    let chat = chats.open(&verdict.chat).await?;
    if let Some(dollars) = verdict.dollars {
        // Only the amount comes from the browser. The order is the conversation's own.
        let call = chat
            .pending()
            .into_iter()
            .find(|call| call.id() == verdict.call);
        let order = call.map(|call| call.arguments()["order"].clone());
        let arguments = json!({"order": order, "dollars": dollars});
        let approval = chat.approve(&verdict.call);
        approval.by(manager).with_arguments(arguments).await?;
    } else {
        let reason = verdict.reason.filter(|reason| !reason.trim().is_empty());
        let reason = reason.unwrap_or_else(|| "a manager declined it".to_owned());
        chat.deny(&verdict.call, reason).by(manager).await?;
    }
    Ok(())
}
