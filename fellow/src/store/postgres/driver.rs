//! Reaches PostgreSQL, and tells its errors apart.

use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use sqlx::{PgPool, postgres::PgRow};

use super::{connect::Hosts, dialect::POSTGRES, protocol::Protocol};
use crate::{
    error::{Error, ErrorKind},
    store::sql::{Access, Dialect, Driver, InUse, Statement},
};

#[derive(Clone)]
pub(super) struct Postgres {
    pub(super) pool: PgPool,
    pub(super) protocol: Protocol,
    /// Where the pool can connect to, unless it is the host program's own.
    pub(super) hosts: Option<Arc<Hosts>>,
}

#[async_trait]
impl Driver for Postgres {
    const DIALECT: Dialect = POSTGRES;
    const FIRST_PAUSE: Duration = Duration::from_millis(10);
    const LONGEST_PAUSE: Duration = Duration::from_millis(250);

    type Row = PgRow;

    async fn attempt<'a>(
        &self,
        _: Access,
        statement: &mut (dyn FnMut() -> Statement<'a> + Send),
    ) -> sqlx::Result<Vec<PgRow>> {
        let connection = self.pool.acquire().await;
        let mut used = InUse::new(connection.map_err(|error| match &self.hosts {
            Some(hosts) => hosts.cause(error),
            None => error,
        })?);
        let rows = self.protocol.run(statement(), &mut used.connection).await?;
        used.is_sound = true;
        Ok(rows)
    }

    fn is_passing(error: &sqlx::Error) -> bool {
        is_passing(error)
    }

    fn failure(action: &str, error: sqlx::Error) -> Error {
        failure(action, error)
    }

    fn fail_over(&self) {
        if let Some(hosts) = &self.hosts {
            hosts.fail_over(&self.pool);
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
