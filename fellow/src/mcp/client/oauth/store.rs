//! Where a user's tokens are kept.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use crate::{error::Error, sync::lock};

/// Keeps one user's OAuth tokens: a record for each MCP server.
///
/// `server` is the server's whole URL, and a record is JSON that only Fellow needs to read. Keep
/// both as you would a password. A record also notes what the server last asked for, so there can
/// be one before the user has signed in.
#[async_trait]
pub trait TokenStore: Send + Sync + 'static {
    /// The record that was last saved. This is called before each request, without the lock.
    async fn load(&self, server: &str) -> Result<Option<String>, Error>;

    /// Replaces the record in one step, so that `load` never sees a part of it.
    async fn save(&self, server: &str, record: &str) -> Result<(), Error>;

    /// Deletes the record, if there is one.
    async fn delete(&self, server: &str) -> Result<(), Error>;

    /// Waits until nobody else holds this server's lock, in any process that shares the records.
    /// The lock is held until the value is dropped.
    ///
    /// Fellow holds it while it changes a record. Many refresh tokens work only once, and a second
    /// use signs the user out.
    async fn lock(&self, server: &str) -> Result<Box<dyn Send>, Error>;
}

/// A [`TokenStore`] that forgets its tokens when the process ends. Clones share them.
#[derive(Clone, Default)]
pub struct MemoryTokenStore(Arc<Mutex<HashMap<String, Slot>>>);

#[derive(Default)]
struct Slot {
    record: Option<String>,
    lock: Arc<tokio::sync::Mutex<()>>,
}

impl MemoryTokenStore {
    /// A store without tokens.
    pub fn new() -> Self {
        Self::default()
    }

    fn with_slot<T>(&self, server: &str, access: impl FnOnce(&mut Slot) -> T) -> T {
        access(lock(&self.0).entry(server.to_owned()).or_default())
    }
}

#[async_trait]
impl TokenStore for MemoryTokenStore {
    async fn load(&self, server: &str) -> Result<Option<String>, Error> {
        Ok(self.with_slot(server, |slot| slot.record.clone()))
    }

    async fn save(&self, server: &str, record: &str) -> Result<(), Error> {
        self.with_slot(server, |slot| slot.record = Some(record.to_owned()));
        Ok(())
    }

    async fn delete(&self, server: &str) -> Result<(), Error> {
        self.with_slot(server, |slot| slot.record = None);
        Ok(())
    }

    async fn lock(&self, server: &str) -> Result<Box<dyn Send>, Error> {
        let lock = self.with_slot(server, |slot| slot.lock.clone());
        Ok(Box::new(lock.lock_owned().await))
    }
}

impl fmt::Debug for MemoryTokenStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryTokenStore").finish_non_exhaustive()
    }
}
