//! Reaches SQLite, and tells its errors apart.

use std::{path::Path, time::Duration};

use async_trait::async_trait;
use serde::Serialize;
use sqlx::{
    AssertSqlSafe, SqlitePool,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteRow, SqliteSynchronous},
};

use super::dialect::SQLITE;
use crate::{
    error::{Error, ErrorKind},
    store::sql::{Access, Dialect, Driver, InUse, Statement, Value},
};

const READERS: u32 = 4;

/// SQLite's own pauses grow to 100 ms, in which a busy process would take every turn. So it waits only
/// this long, and the store tries again.
const BUSY_TIMEOUT: Duration = Duration::from_millis(3);

/// The size in bytes to which the write-ahead log shrinks again after a large write.
const LOG_SIZE: &str = "16777216";

// The primary result codes of SQLite's C interface.
const BUSY: i32 = 5;
const CORRUPT: i32 = 11;
const LOST_LOCKING_RACE: i32 = 15;
const NOT_A_DATABASE: i32 = 26;

#[derive(Clone)]
pub(super) struct Sqlite {
    /// SQLite takes one write at a time. With one connection, those of this process queue in order.
    writer: SqlitePool,
    readers: SqlitePool,
}

impl Sqlite {
    pub(super) fn new(path: &Path, is_read_only: bool) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .read_only(is_read_only)
            .busy_timeout(BUSY_TIMEOUT)
            .synchronous(SqliteSynchronous::Full)
            // On macOS only this kind of sync reaches the disk.
            .pragma("fullfsync", "ON")
            .pragma("journal_size_limit", LOG_SIZE);
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .idle_timeout(None)
                .max_lifetime(None)
                .test_before_acquire(false)
                .connect_lazy_with(options.clone())
        };
        Self {
            writer: pool(1),
            readers: pool(READERS),
        }
    }
}

#[async_trait]
impl Driver for Sqlite {
    const DIALECT: Dialect = SQLITE;
    const FIRST_PAUSE: Duration = Duration::from_millis(1);
    const LONGEST_PAUSE: Duration = Duration::from_millis(4);

    type Row = SqliteRow;

    async fn attempt<'a>(
        &self,
        access: Access,
        statement: &mut (dyn FnMut() -> Statement<'a> + Send),
    ) -> sqlx::Result<Vec<SqliteRow>> {
        let pool = match access {
            Access::Read => &self.readers,
            Access::Write => &self.writer,
        };
        let mut used = InUse::new(pool.acquire().await?);
        let statement = statement();
        let mut query = sqlx::query(AssertSqlSafe(statement.sql)).persistent(statement.keeps_plan);
        for value in statement.values {
            query = match value {
                Value::Flag(flag) => query.bind(flag),
                Value::Integer(integer) => query.bind(integer),
                Value::Integers(integers) => query.bind(json(&integers)?),
                Value::Text(text) => query.bind(text),
                Value::Texts(texts) => query.bind(json(&texts)?),
            };
        }
        let rows = query.fetch_all(&mut *used.connection).await;
        // With a write-ahead log, a transaction is busy only before it has begun.
        used.is_sound = rows
            .as_ref()
            .err()
            .is_none_or(|error| code_of(error) == Some(BUSY));
        rows
    }

    fn is_passing(error: &sqlx::Error) -> bool {
        match error {
            sqlx::Error::Io(error) => error.kind() == std::io::ErrorKind::TimedOut,
            sqlx::Error::PoolTimedOut => true,
            error => matches!(code_of(error), Some(BUSY | LOST_LOCKING_RACE)),
        }
    }

    fn failure(action: &str, error: sqlx::Error) -> Error {
        let kind = match code_of(&error) {
            Some(CORRUPT | NOT_A_DATABASE) => ErrorKind::Unreadable,
            _ => ErrorKind::Store,
        };
        Error::new(kind, format!("SQLite: cannot {action}: {error}"))
            .with_retryable(Self::is_passing(&error))
            .with_source(error)
    }
}

fn json(list: &impl Serialize) -> sqlx::Result<String> {
    serde_json::to_string(list).map_err(|error| sqlx::Error::Encode(error.into()))
}

/// The primary result code, which is the lowest byte of the extended one.
fn code_of(error: &sqlx::Error) -> Option<i32> {
    let extended: i32 = error.as_database_error()?.code()?.parse().ok()?;
    Some(extended & 0xff)
}
