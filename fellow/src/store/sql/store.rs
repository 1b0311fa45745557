//! The store that `PostgresStore` and `SqliteStore` each wrap.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    database::{Database, Driver},
    find::find,
    inbox, labels,
    lease::{SqlLease, busy},
    poller::SqlPoller,
    records::{self, checked_id},
    row::Row,
    statement::Statement,
};
use crate::{
    error::{Error, ErrorKind},
    store::{
        ConversationInfo, ConversationPage, ConversationQuery, DueQuery, InboxItem, Lease, Store,
        backlog::Backlogs,
        wakes::Wakes,
        watchers::{Watch, Watchers},
    },
};

const LIST: &str = "SELECT id FROM fellow_conversations WHERE length > 0 ORDER BY id";

#[derive(Clone)]
pub(in crate::store) struct SqlStore<D> {
    database: Database<D>,
    pub(in crate::store) lease_time: Duration,
    /// Whether `find` first gives a label to each conversation that lacks one.
    pub(in crate::store) fills_in_labels: bool,
    watchers: Watchers,
    backlogs: Arc<Backlogs>,
    wakes: Arc<Wakes>,
}

impl<D: Driver> SqlStore<D> {
    pub(in crate::store) fn new(database: Database<D>, lease_time: Duration) -> Self {
        Self {
            database,
            lease_time,
            fills_in_labels: true,
            watchers: Watchers::default(),
            backlogs: Arc::default(),
            wakes: Arc::default(),
        }
    }
}

#[async_trait]
impl<D: Driver> Store for SqlStore<D> {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        records::read(&self.database, id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        let database = self.database.clone();
        let wakes = self.wakes.clone();
        let acquiring = SqlLease::acquire(database, wakes, id.to_owned(), self.lease_time);
        // In a task of its own, a lease that is granted after its caller has gone is still dropped,
        // and so released.
        let lease = tokio::spawn(acquiring).await.map_err(|error| {
            Error::new(ErrorKind::Store, "acquiring a lease was cut short").with_source(error)
        })?;
        Ok(Box::new(lease?))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        let statement = || Statement::new(LIST);
        let ids = self
            .database
            .read("list the conversations", statement, |row| row.bytes(0));
        Ok(ids.await?.into_iter().flat_map(String::from_utf8).collect())
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        let id = checked_id(id)?;
        let statement = || Statement::new(D::DIALECT.delete).bind(id);
        let is_leased = self
            .database
            .write("delete a conversation", statement, |row| row.flag(0));
        match is_leased.await?[..] {
            [true] => Err(busy(id)),
            _ => Ok(()),
        }
    }

    async fn find(&self, query: &ConversationQuery) -> Result<ConversationPage, Error> {
        if self.fills_in_labels {
            labels::fill_in(&self.database).await?;
        }
        find(&self.database, query).await
    }

    async fn read_when_changed(
        &self,
        id: &str,
        from: u64,
        known: u64,
    ) -> Result<Vec<String>, Error> {
        let id = checked_id(id)?.to_owned();
        let poller = || SqlPoller(self.database.clone());
        self.watchers.wait(Watch { id, from, known }, poller).await
    }

    async fn post(&self, id: &str, item: &InboxItem) -> Result<(), Error> {
        inbox::post(&self.database, id, item).await?;
        self.wakes.note_post(id);
        Ok(())
    }

    async fn inbox(&self, id: &str) -> Result<Vec<InboxItem>, Error> {
        inbox::read(&self.database, id).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Vec<ConversationInfo>, Error> {
        self.backlogs.due(&self.database, query).await
    }

    async fn wait_for_due(&self) {
        self.wakes.wait_for_due().await;
    }
}

/// Implements `Store` for a type whose field `inner` is a [`SqlStore`].
macro_rules! implement_store {
    ($store:ty) => {
        const _: () = {
            use $crate::{
                error::Error,
                store::{
                    ConversationInfo, ConversationPage, ConversationQuery, DueQuery, InboxItem,
                    Lease, Store,
                },
            };

            #[async_trait::async_trait]
            impl Store for $store {
                async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
                    self.inner.read(id, from).await
                }

                async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
                    self.inner.acquire(id).await
                }

                async fn list(&self) -> Result<Vec<String>, Error> {
                    self.inner.list().await
                }

                async fn delete(&self, id: &str) -> Result<(), Error> {
                    self.inner.delete(id).await
                }

                async fn find(&self, query: &ConversationQuery) -> Result<ConversationPage, Error> {
                    self.inner.find(query).await
                }

                async fn read_when_changed(
                    &self,
                    id: &str,
                    from: u64,
                    known: u64,
                ) -> Result<Vec<String>, Error> {
                    self.inner.read_when_changed(id, from, known).await
                }

                async fn post(&self, id: &str, item: &InboxItem) -> Result<(), Error> {
                    self.inner.post(id, item).await
                }

                async fn inbox(&self, id: &str) -> Result<Vec<InboxItem>, Error> {
                    self.inner.inbox(id).await
                }

                async fn due(&self, query: &DueQuery) -> Result<Vec<ConversationInfo>, Error> {
                    self.inner.due(query).await
                }

                async fn wait_for_due(&self) {
                    self.inner.wait_for_due().await;
                }
            }
        };
    };
}
pub(in crate::store) use implement_store;
