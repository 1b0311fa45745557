//! Creates and migrates the tables.

use super::database::Database;
use crate::error::{Error, ErrorKind};

const VERSION: i32 = 1;

pub(super) async fn migrate(database: &Database) -> Result<(), Error> {
    // Tables that are up to date are only read, so the role then needs no right to create any.
    let mut found = version(database).await?;
    if found < VERSION {
        let query = || sqlx::query_as::<_, ()>(include_str!("migrate.sql"));
        database
            .fetch("create or migrate Fellow's tables", query)
            .await?;
        found = version(database).await?;
    }
    if found == VERSION {
        return Ok(());
    }
    let message = format!(
        "the tables in PostgreSQL have version {found}, and this Fellow reads version {VERSION}; \
         a newer Fellow is needed"
    );
    Err(Error::new(ErrorKind::Unreadable, message))
}

/// 0 if there are no tables yet.
async fn version(database: &Database) -> Result<i32, Error> {
    const ACTION: &str = "read the version of Fellow's tables";
    const EXISTS: &str = "SELECT to_regclass('fellow_migrations') IS NOT NULL";
    const NEWEST: &str = "SELECT version FROM fellow_migrations ORDER BY version DESC LIMIT 1";
    if let [(false,)] = database.fetch(ACTION, || sqlx::query_as(EXISTS)).await?[..] {
        return Ok(0);
    }
    let rows: Vec<(i32,)> = database.fetch(ACTION, || sqlx::query_as(NEWEST)).await?;
    Ok(rows.first().map_or(0, |&(version,)| version))
}
