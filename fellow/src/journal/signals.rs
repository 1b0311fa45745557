//! The signals that have come, and that no wait has taken yet.

use std::collections::{HashMap, HashSet, VecDeque};

use super::record::Time;

#[derive(Default)]
pub(crate) struct Signals {
    /// By name, oldest first.
    kept: HashMap<String, VecDeque<Kept>>,
    count: usize,
    /// The name and the key of every signal that had one.
    keys: HashSet<(String, String)>,
}

struct Kept {
    value: String,
    sent: Time,
}

impl Signals {
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn count_of(&self, name: &str) -> usize {
        self.kept.get(name).map_or(0, VecDeque::len)
    }

    pub(crate) fn has_seen(&self, name: &str, key: &str) -> bool {
        self.keys.contains(&(name.to_owned(), key.to_owned()))
    }

    /// Whether the next signal of this name was sent by then.
    pub(crate) fn has_one(&self, name: &str, by: Time) -> bool {
        self.next_sent(name).is_some_and(|sent| sent <= by)
    }

    pub(super) fn next_sent(&self, name: &str) -> Option<Time> {
        Some(self.kept.get(name)?.front()?.sent)
    }

    pub(super) fn keep(&mut self, name: &str, value: &str, key: Option<&str>, sent: Time) {
        self.keys
            .extend(key.map(|key| (name.to_owned(), key.to_owned())));
        let value = value.to_owned();
        let of_that_name = self.kept.entry(name.to_owned()).or_default();
        of_that_name.push_back(Kept { value, sent });
        self.count += 1;
    }

    /// Gives the value of the next signal of this name.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        let of_that_name = self.kept.get_mut(name)?;
        let signal = of_that_name.pop_front()?;
        if of_that_name.is_empty() {
            self.kept.remove(name);
        }
        self.count -= 1;
        Some(signal.value)
    }
}
