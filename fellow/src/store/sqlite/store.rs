//! The store itself.

use std::{fmt, path::Path, sync::Arc};

use super::{builder::SqliteStoreBuilder, driver::Sqlite};
use crate::{
    error::Error,
    store::sql::{SqlStore, implement_store},
};

/// Keeps many conversations in one SQLite file, which the processes of one machine can share.
///
/// Every write is on the disk when it returns. A run holds a lease, which is renewed in the
/// background. When its process dies or stalls, the lease expires and another run can take over.
/// From then on the first can write nothing, and so starts no call with side effects.
///
/// Clones share their connections. The file must be on a local disk.
///
/// ```
/// use fellow::{Conversation, SqliteStore, Store};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("agents.db");
/// let store = SqliteStore::open(path).await?;
/// Conversation::open(store.clone(), "ada").await?.push("Hello.").await?;
/// assert_eq!(store.list().await?, ["ada"]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    pub(super) inner: SqlStore<Sqlite>,
    pub(super) path: Arc<Path>,
}

impl SqliteStore {
    /// Opens the database in this file, and creates the file, its folder and the store's tables if
    /// they are missing.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open(path).await
    }

    /// Starts a store with other settings than the defaults.
    pub fn builder() -> SqliteStoreBuilder {
        SqliteStoreBuilder::new()
    }
}

implement_store!(SqliteStore);

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore")
            .field("path", &self.path)
            .field("lease_time", &self.inner.lease_time)
            .finish()
    }
}
