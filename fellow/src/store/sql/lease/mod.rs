//! The right to append to one conversation, and the task that keeps it alive.

mod claim;
mod term;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::database::{Database, Driver};
use crate::{
    error::Error,
    journal::Label,
    store::{
        Fence, Lease,
        wakes::{Holder, Wakes},
    },
};
use claim::Claim;
pub(super) use claim::busy;

pub(super) struct SqlLease<D> {
    claim: Arc<Claim<D>>,
    /// Shared with the keeper, so that a worker is woken only when the lease has been released.
    holder: Arc<Holder>,
    keeper: JoinHandle<()>,
    /// Dropping it makes the keeper release the lease.
    wanted: DropGuard,
}

impl<D: Driver> SqlLease<D> {
    pub(super) async fn acquire(
        database: Database<D>,
        wakes: Arc<Wakes>,
        id: String,
        lease_time: Duration,
    ) -> Result<Self, Error> {
        let claim = Arc::new(Claim::acquire(database, id, lease_time).await?);
        let holder = Arc::new(wakes.hold(&claim.id, claim.had_inbox));
        let unwanted = CancellationToken::new();
        let keeper = tokio::spawn(keep(claim.clone(), holder.clone(), unwanted.clone()));
        Ok(Self {
            claim,
            holder,
            keeper,
            wanted: unwanted.drop_guard(),
        })
    }

    async fn write(
        &self,
        position: u64,
        records: Vec<String>,
        label: Option<&Label>,
        fence: Fence,
    ) -> Result<bool, Error> {
        self.holder.note_append(label);
        self.claim.append(position, &records, label, fence).await
    }
}

#[async_trait]
impl<D: Driver> Lease for SqlLease<D> {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        let written = self.write(position, records, None, Fence::None);
        written.await.map(drop)
    }

    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        let written = self.write(position, records, Some(label), Fence::None);
        written.await.map(drop)
    }

    async fn append_unless_cancelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<bool, Error> {
        self.write(position, records, Some(label), Fence::Cancellation)
            .await
    }

    async fn wait_for_inbox(&self) {
        self.holder.wait_for_inbox(&self.claim.database).await;
    }

    async fn remove_from_inbox(&self, ids: &[String]) -> Result<(), Error> {
        self.claim.remove_from_inbox(ids).await
    }

    async fn lost(&self) {
        self.claim.term.over().await
    }

    async fn release(self: Box<Self>) {
        drop(self.wanted);
        // If the keeper was cut short, the lease expires.
        let _ = self.keeper.await;
    }
}

async fn keep(claim: Arc<Claim<impl Driver>>, _holder: Arc<Holder>, unwanted: CancellationToken) {
    unwanted.run_until_cancelled(renew_until_lost(&claim)).await;
    unwanted.cancelled().await;
    if let Err(error) = claim.release().await {
        tracing::warn!(%error, "a lease is left to expire");
    }
}

async fn renew_until_lost(claim: &Claim<impl Driver>) {
    let term = &claim.term;
    while !term.is_over() {
        // Each append extends the lease too, which puts the renewal off.
        if Instant::now() < term.renewal_due() {
            sleep_until(term.renewal_due()).await;
        } else if let Err(error) = claim.renew().await {
            tracing::warn!(%error, "a lease was not renewed");
            sleep(term.length / 30).await;
        }
    }
}
