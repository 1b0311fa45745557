//! The manager's side: the refunds that wait, in all customers' chats.

use axum::{Extension, Json};
use fellow::{Conversation, ConversationQuery, ConversationStatus, ui::Chats};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{refusal::Refusal, users::Manager};

pub(crate) async fn list(chats: Extension<Chats>, _: Manager) -> Result<Json<Vec<Value>>, Refusal> {
    let query = ConversationQuery::new().status(ConversationStatus::Waiting);
    let mut items = Vec::new();
    for found in chats.store().find(&query).await?.conversations() {
        for call in Conversation::open(chats.store(), found.id())
            .await?
            .pending()
        {
            items.push(json!({"chat": found.id(), "about": found.metadata(), "call": call}));
        }
    }
    Ok(Json(items))
}

#[derive(Deserialize)]
pub(crate) struct Verdict {
    chat: String,
    call: String,
    /// The revision of the call that the manager saw.
    revision: u32,
    /// The amount that is approved. Without one, the refund is denied.
    dollars: Option<u32>,
}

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
        let approval = chat.approve(&verdict.call).revision(verdict.revision);
        approval.by(manager).with_arguments(arguments).await?;
    } else {
        let denial = chat.deny(&verdict.call, "a manager declined it");
        denial.by(manager).await?;
    }
    chats.resume(&verdict.chat).await?;
    Ok(())
}
