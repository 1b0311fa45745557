//! All that outlives a crash, apart from the store.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::mpsc::UnboundedSender;

use super::{
    bank::Bank,
    judge::{Judge, Rule},
    scenario::{Incident, JobId, Scenario},
    trace::Trace,
};

pub(super) struct World {
    pub(super) scenario: Scenario,
    state: Mutex<WorldState>,
}

#[derive(Default)]
pub(super) struct WorldState {
    pub(super) bank: Bank,
    pub(super) judge: Judge,
    pub(super) trace: Trace,
    /// What forks have told the model about the part that they leave out.
    pub(super) fork_warnings: Vec<String>,
    /// The jobs whose calls an approver has changed.
    pub(super) edited: BTreeSet<JobId>,
    /// The bills that `reconcile` could not find out about in this run.
    pub(super) failed_lookups: Vec<JobId>,
    /// Reaches the host while it attends a run.
    pub(super) alarm: Option<UnboundedSender<Incident>>,
    counts: BTreeMap<(Counted, JobId), usize>,
}

/// Things are counted by job, so that the order of calls that run side by side decides nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Counted {
    CallsByModels,
    HandlerRuns,
    Lookups,
    Questions,
    Requests,
}

impl World {
    pub(super) fn new(scenario: Scenario, trace: Trace) -> Arc<Self> {
        let state = Mutex::new(WorldState {
            trace,
            ..WorldState::default()
        });
        Arc::new(Self { scenario, state })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, WorldState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn fail(&self, rule: Rule, details: String) {
        self.state().judge.fail(rule, details);
    }

    /// Has the host bring the incident about, as soon as the caller waits for anything.
    pub(super) fn raise(&self, incident: Incident) {
        if let Some(alarm) = &self.state().alarm {
            let _ = alarm.send(incident);
        }
    }
}

impl WorldState {
    /// Counts one more, and gives how many there were before it.
    pub(super) fn count(&mut self, what: Counted, job: JobId) -> usize {
        let count = self.counts.entry((what, job)).or_default();
        *count += 1;
        *count - 1
    }

    pub(super) fn has_run_a_handler(&self) -> bool {
        let mut counted = self.counts.keys();
        counted.any(|(what, _)| matches!(what, Counted::HandlerRuns | Counted::Lookups))
    }

    pub(super) fn counted(&self, what: Counted, job: JobId) -> usize {
        self.counts.get(&(what, job)).copied().unwrap_or(0)
    }
}
