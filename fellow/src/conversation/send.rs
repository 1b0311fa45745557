//! How a letter gets into a conversation, whoever holds it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    handle::Conversation,
    inbox::enter_items,
    letter::{Content, Holder, Letter},
    session::{Identity, Session},
};
use crate::{
    error::{Error, ErrorKind},
    journal::{Facts, Journal, new_uid},
    store::{InboxItem, Store},
    sync::lock,
};

const MAX_ITEMS: usize = 1_000;
const MAX_INBOX_BYTES: usize = 64 << 20;

/// How long a sender waits for the holder to take its letter in. A holder that is alive needs less.
const PATIENCE: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

impl Conversation {
    /// Stops the run that is under way, in whichever process, as a Stop button does: a reply that is
    /// streaming is cut, and the calls that are under way are left to end. Work that is due, and that
    /// no run has taken up yet, is left too.
    ///
    /// The conversation is then [halted](crate::ConversationStatus::Halted), but its calls in the
    /// background still become due. If it is idle, or only waits, nothing changes.
    pub async fn stop(&self) -> Result<(), Error> {
        self.send(Content::Stop).await
    }

    /// Cancels the run that is under way, in whichever process, and all that waits. Once this has
    /// returned, no further call with side effects starts. One that had started is cancelled.
    ///
    /// The conversation is then [halted](crate::ConversationStatus::Halted), and no decision, signal or
    /// deadline makes it due. A new prompt closes the calls that were left, and only your own
    /// [`resume`](crate::Agent::resume) carries them out.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.send(Content::Cancel).await
    }

    /// When this returns, the letter is durable: in the journal, or else in the inbox.
    pub(super) async fn send(&self, content: Content) -> Result<(), Error> {
        let letter = Letter::new(content);
        // A write that loses its lease may be stored all the same, and the inbox must not repeat it.
        let item_id = self.stored_as().map(|_| new_uid());
        loop {
            let change = self.next_change();
            match self.enter(&letter, item_id.as_deref()).await {
                // Another holds the lease, or has taken it over while this process stalled.
                Err(error) if error.kind() == ErrorKind::Busy => {}
                entered => return entered,
            }
            if let (Some((store, id)), Some(item_id)) = (self.stored_as(), &item_id) {
                return self
                    .post(&letter, letter.to_item(item_id)?, &**store, id)
                    .await;
            }
            // Without a store, the holder is in this process, and needs no inbox.
            let reception = lock(&self.0.reception).clone();
            match reception.and_then(|reception| reception.receive(&letter, None)) {
                Some(received) => return received,
                None => change.await,
            }
        }
    }

    async fn enter(&self, letter: &Letter, item_id: Option<&str>) -> Result<(), Error> {
        let session = Session::open_as(self, self.writer(), letter.identity()).await?;
        let entered = match self.read(|facts| letter.entries(facts, Holder::NoRun)) {
            Ok(entries) if entries.is_empty() => Ok(()),
            Ok(entries) => {
                session
                    .commit_with(|journal| journal.add_from_host(Ok(entries), item_id))
                    .await
            }
            Err(refusal) => Err(refusal),
        };
        session.close(entered).await
    }

    async fn post(
        &self,
        letter: &Letter,
        item: InboxItem,
        store: &dyn Store,
        id: &str,
    ) -> Result<(), Error> {
        let waiting = store.inbox(id).await?;
        self.catch_up_as(letter.identity()).await?;
        // One that changes nothing is posted too, since the entry that it repeats may not be synced yet.
        if !self.read(|facts| facts.items.contains_key(item.id())) {
            self.check_is_here()?;
            self.foresee(&waiting, |facts| letter.entries(facts, Holder::Run))??;
        }
        check_room(&waiting, &item)?;
        store.post(id, &item).await?;

        let waiting = match self.wait_for_holder(&item, store, id).await {
            Ok(waiting) => waiting,
            // It is durable, and only a verdict could still have lost to another.
            Err(_) if !letter.is_a_verdict() => return Ok(()),
            Err(error) => return Err(error),
        };
        let is_taken = self.read(|facts| facts.items.contains_key(item.id()));
        if !is_taken {
            self.check_is_here()?;
        }
        match self.foresee(&waiting, |facts| facts.items.get(item.id()).cloned())? {
            Some(Some(refusal)) => Err(Error::new(refusal.kind, refusal.message)),
            _ => Ok(()),
        }
    }

    /// Gives what is still in the inbox, after which the handle shows all that has left it.
    async fn wait_for_holder(
        &self,
        item: &InboxItem,
        store: &dyn Store,
        id: &str,
    ) -> Result<Vec<InboxItem>, Error> {
        let give_up = Instant::now() + PATIENCE;
        let mut pause = FIRST_PAUSE;
        loop {
            sleep(pause).await;
            let waiting = store.inbox(id).await?;
            if !waiting.contains(item) || Instant::now() >= give_up {
                self.catch_up_as(Identity::Any).await?;
                return Ok(waiting);
            }
            // The holder may have let go without a last look. Whoever opens a session takes it in.
            if let Ok(session) = Session::open_even_if_moved(self, self.writer()).await
                && session.close(Ok(())).await.is_ok()
            {
                return Ok(Vec::new());
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Reads the facts as they will be once the holder has taken these items in.
    fn foresee<T>(
        &self,
        waiting: &[InboxItem],
        read: impl FnOnce(&Facts) -> T,
    ) -> Result<T, Error> {
        let journal = self.journal();
        let is_taken = |item: &InboxItem| journal.facts.items.contains_key(item.id());
        if waiting.iter().all(is_taken) {
            return Ok(read(&journal.facts));
        }
        let records: Vec<_> = journal.records().cloned().collect();
        drop(journal);
        let mut foreseen = Journal::of(records);
        enter_items(&mut foreseen, waiting, Holder::Run)?;
        Ok(read(&foreseen.facts))
    }
}

impl Letter {
    /// A verdict is for the very conversation that its sender's handle has shown.
    fn identity(&self) -> Identity {
        if self.is_a_verdict() {
            Identity::Same
        } else {
            Identity::Any
        }
    }
}

/// A full inbox still takes a cancellation.
fn check_room(waiting: &[InboxItem], item: &InboxItem) -> Result<(), Error> {
    let bytes: usize = waiting.iter().map(|item| item.text().len()).sum();
    let is_full = waiting.len() >= MAX_ITEMS || bytes >= MAX_INBOX_BYTES;
    if is_full && !item.is_cancellation() {
        let message = "the conversation's inbox is full, with 1,000 items or 64 MiB, since whoever \
                       holds it takes nothing in. Try again later";
        return Err(Error::new(ErrorKind::Store, message).with_retryable(true));
    }
    Ok(())
}
