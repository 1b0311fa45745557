//! Runs statements, and runs them again while the database is away.

use std::{io, time::Duration};

use sqlx::{
    FromRow, PgPool, Postgres,
    pool::PoolConnection,
    postgres::{PgArguments, PgRow},
    query::QueryAs,
};

use crate::error::{Error, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(super) type Query<'q, Row> = QueryAs<'q, Postgres, Row, PgArguments>;

pub(super) trait FromPgRow: for<'r> FromRow<'r, PgRow> + Send + Unpin {}

impl<Row: for<'r> FromRow<'r, PgRow> + Send + Unpin> FromPgRow for Row {}

#[derive(Clone)]
pub(super) struct Database {
    pool: PgPool,
    timeout: Duration,
}

impl Database {
    pub(super) fn new(pool: PgPool, timeout: Duration) -> Self {
        Self { pool, timeout }
    }

    /// The same database, with a timeout of at most `limit`.
    pub(super) fn within(&self, limit: Duration) -> Self {
        Self::new(self.pool.clone(), self.timeout.min(limit))
    }

    /// The rows of a statement. It must be safe to repeat, since it may have been committed by an
    /// attempt whose answer was lost. `query` is called once for each attempt that is sent.
    pub(super) async fn fetch<'q, Row: FromPgRow>(
        &self,
        action: &str,
        mut query: impl FnMut() -> Query<'q, Row> + Send,
    ) -> Result<Vec<Row>, Error> {
        let mut last_failure = None;
        let attempts = async {
            let mut pause = FIRST_PAUSE;
            loop {
                match self.attempt(&mut query).await {
                    Err(error) if is_passing(&error) => {
                        tracing::debug!(action, %error, "retrying in PostgreSQL");
                        last_failure = Some(error);
                    }
                    done => return done,
                }
                tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        };
        match tokio::time::timeout(self.timeout, attempts).await {
            Ok(done) => done.map_err(|error| failure(action, error)),
            Err(elapsed) => {
                let cause = last_failure.unwrap_or_else(|| io::Error::from(elapsed).into());
                Err(failure(
                    &format!("{action} within {:?}", self.timeout),
                    cause,
                ))
            }
        }
    }

    async fn attempt<'q, Row: FromPgRow>(
        &self,
        query: &mut (impl FnMut() -> Query<'q, Row> + Send),
    ) -> Result<Vec<Row>, sqlx::Error> {
        let mut used = InUse {
            connection: self.pool.acquire().await?,
            is_sound: false,
        };
        let rows = query().fetch_all(&mut *used.connection).await?;
        used.is_sound = true;
        Ok(rows)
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

pub(super) fn failure(action: &str, error: sqlx::Error) -> Error {
    Error::new(
        ErrorKind::Store,
        format!("PostgreSQL: cannot {action}: {error}"),
    )
    .with_retryable(is_passing(&error))
    .with_source(error)
}
