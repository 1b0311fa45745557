//! The store itself.

use std::{fmt, time::Duration};

use async_trait::async_trait;

use super::{
    database::Database,
    find::find,
    lease::{PostgresLease, busy},
    poller::PostgresPoller,
    records::{self, stored_id},
    statement::Statement,
};
use crate::{
    error::{Error, ErrorKind},
    store::{
        ConversationPage, ConversationQuery, Lease, Store,
        watchers::{Watch, Watchers},
    },
};

const LIST: &str = "SELECT id FROM fellow_conversations WHERE length > 0 ORDER BY id";

const DELETE: &str = "
    WITH found AS (
        SELECT key, coalesce(expires_at > clock_timestamp(), false) AS leased
        FROM fellow_conversations WHERE id = $1 FOR UPDATE
    ), deleted AS (
        DELETE FROM fellow_conversations WHERE key = (SELECT key FROM found WHERE NOT leased)
    )
    SELECT leased FROM found";

/// Keeps conversations in PostgreSQL, so that any replica of a service can pick up any of them.
///
/// A run holds a lease, which is renewed in the background and takes no connection. When its
/// process dies or stalls, the lease expires by the database's clock and another run can take over.
/// From then on the first can write nothing, and so starts no call with side effects.
///
/// Clones share one pool of connections. All their watchers share one statement every 50 ms.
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
    database: Database,
    lease_time: Duration,
    watchers: Watchers,
}

impl PostgresStore {
    pub(super) fn new(database: Database, lease_time: Duration) -> Self {
        Self {
            database,
            lease_time,
            watchers: Watchers::default(),
        }
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        records::read(&self.database, id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        let acquiring =
            PostgresLease::acquire(self.database.clone(), id.to_owned(), self.lease_time);
        // In a task of its own, a lease that is granted after its caller has gone is still dropped,
        // and so released.
        let lease = tokio::spawn(acquiring).await.map_err(|error| {
            Error::new(ErrorKind::Store, "acquiring a lease was cut short").with_source(error)
        })?;
        Ok(Box::new(lease?))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        let statement = || Statement::new(LIST);
        let rows: Vec<(Vec<u8>,)> = self
            .database
            .fetch("list the conversations", statement)
            .await?;
        let ids = rows.into_iter().map(|(id,)| String::from_utf8(id));
        Ok(ids.flatten().collect())
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        let stored_id = stored_id(id)?;
        let statement = || Statement::new(DELETE).bind(stored_id);
        match self
            .database
            .fetch("delete a conversation", statement)
            .await?[..]
        {
            [(true,)] => Err(busy(id)),
            _ => Ok(()),
        }
    }

    async fn find(&self, query: &ConversationQuery) -> Result<ConversationPage, Error> {
        find(&self.database, query).await
    }

    async fn read_when_changed(
        &self,
        id: &str,
        from: u64,
        known: u64,
    ) -> Result<Vec<String>, Error> {
        stored_id(id)?;
        let id = id.to_owned();
        let poller = || PostgresPoller(self.database.clone());
        self.watchers.wait(Watch { id, from, known }, poller).await
    }
}

// The pool is left out, since it knows the password.
impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore")
            .field("lease_time", &self.lease_time)
            .finish_non_exhaustive()
    }
}
