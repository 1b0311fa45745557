//! A store of one JSON Lines file for each conversation.

mod attempts;
mod due;
pub(super) mod failure;
mod folder;
mod inbox;
mod label_file;
mod lease;
mod lines;
mod locks;
mod name;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub(super) mod os;
mod paging;
mod poller;
mod schedule;
mod writer;

use std::{fmt, path::Path, sync::Arc};

use async_trait::async_trait;

use super::{
    ConversationInfo, ConversationPage, ConversationQuery, DueQuery, InboxItem, Lease, Store,
    backlog::Backlogs,
    wakes::Wakes,
    watchers::{Watch, Watchers},
};
use crate::error::Error;
use due::FileDue;
use failure::blocking;
use folder::Folder;
use inbox::Inbox;
use lease::FileLease;
use paging::Paging;
use poller::FilePoller;

/// Keeps each conversation in a folder, as a JSON Lines file named after its id.
///
/// Its lease is a lock on the file, so the processes of one machine can share the folder, and one
/// that dies holds nothing. [`find`](Store::find) reads a small `.label` file beside each journal.
/// The watchers of a store and its clones share one look at their files every 50 ms.
///
/// Inboxes are in the folder `.inbox` within it. The first worker adds the folder `.due`, an index that
/// is safe to delete. A store's first [`due`](Store::due) looks at every conversation, and so finds
/// journals that were copied in by hand. Later ones look only at what the index names.
///
/// ```
/// use fellow::{Conversation, FileStore, Store};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let folder = tempfile::tempdir().unwrap();
/// let store = FileStore::new(&folder);
/// Conversation::open(store.clone(), "ada").await?.push("Hello.").await?;
/// assert_eq!(store.list().await?, ["ada"]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct FileStore {
    folder: Arc<Folder>,
    paging: Arc<Paging>,
    watchers: Watchers,
    due: FileDue,
    backlogs: Arc<Backlogs>,
    wakes: Arc<Wakes>,
}

impl FileStore {
    /// A store in this folder, which is made when it is first written to.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self::in_folder(folder.as_ref(), true)
    }

    /// A store whose `find` leaves the folder as it is.
    #[cfg(feature = "cli")]
    pub(crate) fn for_reading(folder: &Path) -> Self {
        Self::in_folder(folder, false)
    }

    fn in_folder(folder: &Path, saves_labels: bool) -> Self {
        // Joined to ".", an empty path names the current folder.
        let folder = Path::new(".").join(folder);
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        let folder = Arc::new(Folder::new(folder, saves_labels));
        Self {
            due: FileDue::new(folder.clone()),
            folder,
            backlogs: Arc::default(),
            wakes: Arc::default(),
            paging: Arc::default(),
            watchers: Watchers::default(),
        }
    }
}

#[async_trait]
impl Store for FileStore {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        let folder = self.folder.clone();
        let path = folder.journal(id)?;
        blocking(move || folder.read(&path, from)).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        let path = self.folder.journal(id)?;
        let writer = attempts::acquire(self.folder.clone(), &path).await?;
        let holder = self.wakes.hold(id, writer.had_inbox);
        Ok(Box::new(FileLease::new(
            self.folder.clone(),
            writer,
            holder,
        )))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        let folder = self.folder.clone();
        blocking(move || folder.list()).await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        let folder = self.folder.clone();
        let path = folder.journal(id)?;
        blocking(move || folder.delete(&path)).await
    }

    async fn find(&self, query: &ConversationQuery) -> Result<ConversationPage, Error> {
        let folder = self.folder.clone();
        let query = query.clone();
        let paging = self.paging.clone();
        blocking(move || paging.find(&folder, &query)).await
    }

    async fn read_when_changed(
        &self,
        id: &str,
        from: u64,
        known: u64,
    ) -> Result<Vec<String>, Error> {
        let id = id.to_owned();
        let poller = || FilePoller::new(self.folder.clone());
        self.watchers.wait(Watch { id, from, known }, poller).await
    }

    async fn post(&self, id: &str, item: &InboxItem) -> Result<(), Error> {
        let folder = self.folder.clone();
        let path = folder.journal(id)?;
        let item = item.clone();
        blocking(move || Inbox::of(&folder, &path).post(&item)).await?;
        self.wakes.note_post(id);
        Ok(())
    }

    async fn inbox(&self, id: &str) -> Result<Vec<InboxItem>, Error> {
        let folder = self.folder.clone();
        let path = folder.journal(id)?;
        blocking(move || Inbox::of(&folder, &path).read()).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Vec<ConversationInfo>, Error> {
        self.backlogs.due(&self.due, query).await
    }

    async fn wait_for_due(&self) {
        self.wakes.wait_for_due().await;
    }
}

impl fmt::Debug for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileStore").field(&self.folder.path).finish()
    }
}
