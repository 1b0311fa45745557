//! Where the conversations are kept.

use std::sync::Arc;

use anyhow::{Context, Result};
use fellow::{PostgresStore, SqliteStore, Store};
use sqlx::{ConnectOptions, Connection, Executor, PgConnection, sqlite::SqliteConnectOptions};

/// The store, with its default settings, at a URL of PostgreSQL's or in a file of SQLite's.
pub async fn connect(place: &str) -> Result<Arc<dyn Store>> {
    if place.starts_with("postgres") {
        return Ok(Arc::new(PostgresStore::connect(place).await?));
    }
    Ok(Arc::new(SqliteStore::open(place).await?))
}

/// Copies the rows of the conversations 0 to 999 to those from 1,000 to 99,999. Through the store, that
/// would take 300,000 commits.
pub async fn multiply(place: &str) -> Result<()> {
    if place.starts_with("postgres") {
        let mut connection = PgConnection::connect(place).await?;
        connection
            .execute(include_str!("multiply_postgres.sql"))
            .await?;
    } else {
        let mut connection = SqliteConnectOptions::new()
            .filename(place)
            .connect()
            .await?;
        connection
            .execute(include_str!("multiply_sqlite.sql"))
            .await?;
        connection.close().await?;
    }
    Ok(())
}

/// Empty schemas on the server, for Fellow and for dbos.
pub struct Schema {
    pub server: String,
    pub url: String,
    connection: PgConnection,
}

const REMOVE: &str = "DROP SCHEMA IF EXISTS fellow_bench, fellow_bench_dbos CASCADE";

impl Schema {
    pub async fn create() -> Result<Self> {
        let server = std::env::var("DATABASE_URL").context("DATABASE_URL is not set")?;
        let mut connection = PgConnection::connect(&server).await?;
        connection.execute(REMOVE).await?;
        connection.execute("CREATE SCHEMA fellow_bench").await?;
        let separator = if server.contains('?') { '&' } else { '?' };
        Ok(Self {
            url: format!("{server}{separator}options[search_path]=fellow_bench"),
            server,
            connection,
        })
    }

    /// The server's count of transactions that wrote.
    pub async fn commits(&mut self) -> Result<f64> {
        let count = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::float8";
        let query = sqlx::query_scalar(count);
        Ok(query.fetch_one(&mut self.connection).await?)
    }

    pub async fn remove(mut self) -> Result<()> {
        self.connection.execute(REMOVE).await?;
        Ok(())
    }
}
