//! A store in PostgreSQL. Its tables are described in `docs/postgres.md`.
//!
//! Every write is one statement that commits by itself. So no transaction waits for a process, and
//! one that is frozen or cut off holds no lock.

mod builder;
mod database;
mod lease;
mod schema;

use std::{fmt, time::Duration};

use async_trait::async_trait;

use crate::{
    conversation::{Lease, Store},
    error::{Error, ErrorKind},
};
pub use builder::PostgresStoreBuilder;
use database::Database;
use lease::PostgresLease;

const MAX_ID_BYTES: usize = 1000;

/// Keeps conversations in PostgreSQL, so that any replica of a service can pick up any of them.
///
/// A run holds a lease, which is renewed in the background and takes no connection. When its
/// process dies or stalls, the lease expires by the database's clock and another run can take over.
/// From then on the first can write nothing, and so starts no call with side effects.
///
/// Clones share one pool of connections.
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
}

impl PostgresStore {
    /// Connects to a `postgres://` URL, and creates or migrates the store's tables.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        Self::builder().connect(url).await
    }

    /// Like [`connect`](Self::connect), but through the host's own pool.
    #[cfg(feature = "sqlx-0_9")]
    pub async fn from_pool(pool: sqlx::PgPool) -> Result<Self, Error> {
        Self::builder().connect_with_pool(pool).await
    }

    /// Starts a store with other settings than the defaults.
    pub fn builder() -> PostgresStoreBuilder {
        PostgresStoreBuilder::new()
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        const READ: &str = "
            SELECT position, record FROM fellow_records
            WHERE conversation = (SELECT key FROM fellow_conversations WHERE id = $1)
                AND position >= $2
            ORDER BY position";
        let (stored_id, from) = (stored_id(id)?, stored_position(from));
        let query = || sqlx::query_as(READ).bind(stored_id).bind(from);
        let rows: Vec<(i64, Vec<u8>)> = self.database.fetch("read a conversation", query).await?;

        let decode = |((position, record), expected): ((i64, Vec<u8>), i64)| {
            let damaged = |problem| {
                let message = format!("record {expected} of conversation {id:?} is {problem}");
                Error::new(ErrorKind::Unreadable, message)
            };
            match position == expected {
                true => String::from_utf8(record).map_err(|_| damaged("not UTF-8")),
                false => Err(damaged("missing")),
            }
        };
        rows.into_iter().zip(from..=i64::MAX).map(decode).collect()
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        // In a task of its own, a lease that is granted after its caller has gone is still dropped,
        // and so released.
        let acquiring = tokio::spawn(PostgresLease::acquire(self.clone(), id.to_owned()));
        let lease = acquiring.await.map_err(|error| {
            Error::new(ErrorKind::Store, "acquiring a lease was cut short").with_source(error)
        })?;
        Ok(Box::new(lease?))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        const LIST: &str = "SELECT id FROM fellow_conversations WHERE length > 0 ORDER BY id";
        let rows: Vec<(Vec<u8>,)> = self
            .database
            .fetch("list the conversations", || sqlx::query_as(LIST))
            .await?;
        Ok(rows
            .into_iter()
            .filter_map(|(id,)| String::from_utf8(id).ok())
            .collect())
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        const DELETE: &str = "
            WITH found AS (
                SELECT key, coalesce(expires_at > clock_timestamp(), false) AS leased
                FROM fellow_conversations WHERE id = $1 FOR UPDATE
            ), deleted AS (
                DELETE FROM fellow_conversations WHERE key = (SELECT key FROM found WHERE NOT leased)
            )
            SELECT leased FROM found";
        let stored_id = stored_id(id)?;
        let query = || sqlx::query_as(DELETE).bind(stored_id);
        match self.database.fetch("delete a conversation", query).await?[..] {
            [(true,)] => Err(busy(id)),
            _ => Ok(()),
        }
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

fn stored_id(id: &str) -> Result<&[u8], Error> {
    match id.len() {
        1..=MAX_ID_BYTES => Ok(id.as_bytes()),
        _ => Err(Error::setup(format!(
            "a conversation's id must have 1 to {MAX_ID_BYTES} bytes"
        ))),
    }
}

/// No conversation is long enough for the clamping to matter.
fn stored_position(position: u64) -> i64 {
    position.try_into().unwrap_or(i64::MAX)
}

fn busy(id: &str) -> Error {
    Error::new(
        ErrorKind::Busy,
        format!("conversation {id:?} is busy with another run"),
    )
}
