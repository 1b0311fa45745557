//! Where conversations are kept.

use std::sync::Arc;

use async_trait::async_trait;

use crate::error::Error;

/// Keeps conversations, each as a list of records under an id.
///
/// A record is one line of JSON that the store need not understand. An id is any text from users
/// of 1 to 80 bytes; a store may take longer ones. Check an implementation with
/// [`testing::check_store`](crate::testing::check_store).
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

    /// Removes a conversation, if there is one. Fails with [`Busy`](crate::ErrorKind::Busy) while
    /// it is leased.
    async fn delete(&self, id: &str) -> Result<(), Error>;
}

/// The sole right to append to one conversation of a [`Store`].
#[async_trait]
pub trait Lease: Send + Sync {
    /// Adds records, only if the lease still holds and there are exactly `position` records so far.
    ///
    /// On success they must outlive this process. On failure any first part of them may be there.
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error>;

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
}
