//! A store in memory with an inbox, which several processes share. Each can be frozen or killed.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fellow::{
    Conversation, ConversationInfo, ConversationStatus, DueQuery, Error, ErrorKind, InboxItem,
    Label, Lease, Store, async_trait,
};
use serde_json::Value;
use tokio::{sync::Notify, task::yield_now, time::sleep};

/// How often a worker looks for deadlines that have passed.
pub(crate) const POLL: Duration = Duration::from_secs(1);

/// One process's access to the store.
#[derive(Clone, Default)]
pub(crate) struct SharedStore {
    disk: Arc<Mutex<Disk>>,
    changed: Arc<Notify>,
    became_due: Arc<Notify>,
    process: usize,
}

#[derive(Default)]
struct Disk {
    files: BTreeMap<String, File>,
    leases_given: u64,
    processes: usize,
    /// The processes that get no further, until they are thawed.
    frozen: Vec<usize>,
    faults: Vec<Fault>,
    /// How long a run takes to notice something in its inbox.
    inbox_delay: Duration,
    acquired: Vec<String>,
}

#[derive(Default)]
struct File {
    records: Vec<String>,
    label: Label,
    synced: (usize, Label),
    inbox: Vec<InboxItem>,
    /// Its number, and its process.
    lease: Option<(u64, usize)>,
}

/// Each strikes once.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    AppendFails,
    /// An append stores only its first record.
    Tears,
    StoresAndFails,
    StoresAndLosesItsLease,
    SyncFails,
    PostsAndFails,
    RemovalFails,
}

impl SharedStore {
    pub(crate) fn in_another_process(&self) -> Self {
        let mut disk = self.disk();
        disk.processes += 1;
        Self {
            process: disk.processes,
            ..self.clone()
        }
    }

    pub(crate) async fn open(&self, id: &str) -> Conversation {
        Conversation::open(self.clone(), id).await.unwrap()
    }

    pub(crate) fn status(&self, id: &str) -> ConversationStatus {
        self.disk().file(id).info(id).status()
    }

    pub(crate) fn entries(&self, id: &str) -> Vec<Value> {
        let records = self.disk().file(id).records.clone();
        records
            .iter()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub(crate) fn count(&self, id: &str, kind: &str) -> usize {
        self.entries(id)
            .iter()
            .filter(|entry| entry["type"] == kind)
            .count()
    }

    pub(crate) fn inbox_length(&self, id: &str) -> usize {
        self.disk().file(id).inbox.len()
    }

    /// The ids whose leases have been taken since this was last called.
    pub(crate) fn take_acquired(&self) -> Vec<String> {
        std::mem::take(&mut self.disk().acquired)
    }

    /// Stores records as an earlier release did, with this label.
    pub(crate) fn plant(&self, id: &str, records: Vec<String>, label: Label) {
        *self.disk().file(id) = File {
            records,
            label,
            ..File::default()
        };
    }

    pub(crate) fn strike(&self, fault: Fault) {
        self.disk().faults.push(fault);
    }

    pub(crate) fn mend(&self) {
        self.disk().faults.clear();
    }

    pub(crate) fn delay_inboxes(&self, delay: Duration) {
        self.disk().inbox_delay = delay;
    }

    pub(crate) fn freeze(&self) {
        self.disk().frozen.push(self.process);
    }

    pub(crate) fn thaw(&self) {
        let mut disk = self.disk();
        let index = disk
            .frozen
            .iter()
            .position(|process| *process == self.process);
        disk.frozen.remove(index.unwrap());
        self.changed.notify_waiters();
    }

    pub(crate) fn lose_leases(&self) {
        for file in self.disk().files.values_mut() {
            file.lease.take_if(|(_, process)| *process == self.process);
        }
        self.changed.notify_waiters();
    }

    pub(crate) fn kill(&self) {
        self.freeze();
        self.lose_leases();
    }

    /// Ends every lease, and takes what was not synced.
    pub(crate) fn lose_power(&self) {
        for file in self.disk().files.values_mut() {
            file.records.truncate(file.synced.0);
            file.label = file.synced.1.clone();
            file.lease = None;
        }
        self.changed.notify_waiters();
    }

    /// Lets other tasks run, and completes only while this process is not frozen.
    pub(crate) async fn take_time(&self) {
        yield_now().await;
        self.until(|disk| !disk.frozen.contains(&self.process))
            .await;
    }

    fn disk(&self) -> MutexGuard<'_, Disk> {
        self.disk.lock().unwrap()
    }

    async fn until(&self, is_so: impl Fn(&mut Disk) -> bool) {
        loop {
            let changed = self.changed.notified();
            if is_so(&mut self.disk()) {
                return;
            }
            changed.await;
        }
    }
}

impl Disk {
    fn file(&mut self, id: &str) -> &mut File {
        self.files.entry(id.to_owned()).or_default()
    }

    fn fail_on(&mut self, fault: Fault) -> Result<(), Error> {
        match self.faults.iter().position(|other| *other == fault) {
            Some(index) => Err(Error::new(
                ErrorKind::Store,
                format!("{:?}", self.faults.remove(index)),
            )),
            None => Ok(()),
        }
    }
}

impl File {
    fn info(&self, id: &str) -> ConversationInfo {
        let info = ConversationInfo::new(id, self.label.clone());
        info.with_leased(self.lease.is_some())
            .with_inbox(!self.inbox.is_empty())
    }
}

