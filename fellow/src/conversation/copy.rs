//! Copies a conversation to a store, or moves it there.

use super::{handle::Conversation, inbox::enter_items, letter::Holder, session::Session};
use crate::{
    error::Error,
    journal::{Entry, Journal, Label, Record, new_uid, whole_line},
    store::{Lease, Store},
};

impl Conversation {
    /// Copies the whole conversation to `id` in `store`, and opens the copy. The id must be unused,
    /// or hold the start of this conversation from a failed attempt.
    ///
    /// Both can go on, so an approval stays with the original. In the copy, a call that was open
    /// asks again, as a [repeat](crate::PendingCall::repeats_unknown_outcome), and new calls have
    /// idempotency keys of their own. To go on in the new place alone, use [`move_to`](Self::move_to).
    pub async fn copy_to(&self, store: impl Store, id: impl Into<String>) -> Result<Self, Error> {
        let id = id.into();
        let session = Session::open(self, self.writer()).await?;
        let copied = async {
            let destination = Destination::take(&store, &id).await?;
            let branched = Entry::Branched {
                uid: new_uid(),
                effects: Vec::new(),
                left_out_cost: None,
            };
            let written = self.write_to(&destination, branched).await;
            destination.lease.release().await;
            written
        };
        session.close(copied.await).await?;
        Self::open(store, id).await
    }

    /// Moves the conversation to `id` in `store`, with its approvals and its idempotency keys, and
    /// opens it there. The id must be unused.
    ///
    /// The old one can still be read or deleted, but no longer run, decided on or sent to. If the
    /// move fails, at most one of the two can go on: call it again with the same store and id.
    ///
    /// ```
    /// # use fellow::{Conversation, FileStore};
    /// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// let chat = Conversation::new();
    /// chat.push("Hello.").await?;
    /// let moved = chat.move_to(FileStore::new(&folder), "ada").await?;
    /// assert_eq!(moved.history().len(), 1);
    /// assert!(chat.push("Anyone there?").await.is_err());
    /// # Ok(()) }
    /// ```
    pub async fn move_to(&self, store: impl Store, id: impl Into<String>) -> Result<Self, Error> {
        let id = id.into();
        let session = Session::open_even_if_moved(self, self.writer()).await?;
        let moved = async {
            let destination = Destination::take(&store, &id).await?;
            let moved = self.hand_over(&session, &destination).await;
            destination.lease.release().await;
            moved
        };
        let moved = moved.await;
        session.close(moved).await?;
        Self::open(store, id).await
    }

    /// The destination gets a journal that is closed. It opens only once this one has closed with the
    /// same token, so the two are never open together.
    async fn hand_over(
        &self,
        session: &Session,
        destination: &Destination<'_>,
    ) -> Result<(), Error> {
        let token = self.read(|facts| facts.moved.clone());
        if token.is_none() {
            let token = new_uid();
            self.write_to(destination, Entry::Moved { token }).await?;
        }
        let mut there = destination.load().await?;
        if let Some(token) = token {
            let moved = Entry::Moved { token };
            if !there.records().any(|record| record.entry == moved) {
                return Err(Error::setup(
                    "the conversation has been moved somewhere else",
                ));
            }
            let last_move = there
                .records()
                .filter(|record| matches!(record.entry, Entry::Moved { .. }))
                .last();
            if there.facts.moved.is_none() || last_move.is_some_and(|last| last.entry != moved) {
                return Ok(());
            }
        } else {
            let token = there
                .facts
                .moved
                .clone()
                .ok_or_else(|| destination.is_taken())?;
            session.commit(vec![Entry::Moved { token }]).await?;
        }
        session.commit(Vec::new()).await?;
        session.sync().await?;
        // What was sent in the course of the move goes along.
        let items = session.read_inbox().await?;
        enter_items(&mut there, &items, Holder::NoRun)?;
        there.add(None, Entry::Arrived)?;
        destination.append(&there).await?;
        // Their senders look here for what has become of them.
        session
            .commit_with(|journal| enter_items(journal, &items, Holder::NoRun))
            .await?;
        session.remove(&items).await
    }

    /// Makes the destination hold this journal, and then an entry like `last`.
    async fn write_to(&self, destination: &Destination<'_>, last: Entry) -> Result<(), Error> {
        let mut wanted = Journal::of(self.journal().records().cloned());
        let shared = wanted.entries.len();
        wanted.add(None, last)?;

        let there = destination.load().await?;
        let mut pairs = there
            .records()
            .take(there.stored)
            .zip(wanted.records())
            .enumerate();
        // An earlier attempt has its own times and tokens.
        let is_an_attempt = there.stored <= wanted.entries.len()
            && pairs.all(|(position, (there, wanted))| match there.entry {
                Entry::Moved { .. } if position < shared => there.entry == wanted.entry,
                _ if position < shared => there == wanted,
                _ => std::mem::discriminant(&there.entry) == std::mem::discriminant(&wanted.entry),
            });
        if !is_an_attempt {
            return Err(destination.is_taken());
        }
        // What a store holds is copied as it is, whichever format it has.
        let mut lines = match self.stored_as() {
            Some((source, id)) => source.read(id, 0).await?,
            None => Vec::new(),
        };
        for record in wanted.records().skip(lines.len()) {
            lines.push(whole_line(record).await?);
        }
        destination
            .write(there.stored, lines.split_off(there.stored), &wanted)
            .await
    }
}

/// An id in a store, under its lease.
struct Destination<'a> {
    store: &'a dyn Store,
    id: &'a str,
    lease: Box<dyn Lease>,
}

impl<'a> Destination<'a> {
    async fn take(store: &'a dyn Store, id: &'a str) -> Result<Self, Error> {
        let lease = store.acquire(id).await?;
        Ok(Self { store, id, lease })
    }

    async fn load(&self) -> Result<Journal, Error> {
        Journal::load(self.id, self.store.read(self.id, 0).await?)
    }

    /// Stores what has been added to a journal that was loaded from here.
    async fn append(&self, journal: &Journal) -> Result<(), Error> {
        let added = journal.records().skip(journal.stored);
        let lines = added.map(Record::to_line).collect::<Result<_, _>>()?;
        self.write(journal.stored, lines, journal).await
    }

    async fn write(
        &self,
        position: usize,
        lines: Vec<String>,
        whole: &Journal,
    ) -> Result<(), Error> {
        if !lines.is_empty() {
            let label = Label::of(&whole.facts);
            self.lease
                .append_labelled(position as u64, lines, &label)
                .await?;
        }
        self.lease.sync().await
    }

    fn is_taken(&self) -> Error {
        Error::setup(format!("another conversation is stored as {:?}", self.id))
    }
}
