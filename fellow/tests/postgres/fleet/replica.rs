//! One process of the fleet: a worker that drains on SIGTERM, on a store that keeps a ledger.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use fellow::{
    ConversationInfo, DueQuery, Error, ErrorKind, FileStore, InboxItem, Label, Lease,
    PostgresStore, Store, Worker,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use super::{
    ledger::{Fact, Ledger},
    work,
};
use crate::fixtures::SHORT_LEASE;

pub(super) const PLACE: &str = "FELLOW_TEST_REPLICA_PLACE";
pub(super) const FOLDER: &str = "FELLOW_TEST_REPLICA_FOLDER";
pub(super) const RUNS_AT_ONCE: usize = 8;

/// The store at a URL of PostgreSQL's, in a file of SQLite's, or in a folder.
pub(super) async fn connect(place: &str) -> Arc<dyn Store> {
    if Path::new(place).is_dir() {
        return Arc::new(FileStore::new(place));
    }
    #[cfg(feature = "sqlite")]
    if !place.starts_with("postgres:") {
        let builder = fellow::SqliteStore::builder().lease_time(SHORT_LEASE);
        return Arc::new(builder.open(place).await.unwrap());
    }
    loop {
        let builder = PostgresStore::builder().lease_time(SHORT_LEASE);
        match builder.connect(place).await {
            Err(error) if error.is_retryable() => sleep(Duration::from_millis(100)).await,
            connected => return Arc::new(connected.unwrap()),
        }
    }
}

/// False if this process is no replica.
pub(super) async fn serve_if_asked() -> bool {
    let (Ok(place), Some(folder)) = (env::var(PLACE), env::var_os(FOLDER).map(PathBuf::from))
    else {
        return false;
    };
    let process = std::process::id();
    let mut terminated = signal(SignalKind::terminate()).unwrap();
    let ledger = Ledger::in_folder(&folder);
    let store = Witness {
        inner: connect(&place).await,
        ledger: ledger.clone(),
    };
    let agent = work::agent(&folder, ledger.clone());
    let worker = Worker::new(store, move |chat| agent.resume(chat))
        .concurrency(RUNS_AT_ONCE)
        .spawn();
    ledger.note(Fact::Ready { process });

    terminated.recv().await;
    let draining = worker.drain(Duration::from_secs(100));
    tokio::join!(biased; draining, async { ledger.note(Fact::Draining { process }) });
    true
}

/// Notes every append that the store said had succeeded.
struct Witness<T> {
    inner: T,
    ledger: Ledger,
}

#[fellow::async_trait]
impl Store for Witness<Arc<dyn Store>> {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.inner.read(id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        let inner = (id.to_owned(), self.inner.acquire(id).await?);
        Ok(Box::new(Witness {
            inner,
            ledger: self.ledger.clone(),
        }))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.inner.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.inner.delete(id).await
    }

    async fn inbox(&self, id: &str) -> Result<Vec<InboxItem>, Error> {
        self.inner.inbox(id).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Vec<ConversationInfo>, Error> {
        self.inner.due(query).await
    }

    async fn wait_for_due(&self) {
        self.inner.wait_for_due().await
    }
}

impl Witness<(String, Box<dyn Lease>)> {
    fn note_loss(&self) {
        let process = std::process::id();
        self.ledger.note(Fact::LostLease { process });
    }

    fn note_failure(&self, error: &Error) {
        if error.kind() == ErrorKind::Busy {
            self.note_loss();
        }
    }

    fn acknowledge(&self, position: u64, records: Vec<String>) {
        self.ledger.note(Fact::Acknowledged {
            id: self.inner.0.clone(),
            position: position as usize,
            records,
        });
    }
}

#[fellow::async_trait]
impl Lease for Witness<(String, Box<dyn Lease>)> {
    async fn append(&self, _: u64, _: Vec<String>) -> Result<(), Error> {
        panic!("Fellow labels every append");
    }

    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        let appending = self
            .inner
            .1
            .append_labelled(position, records.clone(), label);
        appending
            .await
            .inspect_err(|error| self.note_failure(error))?;
        self.acknowledge(position, records);
        Ok(())
    }

    async fn append_unless_cancelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<bool, Error> {
        let appending = self
            .inner
            .1
            .append_unless_cancelled(position, records.clone(), label);
        let is_added = appending
            .await
            .inspect_err(|error| self.note_failure(error))?;
        assert!(is_added, "nothing is cancelled here");
        self.acknowledge(position, records);
        Ok(true)
    }

    async fn wait_for_inbox(&self) {
        self.inner.1.wait_for_inbox().await
    }

    async fn remove_from_inbox(&self, ids: &[String]) -> Result<(), Error> {
        self.inner.1.remove_from_inbox(ids).await
    }

    async fn sync(&self) -> Result<(), Error> {
        self.inner.1.sync().await
    }

    async fn lost(&self) {
        self.inner.1.lost().await;
        self.note_loss();
    }

    async fn release(self: Box<Self>) {
        self.inner.1.release().await
    }
}
