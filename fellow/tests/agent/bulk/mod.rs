//! Bulk work: batches, results that are kept whole, and scripts.

mod batches;
mod kept;
#[cfg(feature = "scripts")]
mod scripts;

use fellow::{Conversation, testing::SentRequest};

async fn approve_all(chat: &Conversation) {
    let pending = chat.pending();
    chat.approve_all(pending.iter().map(|call| call.id()))
        .await
        .unwrap();
}

fn offered(request: &SentRequest) -> Vec<&str> {
    request.commands().iter().map(|spec| spec.name()).collect()
}
