//! Finds a page of conversations. Only a first page looks at every file.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::folder::Folder;
use crate::{
    error::Error,
    store::{ConversationPage, ConversationQuery, PageCursor},
    sync::lock,
};

/// A file that somebody puts into the folder by hand can have any age, so an order does not last.
const KEPT_FOR: Duration = Duration::from_secs(60);

/// The order in which the last first page found the conversations.
///
/// It serves the later pages, since one that has changed or begun since belongs on none of them.
#[derive(Default)]
pub(super) struct Paging(Mutex<Option<(Instant, Arc<[PageCursor]>)>>);

impl Paging {
    pub(super) fn find(
        &self,
        folder: &Folder,
        query: &ConversationQuery,
    ) -> Result<ConversationPage, Error> {
        let known = lock(&self.0).clone();
        if let (Some(after), Some((made, order))) = (query.get_after(), known)
            && made.elapsed() < KEPT_FOR
            && order.last().is_some_and(|newest| after <= newest)
        {
            let older = &order[..order.partition_point(|cursor| cursor < after)];
            return later_page(folder, query, older);
        }
        let mut all = Vec::new();
        for id in folder.list()? {
            all.extend(folder.examine(&id)?);
        }
        let mut order: Vec<_> = all.iter().map(|info| info.cursor()).collect();
        order.sort_unstable();
        *lock(&self.0) = Some((Instant::now(), order.into()));
        Ok(ConversationPage::new(query, all))
    }
}

fn later_page(
    folder: &Folder,
    query: &ConversationQuery,
    older: &[PageCursor],
) -> Result<ConversationPage, Error> {
    let mut found = Vec::new();
    for cursor in older.iter().rev() {
        found.extend(
            folder
                .examine(cursor.id())?
                .filter(|info| query.matches(info)),
        );
        if found.len() > query.get_limit() {
            break;
        }
    }
    Ok(ConversationPage::new(query, found))
}
