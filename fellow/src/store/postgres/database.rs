//! Runs statements, and runs them again while the database is away.

use std::{io, sync::Arc, time::Duration};

use sqlx::{
    Connection, Executor, FromRow, PgConnection, PgPool, Postgres, SqlStr, pool::PoolConnection,
    postgres::PgRow,
};

use super::{
    connect::Hosts,
    statement::{Protocol, Statement},
};
use crate::error::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Database {
    pool: PgPool,
    protocol: Protocol,
    timeout: Duration,
    /// Where the pool can connect to, unless it is the host program's own.
    hosts: Option<Arc<Hosts>>,
}

impl Database {
    pub(super) fn new(pool: PgPool, protocol: Protocol, timeout: Duration) -> Self {
        Self {
            pool,
            protocol,
            timeout,
            hosts: None,
        }
    }

    pub(super) fn among(mut self, hosts: Hosts) -> Self {
        self.hosts = Some(Arc::new(hosts));
        self
    }

    /// The same database, with a timeout of at most `limit`.
    pub(super) fn within(&self, limit: Duration) -> Self {
        Self {
            timeout: self.timeout.min(limit),
            ..self.clone()
        }
    }

    /// The rows of a statement. It must be safe to repeat, since it may have been committed by an
    /// attempt whose answer was lost. `statement` is called once for each attempt that is sent.
    pub(super) async fn fetch<'a, Row: for<'r> FromRow<'r, PgRow>>(
        &self,
        action: &str,
        mut statement: impl FnMut() -> Statement<'a> + Send,
    ) -> Result<Vec<Row>, Error> {
        let mut last_failure = None;
        let attempts = async {
            let mut pause = FIRST_PAUSE;
            loop {
                match self.attempt(&mut statement).await {
                    Err(error) if is_passing(&error) => {
                        tracing::debug!(action, %error, "retrying in PostgreSQL");
                        last_failure = Some(error);
                        self.fail_over();
                    }
                    done => return done,
                }
                tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        };
        match tokio::time::timeout(self.timeout, attempts).await {
            Ok(rows) => rows
                .and_then(|rows| rows.iter().map(Row::from_row).collect())
                .map_err(|error| failure(action, error)),
            Err(elapsed) => {
                self.fail_over();
                let cause = last_failure.unwrap_or_else(|| io::Error::from(elapsed).into());
                let action = format!("{action} within {:?}", self.timeout);
                Err(failure(&action, cause))
            }
        }
    }

    fn fail_over(&self) {
        if let Some(hosts) = &self.hosts {
            hosts.fail_over(&self.pool);
        }
    }

    async fn attempt<'a>(
        &self,
        statement: &mut (impl FnMut() -> Statement<'a> + Send),
    ) -> Result<Vec<PgRow>, sqlx::Error> {
        let connection = self
            .pool
            .acquire()
            .await
            .map_err(|error| match &self.hosts {
                Some(hosts) => hosts.cause(error),
                None => error,
            })?;
        let mut used = InUse {
            connection,
            is_sound: false,
        };
        let rows = statement().run(&mut used.connection, self.protocol).await?;
        used.is_sound = true;
        Ok(rows)
    }
}

/// A connection that was made with `statement-cache-capacity=0` keeps no prepared statement.
pub(super) async fn protocol_of(connection: &mut PgConnection) -> Result<Protocol, sqlx::Error> {
    connection.prepare(SqlStr::from_static("SELECT 1")).await?;
    if connection.cached_statements_size() == 0 {
        Ok(Protocol::Simple)
    } else {
        Ok(Protocol::Prepared)
    }
}

/// Closes a connection whose statement failed or was given up on. Left to itself the pool would
/// wait for that answer, and a server that has gone silent would keep the slot for ever.
struct InUse {
    connection: PoolConnection<Postgres>,
    is_sound: bool,
}

impl Drop for InUse {
    fn drop(&mut self) {
        if !self.is_sound {
            self.connection.close_on_drop();
        }
    }
}

/// Whether another attempt may succeed. The codes are those of PostgreSQL's appendix A.
fn is_passing(error: &sqlx::Error) -> bool {
    match error {
        // A certificate that is refused comes as invalid data.
        sqlx::Error::Io(error) => error.kind() != io::ErrorKind::InvalidData,
        sqlx::Error::PoolTimedOut => true,
        sqlx::Error::Database(error) => error.code().is_some_and(|code| match &*code {
            // A server that a failover has made a standby.
            "25006" => true,
            // Too many connections; a lock that was not had in time.
            "53300" | "55P03" => true,
            // The database was dropped.
            "57P04" => false,
            // A broken connection; a conflict between transactions; a shutdown or a cancellation.
            code => matches!(code.get(..2), Some("08" | "40" | "57")),
        }),
        _ => false,
    }
}

/// The code from PostgreSQL's appendix A, if the server gave one.
pub(super) fn code_of(error: &sqlx::Error) -> Option<String> {
    Some(error.as_database_error()?.code()?.into_owned())
}

pub(super) fn failure(action: &str, error: sqlx::Error) -> Error {
    let mut message = format!("PostgreSQL: cannot {action}: {error}");
    // A prepared statement is there twice, or not at all.
    if matches!(code_of(&error).as_deref(), Some("42P05" | "26000")) {
        message +=
            " (behind a pooler such as PgBouncer, add `statement-cache-capacity=0` to the URL)";
    }
    Error::new(ErrorKind::Store, message)
        .with_retryable(is_passing(&error))
        .with_source(error)
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, sqlx::Error>>,
) -> Result<T, sqlx::Error> {
    let done = tokio::time::timeout(limit, work).await;
    done.unwrap_or_else(|elapsed| Err(sqlx::Error::Io(elapsed.into())))
}
