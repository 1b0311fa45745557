//! The right to write to a conversation, held by a run or a decision.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Waker},
};

use futures_util::future::join;

use super::{handle::Conversation, reception::Reception, stored::Stored};
use crate::{
    error::{Error, ErrorKind},
    journal::{Chore, Entry, Facts, Journal, Label, Writer},
    store::{Lease, Store},
    sync::lock,
};

pub(crate) struct Session {
    pub(super) conversation: Conversation,
    writer: Arc<Writer>,
    pub(super) lease: Option<Box<dyn Lease>>,
    /// Whether something has come to the inbox since the session was opened.
    pub(super) knows_of_items: AtomicBool,
}

/// Which conversation a handle may find under its id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Identity {
    Any,
    /// Not another one that has taken the id since the handle was opened.
    Same,
}

enum Starts {
    Stored,
    /// A cancellation waits, so they were taken back.
    Refused,
}

impl Session {
    /// Takes the conversation, catches up with what others have written to it, and takes in its inbox.
    pub(crate) async fn open(
        conversation: &Conversation,
        writer: Arc<Writer>,
    ) -> Result<Self, Error> {
        Self::open_as(conversation, writer, Identity::Any).await
    }

    pub(crate) async fn open_as(
        conversation: &Conversation,
        writer: Arc<Writer>,
        identity: Identity,
    ) -> Result<Self, Error> {
        let session = Self::acquire(conversation, writer, identity).await?;
        conversation.check_is_here()?;
        Ok(session)
    }

    pub(super) async fn open_even_if_moved(
        conversation: &Conversation,
        writer: Arc<Writer>,
    ) -> Result<Self, Error> {
        Self::acquire(conversation, writer, Identity::Any).await
    }

    /// Opens a new handle, and reads the conversation only once it has the lease.
    pub(crate) async fn open_by_id(store: Arc<dyn Store>, id: &str) -> Result<Self, Error> {
        let conversation = Conversation::unread(store, id);
        Self::open_even_if_moved(&conversation, conversation.writer()).await
    }

    pub(crate) fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// Gives the session to a run that has this writer.
    pub(crate) fn hand_to(mut self, writer: Arc<Writer>) -> Self {
        self.writer = writer;
        self
    }

    async fn acquire(
        conversation: &Conversation,
        writer: Arc<Writer>,
        identity: Identity,
    ) -> Result<Self, Error> {
        let shared = &conversation.0;
        if shared.held.swap(true, Ordering::AcqRel) {
            let message = "the conversation is busy with another run";
            return Err(Error::new(ErrorKind::Busy, message));
        }
        let mut session = Self {
            conversation: conversation.clone(),
            writer,
            lease: None,
            knows_of_items: AtomicBool::new(false),
        };
        let Some((store, id)) = conversation.stored_as() else {
            return Ok(session);
        };
        let releasing = lock(&shared.releasing).take();
        if let Some(releasing) = releasing {
            // If that task was cut short, its lease was dropped, which ends it too.
            let _ = releasing.await;
        }
        session.lease = Some(store.acquire(id).await?);
        conversation.catch_up_as(identity).await?;
        conversation.begin_writing();
        session.take_inbox().await?;
        Ok(session)
    }

    /// False if the handle and the store have parted ways.
    async fn catch_up(&self) -> Result<bool, Error> {
        let Some(Stored { store, id, format }) = &self.conversation.0.stored else {
            return Ok(true);
        };
        let overlap = self.conversation.journal().overlap();
        let lines = store.read(id, overlap as u64).await?;
        (format.catch_up)(&mut self.conversation.journal(), id, lines)
    }

    /// Stores the entries that follow from the facts as they now stand, and lets go.
    pub(crate) async fn finish_with(
        self,
        entries: impl FnOnce(&Facts) -> Result<Vec<Entry>, Error>,
    ) -> Result<(), Error> {
        let committed = match self.conversation.read(entries) {
            Ok(entries) => self.commit(entries).await,
            Err(error) => Err(error),
        };
        self.close(committed).await
    }

    /// Adds and stores entries, which count only if they could be written.
    pub(crate) async fn commit(&self, entries: Vec<Entry>) -> Result<(), Error> {
        let add = |journal: &mut Journal| journal.add_from_host(Ok(entries), None);
        self.commit_with(add).await
    }

    pub(super) async fn commit_with(
        &self,
        add: impl FnOnce(&mut Journal) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let length = self.conversation.journal().entries.len();
        let added = add(&mut self.conversation.journal());
        let written = match added {
            Ok(()) => self.write().await.map(drop),
            Err(misplaced) => Err(misplaced),
        };
        if written.is_err() {
            self.conversation.journal().truncate(length);
        }
        written
    }

