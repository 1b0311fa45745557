//! Creates and migrates the tables.

use std::error::Error as _;

use super::driver::{Postgres, code_of};
use crate::{
    error::Error,
    store::sql::{Database, Row, Statement, check_version},
};

const VERSION: i64 = 3;
const INSUFFICIENT_PRIVILEGE: &str = "42501";

pub(super) async fn migrate(database: &Database<Postgres>) -> Result<(), Error> {
    // Tables that are up to date are only read, so the role then needs no right to create any.
    let mut found = version(database).await?;
    if found < VERSION {
        let statement = || Statement::new(include_str!("migrate.sql"));
        let migrated = database.execute("create or migrate Fellow's tables", statement);
        migrated.await.map_err(|error| advise(error, found))?;
        found = version(database).await?;
    }
    check_version("PostgreSQL", found, VERSION)
}

#[cfg(feature = "cli")]
pub(super) async fn check_for_reading(
    database: &Database<Postgres>,
    will_list: bool,
) -> Result<(), Error> {
    match version(database).await? {
        0 => Err(Error::setup("this database has none of Fellow's tables")),
        found @ ..VERSION if will_list => Err(Error::setup(format!(
            "the tables have version {found}, and can be listed once a `PostgresStore` has \
             migrated them to version {VERSION}"
        ))),
        found => check_version("PostgreSQL", found.max(VERSION), VERSION),
    }
}

/// Tells a role that may not migrate what the tables' owner has to do.
fn advise(error: Error, found: i64) -> Error {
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
async fn version(database: &Database<Postgres>) -> Result<i64, Error> {
    const ACTION: &str = "read the version of Fellow's tables";
    const EXISTS: &str = "SELECT to_regclass('fellow_migrations') IS NOT NULL";
    const NEWEST: &str = "SELECT coalesce(max(version), 0)::bigint FROM fellow_migrations";
    let exists = database.read(ACTION, || Statement::new(EXISTS), |row| row.flag(0));
    if exists.await? == [false] {
        return Ok(0);
    }
    let newest = database.read(ACTION, || Statement::new(NEWEST), |row| row.integer(0));
    Ok(newest.await?.pop().unwrap_or_default())
}
