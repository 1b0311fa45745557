//! Which conversations to find, and a page of them.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    cursor::PageCursor,
    info::{ConversationInfo, ConversationStatus},
};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;

/// Which conversations [`Store::find`](crate::Store::find) is to give. A new query finds all.
///
/// ```
/// use fellow::{Conversation, ConversationQuery, ConversationStatus, FileStore, Store};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let folder = tempfile::tempdir().unwrap();
/// let store = FileStore::new(&folder);
/// Conversation::open(store.clone(), "ada").await?.push("Hello?").await?;
///
/// let unanswered = ConversationQuery::new().status(ConversationStatus::Interrupted);
/// let page = store.find(&unanswered.limit(20)).await?;
/// assert_eq!(page.conversations()[0].id(), "ada");
/// assert!(page.next().is_none());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use = "a query does nothing until a store is asked"]
pub struct ConversationQuery {
    status: Option<ConversationStatus>,
    metadata: BTreeMap<String, String>,
    after: Option<PageCursor>,
    limit: usize,
}

impl ConversationQuery {
    /// A query for the 50 conversations that changed last.
    pub fn new() -> Self {
        Self {
            status: None,
            metadata: BTreeMap::new(),
            after: None,
            limit: DEFAULT_LIMIT,
        }
    }

    /// Finds only those that [have this status](ConversationInfo::is).
    pub fn status(mut self, status: ConversationStatus) -> Self {
        self.status = Some(status);
        self
    }

    /// Finds only those whose metadata has exactly this value under this key. With several keys,
    /// all must match.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Goes on where an earlier page [ended](ConversationPage::next).
    ///
    /// A conversation that changes between two pages moves to the top, and so is on no later page.
    pub fn after(mut self, cursor: PageCursor) -> Self {
        self.after = Some(cursor);
        self
    }

    /// The size of a page: 50 by default, and held within 1 to 1,000.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit.clamp(1, MAX_LIMIT);
        self
    }

    /// The status that is asked for.
    pub fn get_status(&self) -> Option<ConversationStatus> {
        self.status
    }

    /// The keys and values that are asked for.
    pub fn get_metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// Where the page before this one ended.
    pub fn get_after(&self) -> Option<&PageCursor> {
        self.after.as_ref()
    }

    /// The size of a page.
    pub fn get_limit(&self) -> usize {
        self.limit
    }

    pub(super) fn matches(&self, info: &ConversationInfo) -> bool {
        let has = |(key, value)| info.metadata().get(key) == Some(value);
        let is_earlier = |cursor: &PageCursor| info.cursor() < *cursor;
        self.status.is_none_or(|status| info.is(status))
            && self.metadata.iter().all(has)
            && self.after.as_ref().is_none_or(is_earlier)
    }
}

impl Default for ConversationQuery {
    fn default() -> Self {
        Self::new()
    }
}

/// The conversations that [`Store::find`](crate::Store::find) gives at once, newest first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConversationPage {
    conversations: Vec<ConversationInfo>,
    next: Option<PageCursor>,
}

impl ConversationPage {
    /// For a [`Store`](crate::Store) to return: it filters, sorts and cuts the candidates as the
    /// query asks.
    ///
    /// A store may pass all its conversations. One that narrows them down itself passes one more
    /// than the limit, if there are as many, which shows that another page follows.
    pub fn new(query: &ConversationQuery, mut candidates: Vec<ConversationInfo>) -> Self {
        candidates.retain(|info| query.matches(info));
        candidates.sort_by_cached_key(|info| Reverse(info.cursor()));
        let mut next = None;
        if candidates.len() > query.limit {
            candidates.truncate(query.limit);
            next = candidates.last().map(ConversationInfo::cursor);
        }
        Self {
            conversations: candidates,
            next,
        }
    }

    /// The conversations, starting with the one that changed last.
    pub fn conversations(&self) -> &[ConversationInfo] {
        &self.conversations
    }

    /// The cursor for [`ConversationQuery::after`], unless this is the last page.
    pub fn next(&self) -> Option<PageCursor> {
        self.next.clone()
    }
}
