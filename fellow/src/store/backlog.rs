//! Answers [`Store::due`](super::Store::due) from a store's index, however much is due.
//!
//! To put the due conversations in turn, a store has to look at them all. A worker asks after every
//! run, so a backlog would take time in proportion to its square. Its order is therefore kept for a
//! moment, in which the store looks only at those that come next.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Mutex,
    time::{Duration, Instant},
};

use super::{ConversationInfo, DueQuery};
use crate::{error::Error, sync::lock};

/// How many are looked at beyond a query's limit, since other workers take some meanwhile.
const SPARE: usize = 64;

/// How many more are kept for later queries.
const KEPT: usize = 2000;

/// An order is kept for this many times as long as it took to make.
const KEPT_FOR_TIMES: u32 = 10;

/// So this is the longest that a newcomer waits for its place in a backlog.
const KEPT_FOR_AT_MOST: Duration = Duration::from_secs(2);

/// What a store knows of the conversations that match a query, are free and are due.
pub(super) trait DueIndex: Sync {
    /// All of them, if there are at most `few`. Otherwise the ids of the first `many`, in turn.
    fn survey(
        &self,
        query: &DueQuery,
        few: usize,
        many: usize,
    ) -> impl Future<Output = Result<Survey, Error>> + Send;

    /// Those of them that have one of these ids.
    fn among(
        &self,
        query: &DueQuery,
        ids: &[String],
    ) -> impl Future<Output = Result<Vec<ConversationInfo>, Error>> + Send;
}

pub(super) enum Survey {
    Few(Vec<ConversationInfo>),
    Many(Vec<String>),
}

/// The backlogs of a store, by the metadata and the turn key of their queries.
#[derive(Default)]
pub(super) struct Backlogs(Mutex<HashMap<Filter, Backlog>>);

type Filter = (BTreeMap<String, String>, String);

struct Backlog {
    ids: Vec<String>,
    kept_until: Instant,
}

impl Backlogs {
    pub(super) async fn due(
        &self,
        index: &impl DueIndex,
        query: &DueQuery,
    ) -> Result<Vec<ConversationInfo>, Error> {
        let filter = (query.metadata.clone(), query.turn_key.clone());
        let few = query.limit.saturating_add(SPARE);
        while let Some(next) = self.next(&filter, few) {
            let found = index.among(query, &next).await?;
            self.forget_all_but(&filter, &next, &found);
            if found.len() >= query.limit {
                return Ok(query.pick(found));
            }
        }

        let start = Instant::now();
        let ids = match index.survey(query, few, few.saturating_add(KEPT)).await? {
            Survey::Few(found) => return Ok(query.pick(found)),
            Survey::Many(ids) => ids,
        };
        let kept_for = (start.elapsed() * KEPT_FOR_TIMES).min(KEPT_FOR_AT_MOST);
        let kept_until = Instant::now() + kept_for;
        let found = index.among(query, &ids[..few.min(ids.len())]).await?;
        lock(&self.0).insert(filter, Backlog { ids, kept_until });
        Ok(query.pick(found))
    }

    /// The first ids of a backlog that still counts, if it has as many.
    fn next(&self, filter: &Filter, count: usize) -> Option<Vec<String>> {
        let mut backlogs = lock(&self.0);
        backlogs.retain(|_, backlog| Instant::now() < backlog.kept_until);
        Some(backlogs.get(filter)?.ids.get(..count)?.to_vec())
    }

    fn forget_all_but(&self, filter: &Filter, asked: &[String], found: &[ConversationInfo]) {
        let mut gone: HashSet<&str> = asked.iter().map(String::as_str).collect();
        for info in found {
            gone.remove(info.id());
        }
        if let Some(backlog) = lock(&self.0).get_mut(filter) {
            backlog.ids.retain(|id| !gone.contains(id.as_str()));
        }
    }
}
