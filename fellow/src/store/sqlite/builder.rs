//! Sets up a store, with its file and its tables.

use std::{fs, io, path::Path, sync::Mutex, time::Duration};

use super::{driver::Sqlite, store::SqliteStore};
use crate::{
    error::{Error, ErrorKind},
    store::{
        file::{
            failure::{blocking, failure},
            os,
        },
        sql::{Database, Row, Settings, SqlStore, Statement, check_version},
    },
    sync::lock,
};

const VERSION: i64 = 1;

/// Sets up a [`SqliteStore`].
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn open() -> Result<(), fellow::Error> {
/// let builder = fellow::SqliteStore::builder().lease_time(Duration::from_secs(10));
/// let store = builder.open("agents.db").await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until it opens a file"]
pub struct SqliteStoreBuilder {
    settings: Settings,
}

impl SqliteStoreBuilder {
    pub(super) fn new() -> Self {
        Self {
            settings: Settings::default(),
        }
    }

    /// How long a lease lasts unless it is renewed: 100 ms to 24 hours, and 30 s by default.
    ///
    /// A dead process's conversations are busy for up to this long. A run outlasts any pause that is
    /// well under two thirds of it.
    pub fn lease_time(mut self, lease_time: Duration) -> Self {
        self.settings.lease_time = lease_time;
        self
    }

    /// How long one read or write may take, with its wait for other writers. The default is 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Opens the database in this file, and creates the file, its folder and the store's tables if
    /// they are missing. On Unix, only its owner can read a file that this creates.
    pub async fn open(self, path: impl AsRef<Path>) -> Result<SqliteStore, Error> {
        self.settings.check()?;
        let path = path.as_ref();
        let is_no_path = |text: &str| {
            text.is_empty()
                || [":memory:", "file:", "sqlite:"]
                    .iter()
                    .any(|start| text.starts_with(start))
        };
        if path.to_str().is_none_or(is_no_path) {
            return Err(Error::setup(format!(
                "`SqliteStore` takes a file's path in UTF-8, such as \"agents.db\", and not {path:?}"
            )));
        }
        let path = std::path::absolute(path).map_err(|error| failure("open", path, error))?;
        let path = blocking(move || match create(&path) {
            Ok(()) => Ok(path),
            Err(error) => Err(failure("open", &path, error)),
        })
        .await?;
        let database = Database::new(Sqlite::new(&path, false), self.settings.timeout);
        migrate(&database, &path).await?;
        Ok(SqliteStore {
            inner: SqlStore::new(database, self.settings.lease_time),
            path: path.into(),
        })
    }

    /// Opens a file that has the tables, and cannot write to it.
    #[cfg(feature = "cli")]
    pub(crate) async fn open_for_reading(self, path: &Path) -> Result<SqliteStore, Error> {
        let path = std::path::absolute(path).map_err(|error| failure("open", path, error))?;
        let database = Database::new(Sqlite::new(&path, true), self.settings.timeout);
        let place = path.display().to_string();
        match version(&database, &format!("open {place}")).await? {
            0 => return Err(Error::setup(format!("{place} has none of Fellow's tables"))),
            found => check_version(&place, found, VERSION)?,
        }
        let mut inner = SqlStore::new(database, self.settings.lease_time);
        inner.fills_in_labels = false;
        let path = path.into();
        Ok(SqliteStore { inner, path })
    }
}

/// SQLite would let everyone read a file that it creates. It gives its other files this one's rights.
fn create(path: &Path) -> io::Result<()> {
    // Closing a file ends all of this process's locks on it, so no other store may have opened it yet.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = lock(&CREATING);
    if path.try_exists()? {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    if !folder.is_dir() {
        fs::create_dir_all(folder)?;
        os::sync_folder(&folder.join(".."))?;
    }
    match os::create_private(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => os::sync_folder(folder),
    }
}

async fn migrate(database: &Database<Sqlite>, path: &Path) -> Result<(), Error> {
    let action = &format!("open {}", path.display());
    let statement = || Statement::new("PRAGMA journal_mode = WAL");
    if database.write(action, statement, |row| row.text(0)).await? != ["wal"] {
        let message = format!("SQLite: cannot {action} with a write-ahead log");
        return Err(Error::new(ErrorKind::Store, message));
    }
    if version(database, action).await? == 0 {
        let statement = || Statement::new(include_str!("schema.sql"));
        database.execute(action, statement).await?;
    }
    let found = version(database, action).await?;
    check_version(&path.display().to_string(), found, VERSION)
}

/// 0 if there are no tables yet.
async fn version(database: &Database<Sqlite>, action: &str) -> Result<i64, Error> {
    const EXISTS: &str = "SELECT 1 FROM sqlite_schema WHERE name = 'fellow_migrations'";
    const NEWEST: &str = "SELECT coalesce(max(version), 0) FROM fellow_migrations";
    let numbers = |sql| database.write(action, move || Statement::new(sql), |row| row.integer(0));
    if numbers(EXISTS).await?.is_empty() {
        return Ok(0);
    }
    Ok(numbers(NEWEST).await?.pop().unwrap_or_default())
}
