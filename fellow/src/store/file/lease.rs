//! The lease on one conversation, whose work is done in the blocking pool.

use std::{
    io,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use super::{
    failure::{blocking, failure},
    folder::Folder,
    inbox::Inbox,
    writer::Writer,
};
use crate::{
    error::{Error, ErrorKind},
    journal::Label,
    store::{
        Fence, Lease,
        wakes::{Holder, Inboxes},
    },
    sync::lock,
};

pub(super) struct FileLease {
    /// Shared with the blocking pool, where a write goes on even if its run is dropped.
    writer: Arc<Mutex<Option<Writer>>>,
    folder: Arc<Folder>,
    /// Dropped after the writer, so that a worker that it wakes finds the journal free.
    holder: Holder,
}

impl FileLease {
    pub(super) fn new(folder: Arc<Folder>, writer: Writer, holder: Holder) -> Self {
        Self {
            writer: Arc::new(Mutex::new(Some(writer))),
            folder,
            holder,
        }
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let writer = self.writer.clone();
        blocking(move || match &mut *lock(&writer) {
            Some(writer) => work(writer).map_err(|error| failure("write", &writer.path, error)),
            None => Err(Error::new(ErrorKind::Busy, "the lease has been released")),
        })
        .await
    }

    async fn write_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
        fence: Fence,
    ) -> Result<bool, Error> {
        self.holder.note_append(Some(label));
        let label = label.clone();
        self.write(move |writer| writer.append_labelled(position, &records, label, fence))
            .await
    }
}

#[async_trait]
impl Lease for FileLease {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        self.holder.note_append(None);
        self.write(move |writer| writer.append(position, &records))
            .await
    }

    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        let written = self.write_labelled(position, records, label, Fence::None);
        written.await.map(drop)
    }

    async fn append_unless_cancelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<bool, Error> {
        self.write_labelled(position, records, label, Fence::Cancellation)
            .await
    }

    async fn wait_for_inbox(&self) {
        self.holder.wait_for_inbox(&self.folder).await;
    }

    async fn remove_from_inbox(&self, ids: &[String]) -> Result<(), Error> {
        let ids = ids.to_vec();
        self.write(move |writer| writer.remove_from_inbox(&ids))
            .await
    }

    async fn sync(&self) -> Result<(), Error> {
        self.write(Writer::sync).await
    }

    async fn release(self: Box<Self>) {
        if Arc::strong_count(&self.writer) > 1 {
            let writer = self.writer.clone();
            let _ = tokio::task::spawn_blocking(move || drop(lock(&writer).take())).await;
        }
    }
}

impl Inboxes for Arc<Folder> {
    async fn filled(&self, mut ids: Vec<String>) -> Result<Vec<String>, Error> {
        let folder = self.clone();
        blocking(move || {
            let is_filled = |id: &str| Inbox::of(&folder, &folder.journal(id)?).is_filled();
            ids.retain(|id| is_filled(id).unwrap_or(false));
            Ok(ids)
        })
        .await
    }
}
