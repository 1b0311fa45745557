//! Makes a failing scenario as small as it can be while it still fails.

use super::scenario::*;

pub(super) fn shrink(mut scenario: Scenario, fails: impl Fn(&Scenario) -> bool) -> Scenario {
    while let Some(smaller) = smaller_scenarios(&scenario).into_iter().find(&fails) {
        scenario = smaller;
    }
    scenario
}

/// Collects copies of a value, each with one simplification.
struct Variants<'a, T> {
    original: &'a T,
    found: Vec<T>,
}

impl<'a, T: Clone> Variants<'a, T> {
    fn of(original: &'a T) -> Self {
        let found = Vec::new();
        Self { original, found }
    }

    fn add(&mut self, simplify: impl FnOnce(&mut T)) {
        let mut copy = self.original.clone();
        simplify(&mut copy);
        self.found.push(copy);
    }

    /// Adds a copy in which the field has its simplest value, unless it has that already.
    fn reset<V: PartialEq>(&mut self, field: impl Fn(&mut T) -> &mut V, simplest: V) {
        let mut copy = self.original.clone();
        if *field(&mut copy) != simplest {
            *field(&mut copy) = simplest;
            self.found.push(copy);
        }
    }
}

fn smaller_scenarios(scenario: &Scenario) -> Vec<Scenario> {
    let mut variants = Variants::of(scenario);
    for steps in smaller_lists(&scenario.steps, smaller_steps) {
        variants.add(|copy| copy.steps = steps);
    }
    for jobs in smaller_lists(&scenario.jobs, smaller_jobs) {
        variants.add(|copy| copy.jobs = jobs);
    }
    for quirks in shorter_lists(&scenario.quirks) {
        variants.add(|copy| copy.quirks = quirks);
    }
    for index in 0..scenario.payers.len() {
        variants.reset(|copy| &mut copy.payers[index].kind, Kind::Plain);
        variants.reset(|copy| &mut copy.payers[index].is_distinct, false);
        variants.reset(|copy| &mut copy.payers[index].reconciles, false);
        variants.reset(|copy| &mut copy.payers[index].guard, Guard::Allows);
    }
    variants.reset(|copy| &mut copy.storage, Storage::Immediate);
    variants.reset(|copy| &mut copy.is_forgetful, false);
    variants.reset(|copy| &mut copy.has_hook, false);
    variants.reset(|copy| &mut copy.batches_are_hasty, false);
    variants.reset(|copy| &mut copy.batches_are_distinct, false);
    variants.found
}

fn smaller_steps(step: &Step) -> Vec<Step> {
    let Step::Run(plan) = step else {
        return Vec::new();
    };
    let mut variants = Variants::of(plan);
    for incidents in shorter_lists(&plan.incidents) {
        variants.add(|copy| copy.incidents = incidents);
    }
    variants.reset(|copy| &mut copy.approver, Vec::new());
    variants.reset(|copy| &mut copy.max_steps, None);
    variants.reset(|copy| &mut copy.start, Start::Resume);
    variants.reset(|copy| &mut copy.reading, Reading::Awaited);
    variants.found.into_iter().map(Step::Run).collect()
}

fn smaller_jobs(job: &Job) -> Vec<Job> {
    let mut variants = Variants::of(job);
    variants.found.extend(job.parts.iter().cloned());
    for parts in smaller_lists(&job.parts, smaller_jobs) {
        variants.add(|copy| copy.parts = parts);
    }
    for mishaps in shorter_lists(&job.mishaps) {
        variants.add(|copy| copy.mishaps = mishaps);
    }
    for work in simpler_work(&job.work) {
        variants.add(|copy| copy.work = work);
    }
    if job.retries.limit > 0 {
        variants.add(|copy| copy.retries.limit -= 1);
    }
    variants.reset(|copy| &mut copy.retries.in_other_words, false);
    variants.reset(|copy| &mut copy.retries.part_by_part, false);
    variants.reset(|copy| &mut copy.retries.after_a_fork, false);
    variants.found
}

fn simpler_work(work: &Work) -> Vec<Work> {
    match work {
        Work::Delegate { quirks } => {
            let shorter = shorter_lists(quirks).into_iter();
            shorter.map(|quirks| Work::Delegate { quirks }).collect()
        }
        Work::Batch(batch) => {
            let mut variants = Variants::of(batch);
            variants.reset(|copy| &mut copy.is_side_by_side, false);
            variants.reset(|copy| &mut copy.is_tolerant, false);
            variants.reset(|copy| &mut copy.thinks, false);
            variants.found.into_iter().map(Work::Batch).collect()
        }
        Work::Pay { .. } | Work::Look | Work::Form => Vec::new(),
    }
}

fn shorter_lists<T: Clone>(list: &[T]) -> Vec<Vec<T>> {
    let without = |index| [&list[..index], &list[index + 1..]].concat();
    (0..list.len()).rev().map(without).collect()
}

/// The list without each item, and then with each item made smaller.
fn smaller_lists<T: Clone>(list: &[T], smaller_items: fn(&T) -> Vec<T>) -> Vec<Vec<T>> {
    let mut lists = shorter_lists(list);
    for (index, item) in list.iter().enumerate() {
        for smaller in smaller_items(item) {
            let mut copy = list.to_vec();
            copy[index] = smaller;
            lists.push(copy);
        }
    }
    lists
}
