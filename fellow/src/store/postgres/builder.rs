//! Sets up a store.

use std::time::Duration;

use sqlx::postgres::PgPoolOptions;

use super::{connect::Hosts, database::Database, schema, store::PostgresStore};
use crate::error::Error;

const MIN_LEASE_TIME: Duration = Duration::from_millis(100);
const MAX_LEASE_TIME: Duration = Duration::from_secs(24 * 60 * 60);

/// The pool backs off by up to a fifth of this while the server is down, so it is short, and the
/// store asks again.
const POOL_WAIT: Duration = Duration::from_secs(5);

/// Gateways drop connections that are idle for a few minutes, and tell neither end.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// Sets up a [`PostgresStore`].
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn connect(url: &str) -> Result<(), fellow::Error> {
/// let builder = fellow::PostgresStore::builder().lease_time(Duration::from_secs(10));
/// let store = builder.max_connections(20).connect(url).await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until it connects"]
pub struct PostgresStoreBuilder {
    lease_time: Duration,
    timeout: Duration,
    max_connections: u32,
}

impl PostgresStoreBuilder {
    /// How long a lease lasts unless it is renewed: 100 ms to 24 hours, and 30 s by default.
    ///
    /// A dead process's conversations are busy for up to this long. A run outlasts any pause, of
    /// its process or of the database, that is well under two thirds of it.
    pub fn lease_time(self, lease_time: Duration) -> Self {
        Self { lease_time, ..self }
    }

    /// How long one read or write may take, with all its retries. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The size of the pool that [`connect`](Self::connect) makes. The default is 10.
    pub fn max_connections(self, max_connections: u32) -> Self {
        Self {
            max_connections,
            ..self
        }
    }

    /// Connects to a `postgres://` URL, and creates or migrates the store's tables.
    ///
    /// It takes what psql takes, so also `host=localhost dbname=app`, and several hosts.
    /// An option in the URL that cannot be honoured is a [`Setup`](crate::ErrorKind::Setup) error.
    /// It does not wait for a server that is down: that error is [retryable](Error::is_retryable).
    pub async fn connect(self, url: impl AsRef<str>) -> Result<PostgresStore, Error> {
        self.check()?;
        let hosts = Hosts::parse(url.as_ref(), self.timeout)?;
        let (options, protocol) = hosts.find().await?;
        let pool = PgPoolOptions::new()
            .max_connections(self.max_connections)
            .acquire_timeout(POOL_WAIT)
            .idle_timeout(MAX_IDLE)
            // A dead connection costs a retry, which is cheaper than a round trip for every use.
            .test_before_acquire(false)
            .connect_lazy_with(options);
        let database = Database::new(pool, protocol, self.timeout);
        self.open(database.among(hosts)).await
    }

    /// Like [`connect`](Self::connect), but through the host's own pool.
    #[cfg(feature = "sqlx-0_9")]
    pub async fn connect_with_pool(self, pool: sqlx::PgPool) -> Result<PostgresStore, Error> {
        use super::database::{failure, protocol_of, within};
        self.check()?;
        let probe = async { protocol_of(&mut *pool.acquire().await?).await };
        let protocol = within(self.timeout, probe).await;
        let protocol = protocol.map_err(|error| failure("connect through the pool", error))?;
        let database = Database::new(pool, protocol, self.timeout);
        self.open(database).await
    }

    async fn open(self, database: Database) -> Result<PostgresStore, Error> {
        schema::migrate(&database).await?;
        Ok(PostgresStore::new(database, self.lease_time))
    }

    fn check(&self) -> Result<(), Error> {
        if !(MIN_LEASE_TIME..=MAX_LEASE_TIME).contains(&self.lease_time) {
            return Err(Error::setup("`lease_time` must be from 100 ms to 24 hours"));
        }
        if self.timeout.is_zero() {
            return Err(Error::setup("`timeout` must be more than zero"));
        }
        if self.max_connections == 0 {
            return Err(Error::setup("`max_connections` must be at least 1"));
        }
        Ok(())
    }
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
        PostgresStoreBuilder {
            lease_time: Duration::from_secs(30),
            timeout: Duration::from_secs(30),
            max_connections: 10,
        }
    }
}
