//! A store in memory that fails in every way that the contract of `Store` allows.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fellow::{ConversationInfo, ConversationStatus, Error, ErrorKind, Label, Lease, Store};
use tokio::{sync::Notify, task::yield_now, time::sleep};

use super::{
    scenario::{Incident, Storage, StoreFault},
    world::World,
};

const STALL: Duration = Duration::from_secs(7);

#[derive(Clone)]
pub(super) struct FaultyStore {
    world: Arc<World>,
    disk: Arc<Mutex<Disk>>,
    changed: Arc<Notify>,
    yields: bool,
}

#[derive(Default)]
struct Disk {
    files: BTreeMap<String, File>,
    leases_given: u64,
    /// The incidents of this run, each with the number of entries that are stored before it.
    planned: Vec<(usize, Incident)>,
    stored_in_this_run: usize,
    /// The faults that have struck, and that no write has met yet.
    faults: Vec<StoreFault>,
}

#[derive(Default)]
struct File {
    records: Vec<String>,
    synced: usize,
    lease: Option<u64>,
    /// The label that came with the last record, unless that write failed.
    label: Option<Label>,
}

impl FaultyStore {
    pub(super) fn new(world: &Arc<World>) -> Self {
        Self {
            world: world.clone(),
            disk: Arc::default(),
            changed: Arc::default(),
            yields: world.scenario.storage == Storage::Yielding,
        }
    }

    /// The same store, for a reader that must never wait for it.
    pub(super) fn without_yields(&self) -> Self {
        Self {
            yields: false,
            ..self.clone()
        }
    }

    fn records(&self, id: &str, from: usize) -> Vec<String> {
        let disk = self.disk();
        let records = disk.files.get(id).and_then(|file| file.records.get(from..));
        records.unwrap_or_default().to_vec()
    }

    /// The ids of the calls whose start is recorded, and not taken back.
    pub(super) fn started_calls(&self, id: &str) -> BTreeSet<String> {
        let mut started = BTreeSet::new();
        for record in &self.disk().file(id).records {
            let id_after = |start| Some(record.strip_prefix(start)?.split_once('"')?.0);
            if let Some(id) = id_after(r#"{"type":"call_started","id":""#) {
                started.insert(id.to_owned());
            } else if let Some(id) = id_after(r#"{"type":"call_not_started","id":""#) {
                started.remove(id);
            }
        }
        started
    }

    pub(super) fn status(&self, id: &str) -> Option<ConversationStatus> {
        let label = self.disk().file(id).label.clone()?;
        Some(ConversationInfo::new(id, label).status())
    }

    /// Mends what is broken, and counts entries from here for these incidents.
    pub(super) fn plan(&self, incidents: Vec<(usize, Incident)>) {
        let mut disk = self.disk();
        disk.planned = incidents;
        disk.stored_in_this_run = 0;
        disk.faults.clear();
    }

    pub(super) fn strike(&self, fault: StoreFault) {
        match fault {
            StoreFault::LosesLease => self.end_leases(),
            _ => self.disk().faults.push(fault),
        }
    }

    pub(super) fn end_leases(&self) {
        for file in self.disk().files.values_mut() {
            file.lease = None;
        }
        self.changed.notify_waiters();
    }

    pub(super) fn lose_what_is_not_synced(&self) {
        for file in self.disk().files.values_mut() {
            file.records.truncate(file.synced);
            file.label = None;
        }
    }

    fn disk(&self) -> MutexGuard<'_, Disk> {
        self.disk.lock().unwrap()
    }

    async fn take_time(&self) {
        if self.yields {
            yield_now().await;
        }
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

    /// Lets the incidents happen that are planned before the next entry.
    async fn before_entry(&self) {
        while let Some(incident) = self.next_incident() {
            self.world.raise(incident);
            sleep(Duration::from_millis(1)).await;
        }
        if self.meets(StoreFault::Stalls) {
            sleep(STALL).await;
        }
    }

    fn next_incident(&self) -> Option<Incident> {
        let mut disk = self.disk();
        let now = disk.stored_in_this_run;
        let index = disk.planned.iter().position(|(due, _)| *due == now)?;
        Some(disk.planned.remove(index).1)
    }

    /// Whether this fault has struck. All but a full disk pass once they are met.
    fn meets(&self, fault: StoreFault) -> bool {
        let faults = &mut self.disk().faults;
        let has_struck = faults.contains(&fault);
        if has_struck && fault != StoreFault::FillsUp {
            faults.retain(|other| *other != fault);
        }
        has_struck
    }

    fn fail_on(&self, fault: StoreFault) -> Result<(), Error> {
        if self.meets(fault) {
            return Err(Error::new(ErrorKind::Store, "the disk has failed"));
        }
        Ok(())
    }
}

impl Disk {
    fn file(&mut self, id: &str) -> &mut File {
        self.files.entry(id.to_owned()).or_default()
    }
}

#[fellow::async_trait]
impl Store for FaultyStore {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.take_time().await;
        Ok(self.records(id, from as usize))
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        self.take_time().await;
        let mut disk = self.disk();
        if disk.file(id).lease.is_some() {
            return Err(Error::new(ErrorKind::Busy, "it is leased"));
        }
        disk.leases_given += 1;
        let number = disk.leases_given;
        disk.file(id).lease = Some(number);
        Ok(Box::new(FaultyLease {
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

    async fn read_when_changed(
        &self,
        id: &str,
        from: u64,
        known: u64,
    ) -> Result<Vec<String>, Error> {
        let has_changed = |disk: &mut Disk| disk.file(id).records.len() as u64 != known;
        self.until(has_changed).await;
        self.read(id, from).await
    }
}

struct FaultyLease {
    store: FaultyStore,
    id: String,
    number: u64,
}

impl FaultyLease {
    fn holds(&self, disk: &mut Disk) -> bool {
        disk.file(&self.id).lease == Some(self.number)
    }

    fn add(&self, position: u64, record: String) -> Result<(), Error> {
        let mut disk = self.store.disk();
        if !self.holds(&mut disk) {
            return Err(Error::new(ErrorKind::Busy, "the lease is lost"));
        }
        let records = &mut disk.file(&self.id).records;
        if records.len() as u64 != position {
            return Err(Error::new(ErrorKind::Store, "the position is wrong"));
        }
        self.store.world.state().trace.add_entry(&record);
        records.push(record);
        disk.stored_in_this_run += 1;
        self.store.changed.notify_waiters();
        Ok(())
    }
}

#[fellow::async_trait]
impl Lease for FaultyLease {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        self.store.take_time().await;
        for (position, record) in (position..).zip(records) {
            self.store.before_entry().await;
            self.store.fail_on(StoreFault::Tears)?;
            self.store.fail_on(StoreFault::FillsUp)?;
            self.add(position, record)?;
        }
        self.store.fail_on(StoreFault::StoresAndFails)
    }

    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        self.store.disk().file(&self.id).label = None;
        self.append(position, records).await?;
        self.store.disk().file(&self.id).label = Some(label.clone());
        Ok(())
    }

    async fn sync(&self) -> Result<(), Error> {
        self.store.take_time().await;
        self.store.fail_on(StoreFault::SyncFails)?;
        let mut disk = self.store.disk();
        let file = disk.file(&self.id);
        file.synced = file.records.len();
        Ok(())
    }

    async fn lost(&self) {
        self.store.until(|disk| !self.holds(disk)).await;
    }
}

impl Drop for FaultyLease {
    fn drop(&mut self) {
        let mut disk = self.store.disk();
        if self.holds(&mut disk) {
            disk.file(&self.id).lease = None;
        }
    }
}
