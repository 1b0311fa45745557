//! Wakes those who wait for a store: workers for what is due, and runs for their inboxes.
//!
//! What this process does wakes them at once. What other processes do is found by looking.

use std::{
    collections::HashMap,
    mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{
    error::Error,
    journal::{Label, Time},
    sync::lock,
};

/// The longest that a worker waits before it asks for what is due.
const DUE_INTERVAL: Duration = Duration::from_millis(100);

/// The pause between two looks at the inboxes of the conversations that this process holds.
const INBOX_INTERVAL: Duration = Duration::from_millis(50);

/// How a store looks at many inboxes at once.
pub(super) trait Inboxes: Clone + Send + Sync + 'static {
    /// Those of the ids whose inbox is not empty.
    fn filled(&self, ids: Vec<String>) -> impl Future<Output = Result<Vec<String>, Error>> + Send;
}

/// Shared by a store, its clones and their leases.
#[derive(Default)]
pub(super) struct Wakes {
    due: Notify,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    bells: HashMap<String, Arc<Bell>>,
    is_polled: bool,
}

/// Tells the holder of one lease about its inbox.
#[derive(Default)]
struct Bell {
    ring: Notify,
    is_listened_to: AtomicBool,
    was_posted_to: AtomicBool,
}

impl Wakes {
    pub(super) async fn wait_for_due(&self) {
        let _ = timeout(DUE_INTERVAL, self.due.notified()).await;
    }

    pub(super) fn note_post(&self, id: &str) {
        match lock(&self.held).bells.get(id) {
            Some(bell) => {
                bell.was_posted_to.store(true, SeqCst);
                bell.ring.notify_one();
            }
            None => self.due.notify_waiters(),
        }
    }

    /// Notes that a lease has begun. Drop the result once the next lease can be had.
    pub(super) fn hold(self: &Arc<Self>, id: &str, has_inbox: bool) -> Holder {
        let bell = Arc::<Bell>::default();
        if has_inbox {
            bell.ring.notify_one();
        }
        lock(&self.held).bells.insert(id.to_owned(), bell.clone());
        Holder {
            wakes: self.clone(),
            id: id.to_owned(),
            bell,
            leaves_it_due: AtomicBool::new(false),
        }
    }

    fn listening(&self) -> Vec<String> {
        let held = lock(&self.held);
        let bells = held.bells.iter();
        let listening = bells.filter(|(_, bell)| bell.is_listened_to.load(SeqCst));
        listening.map(|(id, _)| id.clone()).collect()
    }

    fn ring(&self, ids: &[String]) {
        let held = lock(&self.held);
        for bell in ids.iter().filter_map(|id| held.bells.get(id)) {
            bell.ring.notify_one();
        }
    }
}

/// One lease's share in the waking.
pub(super) struct Holder {
    wakes: Arc<Wakes>,
    id: String,
    bell: Arc<Bell>,
    leaves_it_due: AtomicBool,
}

impl Holder {
    pub(super) async fn wait_for_inbox(&self, inboxes: &impl Inboxes) {
        self.bell.is_listened_to.store(true, SeqCst);
        let was_polled = mem::replace(&mut lock(&self.wakes.held).is_polled, true);
        if !was_polled {
            tokio::spawn(Polling(self.wakes.clone()).run(inboxes.clone()));
        }
        self.bell.ring.notified().await;
    }

    /// Records without a label may have made the conversation due.
    pub(super) fn note_append(&self, label: Option<&Label>) {
        let has_come = |time| Time::from(time) <= Time::now();
        let is_due = label.is_none_or(|label| label.due_at().is_some_and(has_come));
        self.leaves_it_due.store(is_due, SeqCst);
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let bells = &mut lock(&self.wakes.held).bells;
        // The next lease may have begun already.
        let is_own = |bell| Arc::ptr_eq(bell, &self.bell);
        if bells.get(&self.id).is_some_and(is_own) {
            bells.remove(&self.id);
        }
        if self.leaves_it_due.load(SeqCst) || self.bell.was_posted_to.load(SeqCst) {
            self.wakes.due.notify_waiters();
        }
    }
}

/// The one task that looks at the inboxes, for as long as any holder listens.
struct Polling(Arc<Wakes>);

impl Polling {
    async fn run(self, inboxes: impl Inboxes) {
        loop {
            sleep(INBOX_INTERVAL).await;
            let ids = self.0.listening();
            if ids.is_empty() {
                return;
            }
            match inboxes.filled(ids).await {
                Ok(filled) => self.0.ring(&filled),
                Err(error) => tracing::debug!(%error, "the inboxes were not looked at"),
            }
        }
    }
}

impl Drop for Polling {
    /// The task may end with its runtime. Whoever still listens then waits anew, which starts another.
    fn drop(&mut self) {
        lock(&self.0.held).is_polled = false;
        self.0.ring(&self.0.listening());
    }
}
