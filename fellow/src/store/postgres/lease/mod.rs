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

use super::database::Database;
use crate::{error::Error, journal::Label, store::Lease};
use claim::Claim;
pub(super) use claim::busy;

pub(super) struct PostgresLease {
    claim: Arc<Claim>,
    keeper: JoinHandle<()>,
    /// Dropping it makes the keeper release the lease.
    wanted: DropGuard,
}

impl PostgresLease {
    pub(super) async fn acquire(
        database: Database,
        id: String,
        lease_time: Duration,
    ) -> Result<Self, Error> {
        let claim = Arc::new(Claim::acquire(database, id, lease_time).await?);
        let unwanted = CancellationToken::new();
        let keeper = tokio::spawn(keep(claim.clone(), unwanted.clone()));
        Ok(Self {
            claim,
            keeper,
            wanted: unwanted.drop_guard(),
        })
    }
}

#[async_trait]
impl Lease for PostgresLease {
    async fn append(&self, position: u64, records: Vec<String>) -> Result<(), Error> {
        self.claim.append(position, &records, None).await
    }

    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        self.claim.append(position, &records, Some(label)).await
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

async fn keep(claim: Arc<Claim>, unwanted: CancellationToken) {
    unwanted.run_until_cancelled(renew_until_lost(&claim)).await;
    unwanted.cancelled().await;
    if let Err(error) = claim.release().await {
        tracing::warn!(%error, "a lease is left to expire");
    }
}

async fn renew_until_lost(claim: &Claim) {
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
