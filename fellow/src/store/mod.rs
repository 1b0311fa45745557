//! Where conversations are kept.

mod backlog;
mod cursor;
mod due;
mod file;
mod inbox;
mod info;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod wakes;
pub(crate) mod watchers;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{
    error::{Error, ErrorKind},
    journal::Label,
};
pub use cursor::PageCursor;
pub use due::DueQuery;
pub use file::FileStore;
use inbox::Fence;
pub use inbox::InboxItem;
pub use info::{ConversationInfo, ConversationStatus};
pub(crate) use info::{differ_in_more_than_time, label_from};
#[cfg(feature = "postgres")]
pub use postgres::{PostgresStore, PostgresStoreBuilder};
pub use query::{ConversationPage, ConversationQuery};
#[cfg(feature = "sqlite")]
pub use sqlite::{SqliteStore, SqliteStoreBuilder};

/// How often the default of [`Store::read_when_changed`] reads.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How often the default of [`Store::wait_for_due`] lets a worker ask.
const DUE_INTERVAL: Duration = Duration::from_secs(1);

/// Keeps conversations, each as a list of records under an id.
///
/// A record is one line of JSON that the store need not understand. A store must take any text
/// of 1 to 80 bytes as an id, and may take longer ones. Check an implementation with
/// [`testing::check_store`](crate::testing::check_store).
///
/// Code that takes any store works with files, SQLite and PostgreSQL alike:
///
/// ```
/// use fellow::{Conversation, ConversationQuery, Error, FileStore, Store};
///
/// async fn erase_user(store: &impl Store, user: &str) -> Result<(), Error> {
///     let query = ConversationQuery::new().metadata("user", user);
///     loop {
///         let page = store.find(&query).await?;
///         for found in page.conversations() {
///             store.delete(found.id()).await?;
///         }
///         if page.next().is_none() {
///             return Ok(());
///         }
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let folder = tempfile::tempdir().unwrap();
/// let store = FileStore::new(&folder);
/// Conversation::open(store.clone(), "chat-1").await?.set_metadata("user", "ada").await?;
/// erase_user(&store, "ada").await?;
/// assert!(store.list().await?.is_empty());
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The records from position `from` on, counted from 0. An unknown id has none.
    ///
    /// Reading needs no lease.
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error>;

    /// Takes the sole right to append, or fails at once with [`Busy`](crate::ErrorKind::Busy).
    ///
    /// A lease must end when it is dropped, and when its process dies.
    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error>;

    /// The ids that have records, sorted.
    async fn list(&self) -> Result<Vec<String>, Error>;

    /// Removes a conversation and its inbox, if there is one. Fails with [`Busy`](crate::ErrorKind::Busy) while
    /// it is leased.
    async fn delete(&self, id: &str) -> Result<(), Error>;

    /// One page of the conversations that match the query, newest first.
    ///
    /// The default reads every conversation. To tell `Running` from `Interrupted`, it takes the
    /// lease of each unfinished one for a moment, so a run that starts just then gets
    /// [`Busy`](crate::ErrorKind::Busy). A store avoids both by keeping the labels from
    /// [`Lease::append_labelled`].
    async fn find(&self, query: &ConversationQuery) -> Result<ConversationPage, Error> {
        let mut candidates = Vec::new();
        for id in self.list().await? {
            candidates.extend(examine(self, id, query).await?);
        }
        Ok(ConversationPage::new(query, candidates))
    }

    /// Waits while the conversation has exactly `known` records, and then gives what
    /// [`read`](Self::read) gives. `from` is at most `known`.
    ///
    /// A watcher sets `from` to its last known record, by which it notices that a conversation was
    /// deleted. The default reads every 200 ms.
    async fn read_when_changed(
        &self,
        id: &str,
        from: u64,
        known: u64,
    ) -> Result<Vec<String>, Error> {
        loop {
            let records = self.read(id, from).await?;
            if from.saturating_add(records.len() as u64) != known {
                return Ok(records);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Adds an item to the end of a conversation's inbox. It needs no lease, and the id need not have
    /// records yet. On success the item must outlive a power cut.
    ///
    /// The default is a store without inboxes, and fails with [`Busy`](crate::ErrorKind::Busy). A store
    /// that has them also implements [`inbox`](Self::inbox), [`Lease::wait_for_inbox`],
    /// [`Lease::remove_from_inbox`] and [`Lease::append_unless_cancelled`].
    async fn post(&self, id: &str, item: &InboxItem) -> Result<(), Error> {
        let _ = item;
        let message = format!("the conversation {id:?} is busy, and its store has no inbox");
        Err(Error::new(ErrorKind::Busy, message))
    }

    /// The items that have been posted and not removed, oldest first. An item that a read has given
    /// is never found behind one that the read did not give. Reading needs no lease.
    async fn inbox(&self, id: &str) -> Result<Vec<InboxItem>, Error> {
        let _ = id;
        Ok(Vec::new())
    }

    /// The conversations that a worker should take up: nobody holds their lease, and their inbox is
    /// not empty or their label's [`due_at`](Label::due_at) has come.
    ///
    /// They take turns by the query's [key](DueQuery::turn_key): first comes the one that has been due
    /// longest of each value, then the second of each, and so on. Those without the key count as one
    /// value, and one with something in its inbox counts as due longest.
    /// [`DueQuery::pick`] does all that with any list of candidates.
    ///
    /// The default pages through [`find`](Self::find). A store with many conversations uses an index.
    async fn due(&self, query: &DueQuery) -> Result<Vec<ConversationInfo>, Error> {
        due::find_due(self, query).await
    }

    /// Completes when a worker should ask for what is [`due`](Self::due) again: after a while, and at
    /// once if this process leaves a conversation due after the future was first polled. The default
    /// takes a second.
    async fn wait_for_due(&self) {
        tokio::time::sleep(DUE_INTERVAL).await;
    }
}

/// How a conversation stands, by its records and its lease, unless the query cannot find it.
async fn examine<S: Store + ?Sized>(
    store: &S,
    id: String,
    query: &ConversationQuery,
) -> Result<Option<ConversationInfo>, Error> {
    let label = label_from(&id, store.read(&id, 0).await)?;
    let has_inbox = !store.inbox(&id).await?.is_empty();
    let interrupted = ConversationInfo::new(&id, label).with_inbox(has_inbox);
    if !interrupted.is(ConversationStatus::Interrupted) {
        return Ok(Some(interrupted));
    }
    let running = interrupted.clone().with_leased(true);
    if !query.matches(&interrupted) && !query.matches(&running) {
        return Ok(None);
    }
    match store.acquire(&id).await {
        Ok(lease) => lease.release().await,
        Err(error) if error.kind() == ErrorKind::Busy => return Ok(Some(running)),
        Err(error) => return Err(error),
    }
    // Its run may have finished since the first look.
    let has_inbox = !store.inbox(&id).await?.is_empty();
    let label = label_from(&id, store.read(&id, 0).await)?;
    Ok(Some(ConversationInfo::new(id, label).with_inbox(has_inbox)))
}

/// The sole right to append to one conversation of a [`Store`].
#[async_trait]
pub trait Lease: Send + Sync {
    /// Adds records, only if the lease still holds and there are exactly `position` records so far.
    ///
    /// On success they must outlive this process. On failure any first part of them may be there.
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error>;

    /// Like [`append`](Self::append), with the label that the conversation has after these records.
    /// Fellow always appends with a label, which the default drops.
    ///
    /// A store that keeps labels for [`Store::find`] writes the label with the records, as one.
    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        let _ = label;
        self.append(position, records).await
    }

    /// Like [`append_labelled`](Self::append_labelled), unless a
    /// [cancellation](InboxItem::is_cancellation) is in the inbox. Then it adds nothing, and gives
    /// `false`. Fellow records the start of each effect through this method.
    ///
    /// The look and the append are one step: no such append lands after a cancellation's
    /// [`post`](Store::post) has returned.
    async fn append_unless_cancelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<bool, Error> {
        self.append_labelled(position, records, label).await?;
        Ok(true)
    }

    /// Completes when the conversation's [inbox](Store::inbox) is not empty, whenever it was filled:
    /// at once if this process filled it, and otherwise soon. It may be dropped at any point, and may
    /// now and then complete for nothing.
    async fn wait_for_inbox(&self) {
        std::future::pending().await
    }

    /// Removes the items with these ids from the conversation's inbox, if they are there. The journal
    /// already says that they were taken, so it does no harm if a crash brings them back.
    async fn remove_from_inbox(&self, ids: &[String]) -> Result<(), Error> {
        let _ = ids;
        Ok(())
    }

    /// Makes what was appended outlive a power cut, if `append` has not already.
    async fn sync(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Completes when the lease has been lost, which cancels the run that holds it.
    async fn lost(&self) {
        std::future::pending().await
    }

    /// Ends the lease, and completes when the next one can be had.
    async fn release(self: Box<Self>) {}
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        S::read(self, id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        S::acquire(self, id).await
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        S::list(self).await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        S::delete(self, id).await
    }

    async fn find(&self, query: &ConversationQuery) -> Result<ConversationPage, Error> {
        S::find(self, query).await
    }

    async fn read_when_changed(
        &self,
        id: &str,
        from: u64,
        known: u64,
    ) -> Result<Vec<String>, Error> {
        S::read_when_changed(self, id, from, known).await
    }

    async fn post(&self, id: &str, item: &InboxItem) -> Result<(), Error> {
        S::post(self, id, item).await
    }

    async fn inbox(&self, id: &str) -> Result<Vec<InboxItem>, Error> {
        S::inbox(self, id).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Vec<ConversationInfo>, Error> {
        S::due(self, query).await
    }

    async fn wait_for_due(&self) {
        S::wait_for_due(self).await;
    }
}
