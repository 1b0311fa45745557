//! Which of the conversations that are due a worker takes next.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    time::{Duration, SystemTime},
};

use tokio::time::Instant;

use crate::store::ConversationInfo;

const FIRST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(60);

/// A value of the key by which conversations take turns.
type Tenant = Option<String>;

#[derive(Default)]
pub(super) struct Queue {
    tenants: BTreeMap<Tenant, Share>,
    running: HashMap<String, Tenant>,
    /// The conversations whose turns have come to nothing, such as those that cannot be read.
    resting: HashMap<String, Rest>,
    /// Those that the store has given although their turns had not ended.
    passed_over: HashSet<String>,
    turns_given: u64,
    /// Whether another worker has been first to one, in the backlog that there is now.
    is_contended: bool,
}

#[derive(Default)]
struct Share {
    /// Oldest first, each with the time at which it became due.
    due: VecDeque<(String, Option<SystemTime>)>,
    running: usize,
    last_turn: u64,
    /// Where its first conversation stood in the store's answer.
    place: usize,
}

struct Rest {
    length: Duration,
    until: Instant,
}

/// How a turn has gone.
#[derive(Clone, Copy)]
pub(super) enum Taken {
    Ran,
    ByAnother,
    ForNothing,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.tenants.values().all(|share| share.due.is_empty())
    }

    /// How many conversations it knows to wait for a turn.
    pub(super) fn len(&self) -> usize {
        self.tenants.values().map(|share| share.due.len()).sum()
    }

    /// When the oldest of those became due.
    pub(super) fn oldest(&self) -> Option<SystemTime> {
        self.tenants
            .values()
            .filter_map(|share| share.due.front()?.1)
            .min()
    }

    /// How many of the conversations that the store gives may be of no use.
    pub(super) fn resting(&self) -> usize {
        self.resting.len()
    }

    pub(super) fn has_rested(&self, id: &str) -> bool {
        self.resting.contains_key(id)
    }

    pub(super) fn was_passed_over(&self, id: &str) -> bool {
        self.passed_over.contains(id)
    }

    /// Replaces what it knows to be due.
    pub(super) fn refill(&mut self, due: &[ConversationInfo], turn_key: &str, now: Instant) {
        self.passed_over.clear();
        self.is_contended &= !due.is_empty();
        for share in self.tenants.values_mut() {
            share.due.clear();
        }
        for (place, info) in due.iter().enumerate() {
            let is_resting = self
                .resting
                .get(info.id())
                .is_some_and(|rest| now < rest.until);
            if self.running.contains_key(info.id()) {
                self.passed_over.insert(info.id().to_owned());
                continue;
            }
            if is_resting {
                continue;
            }
            let tenant = info.metadata().get(turn_key).cloned();
            let share = self.tenants.entry(tenant).or_default();
            if share.due.is_empty() {
                share.place = place;
            }
            share.due.push_back((info.id().to_owned(), info.due_at()));
        }
        self.tenants
            .retain(|_, share| share.running > 0 || !share.due.is_empty());
        let listed: HashSet<_> = due.iter().map(ConversationInfo::id).collect();
        self.resting.retain(|id, rest| {
            listed.contains(id.as_str())
                || self.running.contains_key(id)
                || now < rest.until + rest.length
        });
    }

    /// The next conversation of the tenant with the fewest runs, and then the longest wait.
    pub(super) fn take(&mut self) -> Option<String> {
        let waiting = self
            .tenants
            .iter_mut()
            .filter(|(_, share)| !share.due.is_empty());
        let (tenant, share) =
            waiting.min_by_key(|(_, share)| (share.running, share.last_turn, share.place))?;
        // Every worker gets the same list, and they would meet again at each of its conversations.
        let index = if self.is_contended {
            fastrand::usize(..share.due.len())
        } else {
            0
        };
        let (id, _) = share.due.remove(index)?;
        self.turns_given += 1;
        share.last_turn = self.turns_given;
        share.running += 1;
        self.running.insert(id.clone(), tenant.clone());
        Some(id)
    }

    pub(super) fn note_end(&mut self, id: String, taken: Taken, now: Instant) {
        let tenant = self.running.remove(&id);
        if let Some(share) = tenant.and_then(|tenant| self.tenants.get_mut(&tenant)) {
            share.running -= 1;
        }
        match taken {
            Taken::Ran => drop(self.resting.remove(&id)),
            Taken::ByAnother => self.is_contended = true,
            Taken::ForNothing => {
                let earlier = self.resting.get(&id).map(|rest| rest.length * 2);
                let length = earlier.unwrap_or(FIRST_REST).min(LONGEST_REST);
                let until = now + length;
                self.resting.insert(id, Rest { length, until });
            }
        }
    }
}
