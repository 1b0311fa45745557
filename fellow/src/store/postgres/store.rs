//! The store itself.

use std::fmt;

use super::driver::Postgres;
use crate::store::sql::{SqlStore, implement_store};

/// Keeps conversations in PostgreSQL, so that any replica of a service can pick up any of them.
///
/// A run holds a lease, which is renewed in the background and takes no connection. When its
/// process dies or stalls, the lease expires by the database's clock and another run can take over.
/// From then on the first can write nothing, and so starts no call with side effects.
///
/// Clones share one pool of connections. All their watchers share one statement every 50 ms, and all
/// their runs another, which looks at the inboxes.
///
/// ```no_run
/// use fellow::{Agent, Conversation, Error, PostgresStore};
///
/// # async fn serve(agent: Agent) -> Result<(), Error> {
/// let store = PostgresStore::connect("postgres://app:secret@localhost/app").await?;
/// let chat = Conversation::open(store.clone(), "ticket-42").await?;
/// agent.run("Where is my order?").conversation(&chat).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore {
    pub(super) inner: SqlStore<Postgres>,
}

implement_store!(PostgresStore);

// The pool is left out, since it knows the password.
impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore")
            .field("lease_time", &self.inner.lease_time)
            .finish_non_exhaustive()
    }
}
