//! Leaves the whole texts of results to the store that has them.

use std::sync::Arc;

use super::stored::Stored;
use crate::journal::{Journal, Kept, RecordSource};

/// Takes in the entries that have been stored since the last time.
pub(super) fn leave_results_to(stored: &Stored, journal: &mut Journal) {
    for position in journal.left_to_the_store..journal.stored {
        if let Some(kept) = Kept::of(&journal.entries[position].0) {
            kept.leave_to(&source(stored), position);
        }
    }
    journal.left_to_the_store = journal.stored;
}

fn source(stored: &Stored) -> RecordSource {
    let store = stored.store.clone();
    let id: Arc<str> = stored.id.as_str().into();
    let record = stored.format.record;
    Arc::new(move |position| {
        let store = store.clone();
        let id = id.clone();
        Box::pin(async move {
            let lines = store.read(&id, position as u64).await?;
            Ok(lines.first().and_then(|line| record(line).ok()))
        })
    })
}