    /// For as long as a run's `work` goes on, stores what its writer is given, and brings it its letters.
    pub(crate) async fn record<T>(
        &self,
        reception: &Arc<Reception>,
        work: Pin<&mut impl Future<Output = Result<T, Error>>>,
    ) -> Result<T, Error> {
        reception.open()?;
        if self.lease.is_none() {
            *lock(&self.conversation.0.reception) = Some(reception.clone());
            self.conversation.changed().notify_waiters();
            return work.await;
        }
        let work = async {
            let ended = tokio::select! {
                biased;
                never = self.keep_collecting(reception) => match never {},
                ended = work => ended,
            };
            self.writer.close();
            ended
        };
        // The work is polled first, so that all it adds in one go is stored in one append.
        join(work, self.store_until_closed(reception)).await.0
    }

    async fn store_until_closed(&self, reception: &Reception) {
        loop {
            let chore = self.writer.next_chore().await;
            if chore == Chore::Stop {
                return;
            }
            let stored = self.write().await;
            // Before any call hears that its start is stored.
            if matches!(stored, Ok(Starts::Refused)) {
                reception.end(&reception.cancel);
            }
            let mut stored = stored.map(drop);
            if chore == Chore::WriteAndSync && stored.is_ok() {
                stored = self.sync().await;
            }
            if let Err(error) = stored {
                return self.writer.note_failure(error);
            }
        }
    }

    /// Writes the entries that are only in memory.
    async fn write(&self) -> Result<Starts, Error> {
        let mut starts = Starts::Stored;
        while !self.try_write().await? {
            self.conversation.journal().refuse_unstored_starts();
            self.knows_of_items.store(true, Ordering::Relaxed);
            starts = Starts::Refused;
        }
        Ok(starts)
    }

    /// False if one of them is a start, and a cancellation waits.
    async fn try_write(&self) -> Result<bool, Error> {
        let (Some(lease), Some(stored)) = (&self.lease, &self.conversation.0.stored) else {
            let length = self.conversation.journal().entries.len();
            self.note_stored(length);
            return Ok(true);
        };
        let (start, lines, has_a_start, label) = {
            let journal = self.conversation.journal();
            let unstored = || {
                journal.entries[journal.stored..]
                    .iter()
                    .map(|(record, _)| record)
            };
            let lines: Result<Vec<_>, _> = unstored().map(stored.format.line).collect();
            let has_a_start =
                unstored().any(|record| matches!(record.entry, Entry::CallStarted { .. }));
            (
                journal.stored,
                lines?,
                has_a_start,
                Label::of(&journal.facts),
            )
        };
        let end = start + lines.len();
        let is_only_a_header = end == 1;
        if lines.is_empty() || is_only_a_header {
            return Ok(true);
        }
        if !has_a_start {
            lease.append_labelled(start as u64, lines, &label).await?;
        } else if !lease
            .append_unless_cancelled(start as u64, lines, &label)
            .await?
        {
            return Ok(false);
        }
        self.note_stored(end);
        Ok(true)
    }

    fn note_stored(&self, entries: usize) {
        self.conversation.journal().stored = entries;
        self.conversation.leave_results_to_the_store();
        self.conversation.changed().notify_waiters();
    }

    pub(crate) async fn sync(&self) -> Result<(), Error> {
        let Some(lease) = &self.lease else {
            return Ok(());
        };
        let stored = self.conversation.journal().stored;
        lease.sync().await?;
        self.writer.note_synced(stored);
        Ok(())
    }

    pub(crate) async fn lost(&self) {
        match &self.lease {
            Some(lease) => lease.lost().await,
            None => std::future::pending().await,
        }
    }

    /// Makes everything durable and lets go, whether or not `work` went well.
    pub(crate) async fn close<T>(mut self, work: Result<T, Error>) -> Result<T, Error> {
        self.writer.close();
        let has_failed = self.writer.check().is_err();
        let saved = self.save(has_failed).await;
        if has_failed || saved.is_err() {
            self.writer.give_up_steering();
        } else if let Err(error) = self.take_last_items().await {
            tracing::warn!(%error, "a conversation's inbox is left for its next holder");
        }
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
        self.writer.check()?;
        let value = work?;
        saved.map(|()| value)
    }

    async fn save(&self, has_failed: bool) -> Result<(), Error> {
        // A write that failed may have left any first part of its entries in the store.
        if has_failed && !self.catch_up().await? {
            return Ok(());
        }
        self.write().await?;
        self.sync().await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.writer.close();
        let lease = self.lease.take();
        self.conversation.leave_results_to_the_store();
        let shared = &self.conversation.0;
        // The next session waits for the release, so that it does not find this one in its way.
        if let Some(lease) = lease
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let mut release = lease.release();
            let mut context = Context::from_waker(Waker::noop());
            if release.as_mut().poll(&mut context).is_pending() {
                *lock(&shared.releasing) = Some(runtime.spawn(release));
            }
        }
        lock(&shared.reception).take();
        shared.is_writing.store(false, Ordering::SeqCst);
        shared.held.store(false, Ordering::Release);
        // A sender may be waiting for this.
        if self.conversation.stored_as().is_none() {
            self.conversation.changed().notify_waiters();
        }
    }
}