#[async_trait]
impl Store for SharedStore {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.take_time().await;
        let mut disk = self.disk();
        Ok(disk
            .file(id)
            .records
            .get(from as usize..)
            .unwrap_or_default()
            .to_vec())
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        self.take_time().await;
        let mut disk = self.disk();
        if disk.file(id).lease.is_some() {
            return Err(Error::new(ErrorKind::Busy, "it is leased"));
        }
        disk.leases_given += 1;
        disk.acquired.push(id.to_owned());
        let number = disk.leases_given;
        disk.file(id).lease = Some((number, self.process));
        Ok(Box::new(SharedLease {
            store: self.clone(),
            id: id.to_owned(),
            number,
        }))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        let disk = self.disk();
        let used = disk
            .files
            .iter()
            .filter(|(_, file)| !file.records.is_empty());
        Ok(used.map(|(id, _)| id.clone()).collect())
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        let _lease = self.acquire(id).await?;
        *self.disk().file(id) = File::default();
        Ok(())
    }

    async fn post(&self, id: &str, item: &InboxItem) -> Result<(), Error> {
        self.take_time().await;
        self.disk().file(id).inbox.push(item.clone());
        self.changed.notify_waiters();
        self.became_due.notify_waiters();
        self.disk().fail_on(Fault::PostsAndFails)
    }

    async fn inbox(&self, id: &str) -> Result<Vec<InboxItem>, Error> {
        self.take_time().await;
        Ok(self.disk().file(id).inbox.clone())
    }

    async fn due(&self, query: &DueQuery) -> Result<Vec<ConversationInfo>, Error> {
        self.take_time().await;
        let disk = self.disk();
        Ok(query.pick(disk.files.iter().map(|(id, file)| file.info(id)).collect()))
    }

    async fn wait_for_due(&self) {
        tokio::select! {
            biased;
            () = self.became_due.notified() => {}
            () = sleep(POLL) => {}
        }
    }
}

struct SharedLease {
    store: SharedStore,
    id: String,
    number: u64,
}

impl SharedLease {
    fn holds(&self, disk: &mut Disk) -> bool {
        disk.file(&self.id).lease == Some((self.number, self.store.process))
    }

    fn add(&self, position: u64, mut records: Vec<String>, label: &Label) -> Result<(), Error> {
        let disk = &mut *self.store.disk();
        if !self.holds(disk) {
            return Err(Error::new(ErrorKind::Busy, "the lease is lost"));
        }
        if disk.file(&self.id).records.len() as u64 != position {
            return Err(Error::new(ErrorKind::Store, "the position is wrong"));
        }
        disk.fail_on(Fault::AppendFails)?;
        let whole = disk.fail_on(Fault::Tears);
        let file = disk.file(&self.id);
        file.label = label.clone();
        if whole.is_err() {
            records.truncate(1);
            // Nothing is known of a torn journal, so a worker must look at it.
            file.label = unfinished_label();
        }
        file.records.append(&mut records);
        if disk.fail_on(Fault::StoresAndLosesItsLease).is_err() {
            disk.file(&self.id).lease = None;
            return Err(Error::new(ErrorKind::Busy, "the lease is lost"));
        }
        whole.and_then(|()| disk.fail_on(Fault::StoresAndFails))
    }
}

/// The label that journal format 2 gave every conversation with work left.
pub(crate) fn unfinished_label() -> Label {
    let label =
        r#"{"waiting":false,"unfinished":true,"metadata":{},"created_at":null,"updated_at":null}"#;
    serde_json::from_str(label).unwrap()
}

#[async_trait]
impl Lease for SharedLease {
    async fn append(&self, _: u64, _: Vec<String>) -> Result<(), Error> {
        unreachable!("Fellow always appends with a label")
    }

    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        self.store.take_time().await;
        self.add(position, records, label)
    }

    async fn append_unless_cancelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<bool, Error> {
        self.store.take_time().await;
        if self
            .store
            .disk()
            .file(&self.id)
            .inbox
            .iter()
            .any(InboxItem::is_cancellation)
        {
            return Ok(false);
        }
        self.add(position, records, label).map(|()| true)
    }

    async fn wait_for_inbox(&self) {
        self.store
            .until(|disk| !disk.file(&self.id).inbox.is_empty())
            .await;
        let delay = self.store.disk().inbox_delay;
        if !delay.is_zero() {
            sleep(delay).await;
        }
    }

    async fn remove_from_inbox(&self, ids: &[String]) -> Result<(), Error> {
        self.store.take_time().await;
        let mut disk = self.store.disk();
        disk.fail_on(Fault::RemovalFails)?;
        disk.file(&self.id)
            .inbox
            .retain(|item| !ids.iter().any(|id| id == item.id()));
        Ok(())
    }

    async fn sync(&self) -> Result<(), Error> {
        self.store.take_time().await;
        let mut disk = self.store.disk();
        disk.fail_on(Fault::SyncFails)?;
        if !self.holds(&mut disk) {
            return Err(Error::new(ErrorKind::Busy, "the lease is lost"));
        }
        let file = disk.file(&self.id);
        file.synced = (file.records.len(), file.label.clone());
        Ok(())
    }

    async fn lost(&self) {
        let is_awake = |disk: &Disk| !disk.frozen.contains(&self.store.process);
        self.store
            .until(|disk| !self.holds(disk) && is_awake(disk))
            .await;
    }
}

impl Drop for SharedLease {
    fn drop(&mut self) {
        let mut disk = self.store.disk();
        if self.holds(&mut disk) {
            let file = disk.file(&self.id);
            file.lease = None;
            if file.label.is_unfinished() || !file.inbox.is_empty() {
                self.store.became_due.notify_waiters();
            }
        }
    }
}
