//! A store that wakes a conversation's workflow before each change that can make it due.
//!
//! Waking comes first, so a sender that dies between the two has changed nothing. A workflow that is
//! too early finds the sender's lease, and tries again.

use fellow::{
    ConversationInfo, ConversationPage, ConversationQuery, DueQuery, Error, InboxItem, Label,
    Lease, Store, async_trait,
};
use tokio::sync::OnceCell;

use crate::temporal::Temporal;

/// The store `S`, with Temporal told of all that is sent through it. See [`Temporal::store`].
///
/// While Temporal cannot be reached, whatever would leave a conversation due fails, and is not stored.
#[derive(Debug, Clone)]
pub struct TemporalStore<S> {
    temporal: Temporal,
    store: S,
}

impl<S> TemporalStore<S> {
    pub(crate) fn new(temporal: Temporal, store: S) -> Self {
        Self { temporal, store }
    }
}

#[async_trait]
impl<S: Store> Store for TemporalStore<S> {
    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        Ok(Box::new(WakingLease {
            lease: self.store.acquire(id).await?,
            temporal: self.temporal.clone(),
            id: id.to_owned(),
            has_woken: OnceCell::new(),
        }))
    }

    /// No lease keeps the workflow from looking too early here. So it is told to look again later, in case
    /// this process dies before the second signal.
    async fn post(&self, id: &str, item: &InboxItem) -> Result<(), Error> {
        self.temporal.signal(id, true).await?;
        self.store.post(id, item).await?;
        let _ = self.temporal.wake(id).await;
        Ok(())
    }

    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.store.read(id, from).await
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.store.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.store.delete(id).await
    }

    async fn find(&self, query: &ConversationQuery) -> Result<ConversationPage, Error> {
        self.store.find(query).await
    }

    async fn read_when_changed(
        &self,
        id: &str,
        from: u64,
        known: u64,
    ) -> Result<Vec<String>, Error> {
        self.store.read_when_changed(id, from, known).await
    }

    async fn inbox(&self, id: &str) -> Result<Vec<InboxItem>, Error> {
        self.store.inbox(id).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Vec<ConversationInfo>, Error> {
        self.store.due(query).await
    }

    async fn wait_for_due(&self) {
        self.store.wait_for_due().await;
    }
}

struct WakingLease {
    lease: Box<dyn Lease>,
    temporal: Temporal,
    id: String,
    /// Once is enough, since the workflow keeps trying until this lease has ended.
    has_woken: OnceCell<()>,
}

impl WakingLease {
    async fn wake_for(&self, label: &Label) -> Result<(), Error> {
        if label.due_at().is_some() {
            self.has_woken
                .get_or_try_init(|| self.temporal.wake(&self.id))
                .await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Lease for WakingLease {
    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        self.wake_for(label).await?;
        self.lease.append_labelled(position, records, label).await
    }

    async fn append_unless_cancelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<bool, Error> {
        self.wake_for(label).await?;
        self.lease
            .append_unless_cancelled(position, records, label)
            .await
    }

    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        self.lease.append(position, records).await
    }

    async fn wait_for_inbox(&self) {
        self.lease.wait_for_inbox().await;
    }

    async fn remove_from_inbox(&self, ids: &[String]) -> Result<(), Error> {
        self.lease.remove_from_inbox(ids).await
    }

    async fn sync(&self) -> Result<(), Error> {
        self.lease.sync().await
    }

    async fn lost(&self) {
        self.lease.lost().await;
    }

    async fn release(self: Box<Self>) {
        self.lease.release().await;
    }
}
