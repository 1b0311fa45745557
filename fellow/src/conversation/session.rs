//! The right to write to a conversation, held by a run or a decision.

use std::{
    pin::Pin,
    sync::{Arc, atomic::Ordering},
    task::{Context, Waker},
};

use futures_util::future::join;

use super::handle::Conversation;
use crate::{
    error::{Error, ErrorKind},
    journal::{Chore, Entry, Facts, Journal, Label, Writer},
    store::Lease,
    sync::lock,
};

pub(crate) struct Session {
    conversation: Conversation,
    writer: Arc<Writer>,
    lease: Option<Box<dyn Lease>>,
}

impl Session {
    /// Takes the conversation, and catches up with what others have written to it.
    pub(crate) async fn open(
        conversation: &Conversation,
        writer: Arc<Writer>,
    ) -> Result<Self, Error> {
        let session = Self::open_even_if_moved(conversation, writer).await?;
        session.unless_moved()
    }

    pub(super) async fn open_even_if_moved(
        conversation: &Conversation,
        writer: Arc<Writer>,
    ) -> Result<Self, Error> {
        let session = Self::acquire(conversation, writer).await?;
        if !session.catch_up().await? {
            let stored = session.load().await?;
            session.replace_journal(stored);
        }
        Ok(session)
    }

    /// Like [`Self::open`], but fails if another conversation has taken this one's id since the
    /// handle was opened.
    pub(crate) async fn open_same(
        conversation: &Conversation,
        writer: Arc<Writer>,
    ) -> Result<Self, Error> {
        let session = Self::acquire(conversation, writer).await?;
        // An entry's time tells it from any other conversation's, but format 1 has no times.
        let has_times = conversation.read(|facts| facts.updated_at.is_some());
        if has_times && session.catch_up().await? {
            return session.unless_moved();
        }
        let stored = session.load().await?;
        let is_replaced = stored.as_ref().is_some_and(|stored| {
            let known = conversation.journal();
            known.stored > 0 && known.facts.uid != stored.facts.uid
        });
        if is_replaced {
            let message =
                "the conversation was deleted after this handle was opened; open it again";
            return Err(Error::new(ErrorKind::NotPending, message));
        }
        if !session.catch_up().await? {
            session.replace_journal(stored);
        }
        session.unless_moved()
    }

    fn unless_moved(self) -> Result<Self, Error> {
        if self.conversation.read(|facts| facts.moved.is_none()) {
            return Ok(self);
        }
        Err(Error::setup(
            "the conversation has been moved, and goes on only where `move_to` took it. If that \
             failed, call it again with the same store and id",
        ))
    }

    async fn acquire(conversation: &Conversation, writer: Arc<Writer>) -> Result<Self, Error> {
        let shared = &conversation.0;
        if shared.held.swap(true, Ordering::AcqRel) {
            let message = "the conversation is busy with another run";
            return Err(Error::new(ErrorKind::Busy, message));
        }
        let mut session = Self {
            conversation: conversation.clone(),
            writer,
            lease: None,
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
        Ok(session)
    }

    /// False if the handle and the store have parted ways.
    async fn catch_up(&self) -> Result<bool, Error> {
        let Some((store, id)) = self.conversation.stored_as() else {
            return Ok(true);
        };
        let overlap = self.conversation.journal().overlap();
        let lines = store.read(id, overlap as u64).await?;
        self.conversation.journal().catch_up(id, lines)
    }

    /// The journal as the store has it, if there is a store.
    async fn load(&self) -> Result<Option<Journal>, Error> {
        match self.conversation.stored_as() {
            Some((store, id)) => Journal::load(id, store.read(id, 0).await?).map(Some),
            None => Ok(None),
        }
    }

    fn replace_journal(&self, stored: Option<Journal>) {
        if let Some(stored) = stored {
            *self.conversation.journal() = stored;
        }
    }

    /// Stores the entries that follow from the facts as they now stand, and lets go.
    pub(super) async fn finish_with(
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
        let length = self.conversation.journal().entries.len();
        let added = entries
            .into_iter()
            .try_for_each(|entry| self.writer.add(None, entry));
        let written = match added {
            Ok(()) => self.write().await,
            Err(misplaced) => Err(misplaced),
        };
        if written.is_err() {
            self.conversation.journal().truncate(length);
        }
        written
    }

    /// Stores what the writer is given for as long as `work` goes on.
    pub(crate) async fn record<T>(&self, work: Pin<&mut impl Future<Output = T>>) -> T {
        if self.lease.is_none() {
            return work.await;
        }
        let work = async {
            let ended = work.await;
            self.writer.close();
            ended
        };
        // The work is polled first, so that all it adds in one go is stored in one append.
        join(work, self.store_until_closed()).await.0
    }

    async fn store_until_closed(&self) {
        loop {
            let chore = self.writer.next_chore().await;
            if chore == Chore::Stop {
                return;
            }
            let mut stored = self.write().await;
            if chore == Chore::WriteAndSync && stored.is_ok() {
                stored = self.sync().await;
            }
            if let Err(error) = stored {
                return self.writer.note_failure(error);
            }
        }
    }

    /// Writes the entries that are only in memory.
    async fn write(&self) -> Result<(), Error> {
        let Some(lease) = &self.lease else {
            return Ok(());
        };
        let (start, lines, label) = {
            let journal = self.conversation.journal();
            let unstored = journal.entries[journal.stored..].iter();
            let lines: Result<Vec<_>, _> = unstored.map(|(record, _)| record.to_line()).collect();
            (journal.stored, lines?, Label::of(&journal.facts))
        };
        let end = start + lines.len();
        let is_only_a_header = end == 1;
        if lines.is_empty() || is_only_a_header {
            return Ok(());
        }
        lease.append_labelled(start as u64, lines, &label).await?;
        self.conversation.journal().stored = end;
        self.conversation.changed().notify_waiters();
        Ok(())
    }

    pub(super) async fn sync(&self) -> Result<(), Error> {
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
        shared.held.store(false, Ordering::Release);
    }
}
