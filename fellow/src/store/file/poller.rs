//! Looks for new records in the journals that somebody watches.

use std::{collections::HashMap, mem, sync::Arc};

use super::{
    failure::{blocking, failure, unless_missing},
    folder::Folder,
    label_file::Stamp,
};
use crate::{
    error::Error,
    store::watchers::{Poller, Read, Watch, fail_all},
};

/// How each journal stood when it was last found to have nothing new; `None` if it was missing.
type Seen = HashMap<Watch, Option<Stamp>>;

pub(super) struct FilePoller {
    folder: Arc<Folder>,
    seen: Seen,
}

impl FilePoller {
    pub(super) fn new(folder: Arc<Folder>) -> Self {
        Self {
            folder,
            seen: Seen::new(),
        }
    }
}

impl Poller for FilePoller {
    async fn poll(&mut self, watches: &[Watch]) -> Vec<Option<Read>> {
        let folder = self.folder.clone();
        let before = mem::take(&mut self.seen);
        let owned = watches.to_vec();
        let polled = blocking(move || {
            let mut now = Seen::new();
            let look = |watch| read_if_changed(&folder, watch, &before, &mut now).transpose();
            let reads = owned.into_iter().map(look).collect();
            Ok((reads, now))
        });
        match polled.await {
            Ok((reads, seen)) => {
                self.seen = seen;
                reads
            }
            Err(error) => fail_all(watches, &error),
        }
    }
}

fn read_if_changed(
    folder: &Folder,
    watch: Watch,
    before: &Seen,
    now: &mut Seen,
) -> Result<Option<Vec<String>>, Error> {
    let path = folder.journal(&watch.id)?;
    let metadata = unless_missing(path.metadata());
    let metadata = metadata.map_err(|error| failure("read", &path, error))?;
    let stamp = metadata.as_ref().map(Stamp::of);
    if before.get(&watch) != Some(&stamp) {
        let records = folder.read(&path, watch.from)?;
        if watch.from.saturating_add(records.len() as u64) != watch.known {
            return Ok(Some(records));
        }
    }
    now.insert(watch, stamp);
    Ok(None)
}
