//! The store that `--store` names. Nothing is created, migrated or written in it.

use std::{path::Path, sync::Arc};

use super::system::files::cannot;
use crate::{Error, FileStore, Store};

/// What a subcommand is going to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Journal,
    List,
}

pub(super) async fn open(place: &str, reading: Reading) -> Result<Arc<dyn Store>, Error> {
    if place.starts_with("postgres://") || place.starts_with("postgresql://") {
        return postgres(place, reading).await;
    }
    // It is not quoted, since it may have a password.
    if place.contains("://") || place.contains('=') && !Path::new(place).exists() {
        return Err(Error::setup(
            "--store takes a folder, a SQLite file or a URL that starts with postgres://",
        ));
    }
    let path = Path::new(place);
    if path
        .metadata()
        .map_err(cannot("open the store", path))?
        .is_dir()
    {
        return Ok(Arc::new(FileStore::for_reading(path)));
    }
    if path.extension().is_some_and(|ending| ending == "jsonl") {
        return Err(Error::setup(
            "--store takes the folder that a journal is in, and not the journal",
        ));
    }
    sqlite(path).await
}

#[cfg(feature = "postgres")]
async fn postgres(url: &str, reading: Reading) -> Result<Arc<dyn Store>, Error> {
    let store = crate::PostgresStore::builder().connect_for_reading(url, reading == Reading::List);
    Ok(Arc::new(store.await?))
}

#[cfg(not(feature = "postgres"))]
async fn postgres(_: &str, _: Reading) -> Result<Arc<dyn Store>, Error> {
    Err(lacks("postgres"))
}

#[cfg(feature = "sqlite")]
async fn sqlite(path: &Path) -> Result<Arc<dyn Store>, Error> {
    Ok(Arc::new(
        crate::SqliteStore::builder().open_for_reading(path).await?,
    ))
}

#[cfg(not(feature = "sqlite"))]
async fn sqlite(_: &Path) -> Result<Arc<dyn Store>, Error> {
    Err(lacks("sqlite"))
}

#[cfg(not(all(feature = "postgres", feature = "sqlite")))]
fn lacks(feature: &str) -> Error {
    Error::setup(format!(
        "this fellow was built without the feature `{feature}`: install it with `-F cli,{feature}`"
    ))
}
