//! Sets up a store.

use std::{sync::Arc, time::Duration};

use sqlx::postgres::PgPoolOptions;

use super::{connect::Hosts, driver::Postgres, schema, store::PostgresStore};
use crate::{
    error::Error,
    store::sql::{Database, Settings, SqlStore},
};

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
    settings: Settings,
    max_connections: u32,
}

impl PostgresStoreBuilder {
    /// How long a lease lasts unless it is renewed: 100 ms to 24 hours, and 30 s by default.
    ///
    /// A dead process's conversations are busy for up to this long. A run outlasts any pause, of
    /// its process or of the database, that is well under two thirds of it.
    pub fn lease_time(mut self, lease_time: Duration) -> Self {
        self.settings.lease_time = lease_time;
        self
    }

    /// How long one read or write may take, with all its retries. The default is 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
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
    ///
    /// | In the URL | Effect |
    /// | --- | --- |
    /// | `sslmode=verify-full` | Requires TLS, and checks the certificate and the host's name against the system's authorities. The default, `prefer`, does neither. |
    /// | `sslmode=verify-full&sslrootcert=ca.pem` | The same, but only the authorities in that file are trusted. |
    /// | `sslmode=verify-ca&sslrootcert=ca.pem` | Checks the certificate against that file, whatever host it names. So does `require` when there is such a file. |
    /// | `channel_binding=require` | Acts as `verify-full`. The driver cannot bind a channel, and this too rules out anyone in between. Neon's URLs have it. |
    /// | `sslcert=me.pem&sslkey=me.key` | Shows the server a client certificate. |
    /// | `postgres://app:secret@/app?host=/cloudsql/p:r:i` | Connects through the Unix socket in that folder. |
    /// | `postgres://db1,db2/app` | Uses the first host that takes writes, and looks for another when it fails. |
    /// | `options[search_path]=agents` | Keeps the tables in that schema, which must exist. |
    /// | `connect_timeout=10` | Gives up on a host after that many seconds, when `connect` tries it. |
    /// | `statement-cache-capacity=0` | Uses no prepared statements, for PgBouncer in transaction mode. |
    ///
    /// Variables such as `PGSSLMODE`, the file `~/.pgpass` and the certificates in `~/.postgresql`
    /// give the defaults. `keepalives` and its kin are accepted and not needed, since the store
    /// gives up on a silent connection by its own [`timeout`](Self::timeout).
    ///
    /// Fellow's TLS reads no certificate in the old form X.509 v1, and takes a host's name only
    /// from `subjectAltName`. The error then says what to do.
    ///
    /// The driver, sqlx, always trusts the system's authorities. To trust one file alone, Fellow
    /// does the TLS itself, and sqlx reaches it through a port on loopback that serves only this
    /// store.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<PostgresStore, Error> {
        let driver = self.driver(url.as_ref()).await?;
        self.open(driver).await
    }

    /// Connects to tables that it neither migrates nor labels. Only those of the present version can
    /// be listed, but any has its journals.
    #[cfg(feature = "cli")]
    pub(crate) async fn connect_for_reading(
        self,
        url: &str,
        will_list: bool,
    ) -> Result<PostgresStore, Error> {
        let database = Database::new(self.driver(url).await?, self.settings.timeout);
        schema::check_for_reading(&database, will_list).await?;
        let mut inner = SqlStore::new(database, self.settings.lease_time);
        inner.fills_in_labels = false;
        Ok(PostgresStore { inner })
    }

    async fn driver(&self, url: &str) -> Result<Postgres, Error> {
        self.check()?;
        let hosts = Hosts::parse(url, self.settings.timeout)?;
        let (options, protocol) = hosts.find().await?;
        let pool = PgPoolOptions::new()
            .max_connections(self.max_connections)
            .acquire_timeout(POOL_WAIT)
            .idle_timeout(MAX_IDLE)
            // A dead connection costs a retry, which is cheaper than a round trip for every use.
            .test_before_acquire(false)
            .connect_lazy_with(options);
        let hosts = Some(Arc::new(hosts));
        Ok(Postgres {
            pool,
            protocol,
            hosts,
        })
    }

    /// Like [`connect`](Self::connect), but through the host's own pool, which connects as sqlx
    /// does.
    #[cfg(feature = "sqlx-0_9")]
    pub async fn connect_with_pool(self, pool: sqlx::PgPool) -> Result<PostgresStore, Error> {
        use super::{
            driver::{failure, within},
            protocol::Protocol,
        };
        self.check()?;
        let probe = async { Protocol::of(&mut *pool.acquire().await?).await };
        let protocol = within(self.settings.timeout, probe).await;
        let protocol = protocol.map_err(|error| failure("connect through the pool", error))?;
        self.open(Postgres {
            pool,
            protocol,
            hosts: None,
        })
        .await
    }

    async fn open(self, driver: Postgres) -> Result<PostgresStore, Error> {
        let database = Database::new(driver, self.settings.timeout);
        schema::migrate(&database).await?;
        Ok(PostgresStore {
            inner: SqlStore::new(database, self.settings.lease_time),
        })
    }

    fn check(&self) -> Result<(), Error> {
        self.settings.check()?;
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
            settings: Settings::default(),
            max_connections: 10,
        }
    }
}
