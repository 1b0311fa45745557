//! Leaves the whole texts of results to the store that has them.

use std::sync::Arc;

use crate::{
    journal::{Journal, Kept, LineSource},
    store::Store,
};

/// Takes in the entries that have been stored since the last time.
pub(super) fn leave_results_to(store: &Arc<dyn Store>, id: &str, journal: &mut Journal) {
    for position in journal.left_to_the_store..journal.stored {
        if let Some(kept) = Kept::of(&journal.entries[position].0) {
            kept.leave_to(&source(store.clone(), id.into()), position);
        }
    }
    journal.left_to_the_store = journal.stored;
}

fn source(store: Arc<dyn Store>, id: Arc<str>) -> LineSource {
    Arc::new(move |position| {
        let store = store.clone();
        let id = id.clone();
        Box::pin(async move { Ok(store.read(&id, position as u64).await?.into_iter().next()) })
    })
}
