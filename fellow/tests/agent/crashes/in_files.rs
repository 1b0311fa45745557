//! The kill tests, on a `FileStore`.

use std::{path::Path, sync::Arc};

use fellow::{FileStore, Store};

use super::kills::{Backend, nested, payments};

struct Files;

impl Backend for Files {
    async fn create(scratch: &Path) -> String {
        scratch.join("store").display().to_string()
    }

    async fn open(place: &str) -> Arc<dyn Store> {
        Arc::new(FileStore::new(place))
    }

    async fn expire_leases(_: &str) {
        panic!("a dead process holds no file");
    }
}

#[tokio::test]
async fn a_run_three_levels_deep() {
    nested::every_run_finishes_and_nothing_is_done_twice::<Files>().await;
}

#[tokio::test]
async fn payments_with_reconcile() {
    payments::with_reconcile_each_is_made_once_and_nobody_is_asked::<Files>().await;
}

#[tokio::test]
async fn payments_without_reconcile() {
    payments::without_reconcile_none_is_made_twice_unasked::<Files>().await;
}

#[cfg(feature = "scripts")]
#[tokio::test]
async fn a_script_with_600_effects() {
    super::kills::script::each_customer_is_refunded_once_after_one_visit::<Files>().await;
}
