//! Notices a model that makes the same calls, and gets the same results, again and again.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, Hash, Hasher},
};

use foldhash::{HashMap, HashMapExt};

use crate::message::{Call, Message};

const LONGEST_CYCLE: usize = 4;

#[derive(Default)]
pub(crate) struct Repeats {
    /// For each of the latest replies, newest first, the fingerprints of its calls with results,
    /// each with the number of replies that it has come up in.
    recent: VecDeque<HashMap<u64, usize>>,
    /// At `n`, how many replies in a row have repeated the one `n + 1` before them.
    streaks: [usize; LONGEST_CYCLE],
    /// Whether the model has been told about the present streak.
    pub(crate) warned: bool,
}

impl Repeats {
    pub(super) fn record(&mut self, calls: &[Call], results: &[Message]) {
        let mut latest = HashMap::with_capacity(calls.len());
        for call in calls.iter().zip(results).map(fingerprint) {
            let earlier = self.recent.iter().find_map(|earlier| earlier.get(&call));
            latest.insert(call, 1 + earlier.unwrap_or(&0));
        }
        let brings_news = latest.values().any(|&count| count == 1);
        for (streak, earlier) in self.streaks.iter_mut().zip(&self.recent) {
            let repeats = !brings_news && latest.keys().any(|call| earlier.contains_key(call));
            *streak = if repeats { *streak + 1 } else { 0 };
        }
        self.recent.truncate(LONGEST_CYCLE - 1);
        self.recent.push_front(latest);
        self.warned &= self.count() > 2;
    }

    /// In how many replies the most repeated call of the present cycle has been made.
    pub(crate) fn count(&self) -> usize {
        let rounds = self
            .streaks
            .iter()
            .zip(1..)
            .map(|(streak, cycle)| streak.div_ceil(cycle));
        let most_made = self.recent.front().and_then(|latest| latest.values().max());
        (1 + rounds.max().unwrap_or(0)).min(*most_made.unwrap_or(&1))
    }
}

fn fingerprint((call, result): (&Call, &Message)) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    (call.name(), call.arguments_hash(), result.text()).hash(&mut hasher);
    result
        .images()
        .for_each(|image| image.url().hash(&mut hasher));
    result
        .documents()
        .for_each(|document| document.base64().hash(&mut hasher));
    hasher.finish()
}
