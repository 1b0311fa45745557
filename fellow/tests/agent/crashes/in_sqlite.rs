//! The kill tests, on a `SqliteStore`.

use std::{path::Path, sync::Arc};

use fellow::{SqliteStore, Store};
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};

use super::kills::{Backend, nested, payments};

struct Sqlite;

impl Backend for Sqlite {
    async fn create(scratch: &Path) -> String {
        scratch.join("store.db").display().to_string()
    }

    async fn open(place: &str) -> Arc<dyn Store> {
        Arc::new(SqliteStore::open(place).await.unwrap())
    }

    async fn expire_leases(place: &str) {
        let options = SqliteConnectOptions::new().filename(place);
        let mut connection = options.connect().await.unwrap();
        let expire = "UPDATE fellow_conversations SET expires_at = 0 WHERE holder IS NOT NULL";
        sqlx::query(expire).execute(&mut connection).await.unwrap();
    }
}

#[tokio::test]
async fn a_run_three_levels_deep() {
    nested::every_run_finishes_and_nothing_is_done_twice::<Sqlite>().await;
}

#[tokio::test]
async fn payments_with_reconcile() {
    payments::with_reconcile_each_is_made_once_and_nobody_is_asked::<Sqlite>().await;
}

#[tokio::test]
async fn payments_without_reconcile() {
    payments::without_reconcile_none_is_made_twice_unasked::<Sqlite>().await;
}

#[cfg(feature = "scripts")]
#[tokio::test]
async fn a_script_with_600_effects() {
    super::kills::script::each_customer_is_refunded_once_after_one_visit::<Sqlite>().await;
}
