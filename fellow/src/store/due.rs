//! What a worker asks a store for.

use std::{
    collections::{BTreeMap, HashMap},
    time::SystemTime,
};

use super::{
    Store,
    info::{ConversationInfo, ConversationStatus},
    query::ConversationQuery,
};
use crate::error::Error;

/// Which conversations [`Store::due`] is to give.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DueQuery {
    pub(crate) now: SystemTime,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) turn_key: String,
    pub(crate) limit: usize,
}

impl DueQuery {
    /// The worker's time, with which to compare [`Label::due_at`](crate::Label::due_at). A store does
    /// not use its own clock for that.
    pub fn now(&self) -> SystemTime {
        self.now
    }

    /// The keys and values that a conversation's metadata must all have.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The key of the metadata by whose values conversations take turns, such as `tenant`.
    pub fn turn_key(&self) -> &str {
        &self.turn_key
    }

    /// How many to give at most.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// For a [`Store`] to return: it filters, sorts and cuts the candidates as [`Store::due`] says.
    pub fn pick(&self, mut candidates: Vec<ConversationInfo>) -> Vec<ConversationInfo> {
        candidates.retain(|info| {
            let has = |(key, value)| info.metadata().get(key) == Some(value);
            info.is_free_and_due(self.now) && self.metadata.iter().all(has)
        });
        candidates
            .sort_by(|one, other| (one.due_from(), one.id()).cmp(&(other.due_from(), other.id())));
        let mut turns_taken: HashMap<Option<String>, usize> = HashMap::new();
        let mut with_turns = Vec::with_capacity(candidates.len());
        for info in candidates {
            let value = info.metadata().get(&self.turn_key).cloned();
            let turn = turns_taken.entry(value).or_default();
            *turn += 1;
            with_turns.push((*turn, info));
        }
        with_turns.sort_by_key(|(turn, _)| *turn);
        let picked = with_turns.into_iter().take(self.limit);
        picked.map(|(_, info)| info).collect()
    }
}

/// What is due, for a store that has no index of it.
pub(super) async fn find_due<S: Store + ?Sized>(
    store: &S,
    due: &DueQuery,
) -> Result<Vec<ConversationInfo>, Error> {
    let mut candidates = BTreeMap::new();
    // A store's own `find` may know nothing of deadlines, so those that wait are looked at too.
    for status in [ConversationStatus::Interrupted, ConversationStatus::Waiting] {
        let mut query = ConversationQuery::new().status(status).limit(usize::MAX);
        for (key, value) in &due.metadata {
            query = query.metadata(key, value);
        }
        loop {
            let page = store.find(&query).await?;
            let found = page.conversations().iter();
            let found = found.filter(|info| info.is_free_and_due(due.now));
            candidates.extend(found.map(|info| (info.id().to_owned(), info.clone())));
            match page.next() {
                Some(cursor) => query = query.after(cursor),
                None => break,
            }
        }
    }
    Ok(due.pick(candidates.into_values().collect()))
}
