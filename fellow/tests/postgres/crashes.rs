//! The kill tests, on a `PostgresStore`.

use std::{path::Path, sync::Arc};

use fellow::{PostgresStore, Store};

use crate::{
    cluster::{execute, fresh_url},
    kills::{Backend, nested, payments},
};

struct Postgres;

impl Backend for Postgres {
    async fn create(_: &Path) -> String {
        fresh_url().await
    }

    async fn open(url: &str) -> Arc<dyn Store> {
        Arc::new(PostgresStore::connect(url).await.unwrap())
    }

    async fn expire_leases(url: &str) {
        let expire = "UPDATE fellow_conversations SET expires_at = now() WHERE holder IS NOT NULL";
        execute(url, expire).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_run_three_levels_deep() {
    nested::every_run_finishes_and_nothing_is_done_twice::<Postgres>().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn payments_with_reconcile() {
    payments::with_reconcile_each_is_made_once_and_nobody_is_asked::<Postgres>().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn payments_without_reconcile() {
    payments::without_reconcile_none_is_made_twice_unasked::<Postgres>().await;
}

#[cfg(feature = "scripts")]
#[tokio::test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn a_script_with_600_effects() {
    crate::kills::script::each_customer_is_refunded_once_after_one_visit::<Postgres>().await;
}
