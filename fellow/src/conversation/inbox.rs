//! How the holder of a conversation moves its inbox into its journal, once.
//!
//! The last entry of each item names it, and the item is removed only when that entry is durable. An
//! item that a crash has left in both places is recognized by its name, and only removed.

use std::{convert::Infallible, future::pending, sync::atomic::Ordering::Relaxed, time::Duration};

use futures_util::FutureExt;
use tokio::time::sleep;

use super::{
    letter::{Holder, Letter},
    reception::Reception,
    session::Session,
    stored::Stored,
};
use crate::{error::Error, journal::Journal, store::InboxItem};

/// How long a run leaves its inbox alone after a look that came to nothing.
const PAUSE: Duration = Duration::from_millis(20);
const PAUSE_AFTER_AN_ERROR: Duration = Duration::from_secs(1);

/// Adds the entries of the items that the journal does not have yet.
pub(super) fn enter_items(
    journal: &mut Journal,
    items: &[InboxItem],
    holder: Holder,
) -> Result<(), Error> {
    let mut letters = Vec::new();
    for item in items {
        if !journal.facts.items.contains_key(item.id()) {
            letters.push((item.id(), Letter::from_item(item)?));
        }
    }
    // A message would only have steered a run, and left its calls pending. So a verdict that was sent
    // after one has been told that it counts, and must come before that message denies its call.
    let first_prompt = letters.iter().position(|(_, letter)| letter.is_a_prompt());
    if let Some(first_prompt) = first_prompt {
        letters[first_prompt..].sort_by_key(|(_, letter)| !letter.is_a_verdict());
    }
    for (id, letter) in letters {
        let entries = letter.entries(&journal.facts, holder);
        journal.add_from_host(entries, Some(id))?;
    }
    Ok(())
}

impl Session {
    pub(super) async fn read_inbox(&self) -> Result<Vec<InboxItem>, Error> {
        match self.conversation.stored_as() {
            Some((store, id)) => store.inbox(id).await,
            None => Ok(Vec::new()),
        }
    }

    /// Takes in all that waits, while no run is under way.
    pub(super) async fn take_inbox(&self) -> Result<(), Error> {
        let Some(Stored { store, id, format }) = &self.conversation.0.stored else {
            return Ok(());
        };
        let items = store.inbox(id).await?;
        if items.is_empty() || self.conversation.check_is_here().is_err() {
            return Ok(());
        }
        self.commit_with(|journal| (format.enter_items)(journal, &items, Holder::NoRun))
            .await?;
        self.sync().await?;
        self.remove(&items).await
    }

    /// Takes in what has come too late for the run, so that it is not left for somebody else.
    pub(super) async fn take_last_items(&self) -> Result<(), Error> {
        let Some(lease) = &self.lease else {
            return Ok(());
        };
        if self.knows_of_items.load(Relaxed) || lease.wait_for_inbox().now_or_never().is_some() {
            Box::pin(self.take_inbox()).await?;
        }
        Ok(())
    }

    pub(super) async fn remove(&self, items: &[InboxItem]) -> Result<(), Error> {
        let Some(lease) = self.lease.as_ref().filter(|_| !items.is_empty()) else {
            return Ok(());
        };
        let ids: Vec<_> = items.iter().map(|item| item.id().to_owned()).collect();
        lease.remove_from_inbox(&ids).await
    }

    /// Hands each item that comes to the run. It may be dropped at any point.
    pub(super) async fn keep_collecting(&self, reception: &Reception) -> Infallible {
        let Some(lease) = &self.lease else {
            return pending().await;
        };
        loop {
            lease.wait_for_inbox().await;
            self.knows_of_items.store(true, Relaxed);
            match Box::pin(self.collect(reception)).await {
                Ok(true) => {}
                Ok(false) => sleep(PAUSE).await,
                Err(error) => {
                    tracing::warn!(%error, "a run could not take in its conversation's inbox");
                    sleep(PAUSE_AFTER_AN_ERROR).await;
                }
            }
        }
    }

    /// Says whether it has taken anything.
    async fn collect(&self, reception: &Reception) -> Result<bool, Error> {
        let Some(Stored { store, id, format }) = &self.conversation.0.stored else {
            return Ok(false);
        };
        let mut items = store.inbox(id).await?;
        let mut taken = 0;
        for item in &items {
            if !self
                .conversation
                .read(|facts| facts.items.contains_key(item.id()))
            {
                match reception.receive(&(format.letter)(item)?, Some(item.id())) {
                    Some(received) => received?,
                    None => break,
                }
            }
            taken += 1;
        }
        items.truncate(taken);
        // The run ends if this fails, and says so itself.
        if items.is_empty() || reception.writer.sync().await.is_err() {
            return Ok(false);
        }
        self.remove(&items).await?;
        Ok(true)
    }
}
