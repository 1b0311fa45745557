//! Creates and migrates the tables.

use std::error::Error as _;

use super::{
    database::{Database, code_of},
    statement::Statement,
};
use crate::error::{Error, ErrorKind};

const VERSION: i32 = 3;
const INSUFFICIENT_PRIVILEGE: &str = "42501";

pub(super) async fn migrate(database: &Database) -> Result<(), Error> {
    // Tables that are up to date are only read, so the role then needs no right to create any.
    let mut found = version(database).await?;
    if found < VERSION {
        let statement = || Statement::new(include_str!("migrate.sql"));
        let migrated = database.fetch::<()>("create or migrate Fellow's tables", statement);
        migrated.await.map_err(|error| advise(error, found))?;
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

/// Tells a role that may not migrate what the tables' owner has to do.
fn advise(error: Error, found: i32) -> Error {
    let cause = error.source().and_then(|cause| cause.downcast_ref());
    if cause.and_then(code_of).as_deref() != Some(INSUFFICIENT_PRIVILEGE) {
        return error;
    }
    let state = match found {
        0 => "there are no tables yet".to_owned(),
        _ => format!("the tables have version {found}, and this Fellow needs version {VERSION}"),
    };
    let message = format!(
        "{}; {state}, so call `PostgresStore::connect` once as the role that owns them, or have \
         that role run Fellow's `src/store/postgres/migrate.sql` with psql",
        error.message()
    );
    Error::setup(message)
}

/// 0 if there are no tables yet.
async fn version(database: &Database) -> Result<i32, Error> {
    const ACTION: &str = "read the version of Fellow's tables";
    const EXISTS: &str = "SELECT to_regclass('fellow_migrations') IS NOT NULL";
    const NEWEST: &str = "SELECT version FROM fellow_migrations ORDER BY version DESC LIMIT 1";
    if let [(false,)] = database.fetch(ACTION, || Statement::new(EXISTS)).await?[..] {
        return Ok(0);
    }
    let rows: Vec<(i32,)> = database.fetch(ACTION, || Statement::new(NEWEST)).await?;
    Ok(rows.first().map_or(0, |&(version,)| version))
}
