//! Empty stores.

use std::sync::Arc;

use anyhow::{Context, Result};
use fellow::{FileStore, PostgresStore, SqliteStore, Store};
use tempfile::TempDir;

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Files,
    Sqlite,
    Postgres,
}

pub struct Scratch {
    pub store: Arc<dyn Store>,
    folder: TempDir,
}

impl Scratch {
    pub async fn new(kind: Kind) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let store: Arc<dyn Store> = match kind {
            Kind::Files => Arc::new(FileStore::new(&folder)),
            Kind::Sqlite => Arc::new(SqliteStore::open(folder.path().join("agents.db")).await?),
            Kind::Postgres => {
                let url = std::env::var("DATABASE_URL").context("DATABASE_URL is not set")?;
                Arc::new(PostgresStore::connect(url).await?)
            }
        };
        Ok(Self { store, folder })
    }

    /// An id that no other job has had, since the jobs on PostgreSQL share a database.
    pub fn id(&self, number: usize) -> String {
        let unique = self.folder.path().file_name().unwrap_or_default();
        format!("{}-{number}", unique.display())
    }
}
