//! The right to write to a conversation, held by a run or a decision.

use std::{
    sync::atomic::Ordering,
    task::{Context, Waker},
};

use super::{Conversation, Entry, Lease, facts::is_prompt, journal::Journal};
use crate::{
    error::{Error, ErrorKind},
    message::Message,
    sync::lock,
};

pub(crate) struct Session {
    conversation: Conversation,
    lease: Option<Box<dyn Lease>>,
}

impl Session {
    /// Takes the conversation, and catches up with what others have written to it.
    pub(crate) async fn open(conversation: &Conversation) -> Result<Self, Error> {
        let shared = &conversation.0;
        if shared.held.swap(true, Ordering::AcqRel) {
            return Err(Error::new(
                ErrorKind::Busy,
                "the conversation is busy with another run",
            ));
        }
        let mut session = Self {
            conversation: conversation.clone(),
            lease: None,
        };
        let Some((store, id)) = &shared.stored_as else {
            return Ok(session);
        };

        let releasing = lock(&shared.releasing).take();
        if let Some(releasing) = releasing {
            // If that task was cut short, its lease was dropped, which ends it too.
            let _ = releasing.await;
        }
        session.lease = Some(store.acquire(id).await?);
        let overlap = lock(&shared.journal).overlap();
        let records = store.read(id, overlap as u64).await?;
        let caught_up = lock(&shared.journal).catch_up(id, records)?;
        if !caught_up {
            let journal = Journal::load(id, store.read(id, 0).await?)?;
            *lock(&shared.journal) = journal;
        }
        Ok(session)
    }

    /// Writes the entries that are only in memory.
    pub(crate) async fn flush(&self) -> Result<(), Error> {
        self.commit([]).await
    }

    /// Like [`Self::flush`], and then adds `entries`, which count only if they could be written.
    pub(crate) async fn commit(&self, entries: impl AsRef<[Entry]>) -> Result<(), Error> {
        let journal = &self.conversation.0.journal;
        let entries = entries.as_ref();
        let Some(lease) = &self.lease else {
            entries
                .iter()
                .for_each(|entry| lock(journal).add(entry.clone()));
            return Ok(());
        };
        let (start, end, records) = {
            let journal = lock(journal);
            let all = journal.entries[journal.stored..].iter().chain(entries);
            let records: Result<Vec<_>, _> = all.map(Entry::to_record).collect();
            (journal.stored, journal.entries.len(), records?)
        };
        let only_a_header = end == 1 && entries.is_empty();
        if records.is_empty() || only_a_header {
            return Ok(());
        }
        lease.append(start as u64, records).await?;

        // A handler may have added a note meanwhile; it belongs after what was just written.
        let mut journal = lock(journal);
        journal.stored = end;
        for entry in entries {
            let position = journal.stored;
            journal
                .insert(position, entry.clone())
                .map_err(|problem| Error::new(ErrorKind::Unreadable, problem))?;
            journal.stored += 1;
        }
        Ok(())
    }

    /// Makes what was written outlive a power cut.
    pub(crate) async fn sync(&self) -> Result<(), Error> {
        match &self.lease {
            Some(lease) => lease.sync().await,
            None => Ok(()),
        }
    }

    /// Adds a prompt, after closing any calls that are still open.
    pub(crate) async fn prompt(&self, message: Message, key: Option<String>) -> Result<(), Error> {
        if !is_prompt(&message) {
            return Err(Error::setup(
                "a prompt must be a user or system message without calls",
            ));
        }
        let why = "the user sent a new message instead";
        let mut entries = self.conversation.read(|facts| facts.close_turn(why));
        entries.push(Entry::Prompt { message, key });
        self.commit(entries).await
    }

    pub(crate) async fn lost(&self) {
        match &self.lease {
            Some(lease) => lease.lost().await,
            None => std::future::pending().await,
        }
    }

    /// Makes everything durable and lets go, whether or not `work` went well.
    pub(crate) async fn close<T>(mut self, work: Result<T, Error>) -> Result<T, Error> {
        let mut saved = self.flush().await;
        if saved.is_ok() {
            saved = self.sync().await;
        }
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
        let value = work?;
        saved.map(|()| value)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let shared = &self.conversation.0;
        // The next session waits for the release, so that it does not find this one in its way.
        if let (Some(lease), Ok(runtime)) =
            (self.lease.take(), tokio::runtime::Handle::try_current())
        {
            let mut release = lease.release();
            if release
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
            {
                *lock(&shared.releasing) = Some(runtime.spawn(release));
            }
        }
        shared.held.store(false, Ordering::Release);
    }
}
