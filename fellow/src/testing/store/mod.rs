//! The behaviour that every store must have.

mod due;
mod finding;
mod inbox;
mod records;

use std::sync::Arc;

use crate::store::Store;
use finding::Shelf;

/// Checks that a [`Store`] behaves as conversations need: its records, its leases, its inboxes if
/// it has any, how it finds and watches conversations, and what it says is due. It uses ids of its
/// own, and deletes them, so the store need not be empty, but no worker may be at work on it.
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
        let has_inboxes = inbox::check(&store, &own).await?;
        let shelf = Shelf {
            store: &store,
            own: &own,
        };
        finding::check(&shelf).await?;
        due::check(&shelf, has_inboxes).await
    };
    if let Err(error) = checks.await {
        panic!("the store failed where it should not: {error:?}");
    }
}
