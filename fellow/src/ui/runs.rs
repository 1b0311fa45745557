//! The runs that this process has under way, by the ids of their conversations.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use crate::{Run, RunControl, error::cause_chain, sync::lock};

/// Has a slot for each conversation that a request or a run is using.
#[derive(Default)]
pub(super) struct Runs(Mutex<HashMap<String, Weak<Slot>>>);

#[derive(Default)]
pub(super) struct Slot {
    /// Held from the look for a run until the start of one, so that two requests start only one.
    pub(super) turn: tokio::sync::Mutex<()>,
    run: Mutex<Weak<RunControl>>,
}

impl Runs {
    pub(super) fn slot(&self, id: &str) -> Arc<Slot> {
        let mut slots = lock(&self.0);
        if let Some(slot) = slots.get(id).and_then(Weak::upgrade) {
            return slot;
        }
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
            // The room makes the next sweep wait for as many new slots as this one kept.
            let kept = slots.len();
            slots.reserve(kept);
        }
        let slot = Arc::default();
        slots.insert(id.to_owned(), Arc::downgrade(&slot));
        slot
    }
}

impl Slot {
    pub(super) fn running(&self) -> Option<RunControl> {
        lock(&self.run).upgrade().as_deref().cloned()
    }

    pub(super) async fn until_free(&self) {
        if let Some(run) = self.running() {
            let mut events = run.events();
            while events.next().await.is_some() {}
        }
    }

    pub(super) fn spawn(self: &Arc<Self>, run: Run) -> RunControl {
        let run = run.spawn();
        let control = run.control();
        let registered = Arc::new(run.control());
        *lock(&self.run) = Arc::downgrade(&registered);
        let slot = self.clone();
        tokio::spawn(async move {
            if let Err(error) = run.await {
                let conversation = registered.conversation().id();
                tracing::error!(
                    conversation,
                    error = cause_chain(&error),
                    "a chat's run failed"
                );
            }
            drop(registered);
            drop(slot);
        });
        control
    }
}
