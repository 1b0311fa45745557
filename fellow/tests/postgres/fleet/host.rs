//! What users, managers and webhooks do to a conversation. None of it runs anything.

use std::{sync::Arc, time::Duration};

use fellow::{Conversation, Error, ErrorKind, Store, WaitingFor};
use tokio::time::sleep;

use super::work::SIGNAL;

/// Completes when the conversation has its answer.
pub(super) async fn see_through(
    store: Arc<dyn Store>,
    wave: usize,
    number: usize,
    wave_size: usize,
) {
    let id = format!("{wave}-{number}");
    let mut random = fastrand::Rng::with_seed((wave * 10_000 + number) as u64);
    let open = || Conversation::open(store.clone(), &id);
    // A wave comes bit by bit, so that a blow finds conversations at every stage.
    sleep(Duration::from_millis(number as u64 * 20)).await;
    persist(|| async { open().await?.push_once("task", &*id).await }).await;

    // Some signals come early and some late, and each is delivered twice.
    let signalling = async {
        for _ in 0..2 {
            sleep(Duration::from_millis(random.u64(..1500))).await;
            persist(|| async { open().await?.signal(SIGNAL, &id).key("delivery").await }).await;
        }
    };
    let approving = async {
        while !persist(|| async { approve_or_see_the_answer(open().await?).await }).await {
            // However many there are, all together look about 60 times a second.
            sleep(Duration::from_millis(16 * wave_size as u64)).await;
        }
    };
    tokio::join!(signalling, approving);
}

async fn approve_or_see_the_answer(chat: Conversation) -> Result<bool, Error> {
    for call in chat.pending() {
        if call.waiting_for() == WaitingFor::Approval {
            assert!(!call.repeats_unknown_outcome(), "{call:?}");
            match chat.approve(call.id()).await {
                // An earlier approval was still in the inbox.
                Err(error) if error.kind() == ErrorKind::NotPending => {}
                approved => approved?,
            }
        }
    }
    Ok(chat.history().last().is_some_and(|it| it.text() == "done"))
}

/// Tries again while the database is away. Nothing that is sent may be `Busy`.
async fn persist<T, Fut: Future<Output = Result<T, Error>>>(attempt: impl Fn() -> Fut) -> T {
    loop {
        match attempt().await {
            Err(error) if error.kind() == ErrorKind::Store && error.is_retryable() => {}
            done => return done.unwrap(),
        }
    }
}
