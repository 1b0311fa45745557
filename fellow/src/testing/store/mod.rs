//! The behaviour that every store must have.

mod finding;
mod records;

use std::sync::Arc;

use crate::store::Store;

/// Checks that a [`Store`] behaves as conversations need: its records, its leases, and how it finds
/// and watches conversations. It uses ids of its own, and deletes them, so the store need not be
/// empty.
///
/// ```
/// # #[tokio::main] async fn main() {
/// let folder = tempfile::tempdir().unwrap();
/// fellow::testing::check_store(fellow::FileStore::new(&folder)).await;
/// # }
/// ```
///
/// # Panics
///
/// At the first thing that the store does wrong, like any assertion.
pub async fn check_store(store: impl Store) {
    let store = Arc::new(store);
    let own = format!("check-{:08x}-", fastrand::u32(..));
    let checks = async {
        records::check(&store, &own).await?;
        finding::check(&store, &own).await
    };
    if let Err(error) = checks.await {
        panic!("the store failed where it should not: {error:?}");
    }
}
