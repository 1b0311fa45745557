//! A store in an empty schema of its own.

use anyhow::Result;
use fellow::PostgresStore;
use sqlx::{AssertSqlSafe, PgPool};

pub struct Schema {
    name: &'static str,
    /// With the default settings.
    pub store: PostgresStore,
    /// For statements of the benchmark's own. It is as large as the store's.
    pub pool: PgPool,
}

impl Schema {
    pub async fn create(url: &str, name: &'static str) -> Result<Self> {
        let separator = if url.contains('?') { '&' } else { '?' };
        let url = format!("{url}{separator}options[search_path]={name}");
        let options = sqlx::pool::PoolOptions::new().max_connections(10);
        let pool = options.test_before_acquire(false).connect(&url).await?;
        let create = format!("DROP SCHEMA IF EXISTS {name} CASCADE; CREATE SCHEMA {name}");
        sqlx::raw_sql(AssertSqlSafe(create)).execute(&pool).await?;
        let store = PostgresStore::connect(url).await?;
        Ok(Self { name, store, pool })
    }

    pub async fn remove(self) -> Result<()> {
        let remove = format!("DROP SCHEMA {} CASCADE", self.name);
        sqlx::raw_sql(AssertSqlSafe(remove))
            .execute(&self.pool)
            .await?;
        self.pool.close().await;
        Ok(())
    }
}
