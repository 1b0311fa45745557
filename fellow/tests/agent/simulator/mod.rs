//! A deterministic simulator: whatever models, hosts and accidents do, a bill is paid once.
//!
//! A seed decides a [`scenario`]. The [`host`] takes its steps through the public API on a paused
//! clock, and the [`judge`] holds what happens against the [`bank`]. A seed that fails is shrunk,
//! and printed with its [`trace`]. The [`fleet`] does the same with workers, inboxes and waits.
//!
//! | Variable | Does |
//! | --- | --- |
//! | `FELLOW_SIM_SEED` | Plays only this seed. |
//! | `FELLOW_SIM_FIRST`, `FELLOW_SIM_COUNT` | Play so many seeds, from this one on. |
//! | `FELLOW_SIM_TRACES` | Writes each seed's trace into this folder, to compare two builds. |

mod agents;
mod attend;
mod bank;
mod fleet;
mod found;
mod generate;
mod handlers;
mod history;
mod host;
mod judge;
mod model;
mod order;
mod people;
mod play;
mod rehearsal;
mod scenario;
#[cfg(feature = "scripts")]
mod scripts;
mod shrink;
mod store;
mod table;
mod trace;
mod watcher;
mod world;

use std::{collections::BTreeMap, env, fs, ops::Range, path::Path, thread};

use judge::Rule;
use play::play;
use trace::Trace;

use crate::fixtures::assert_has;

const QUICK_SHARE: u64 = 500;

fn seeds() -> Range<u64> {
    let number = |name| Some(env::var(name).ok()?.parse::<u64>().expect(name));
    if let Some(seed) = number("FELLOW_SIM_SEED") {
        return seed..seed + 1;
    }
    let first = number("FELLOW_SIM_FIRST").unwrap_or(0);
    first..first + number("FELLOW_SIM_COUNT").unwrap_or(QUICK_SHARE)
}

/// The rule that this seed breaks, if any.
fn try_seed(seed: u64) -> Option<Rule> {
    let scenario = generate::scenario(seed);
    let Some(folder) = env::var_os("FELLOW_SIM_TRACES") else {
        return Some(play(&scenario, Trace::default()).violation?.rule);
    };
    let played = play(&scenario, Trace::recording());
    fs::write(Path::new(&folder).join(format!("{seed}.txt")), played.trace).unwrap();
    Some(played.violation?.rule)
}

/// The seeds that fail, in order. They are played on all cores.
fn failures<R: Ord + Send>(
    seeds: Range<u64>,
    try_seed: impl Fn(u64) -> Option<R> + Sync,
) -> Vec<(u64, R)> {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let play_share = |offset| -> Vec<_> {
        let share = seeds.clone().skip(offset).step_by(threads);
        share
            .filter_map(|seed| Some((seed, try_seed(seed)?)))
            .collect()
    };
    let mut failures: Vec<_> = thread::scope(|scope| {
        let spawn = |offset| scope.spawn(move || play_share(offset));
        let workers: Vec<_> = (0..threads).map(spawn).collect();
        workers
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    failures.sort();
    failures
}

/// The smallest scenario that breaks the same rule as the seed does, with its trace.
fn explain(seed: u64, rule: Rule) -> String {
    let smallest = shrink::shrink(generate::scenario(seed), |scenario| {
        let violation = play(scenario, Trace::default()).violation;
        violation.is_some_and(|violation| violation.rule == rule)
    });
    let played = play(&smallest, Trace::recording());
    let details = played.violation.map(|violation| violation.details);
    format!(
        "{}\n{smallest:?}\n\nFELLOW_SIM_SEED={seed} breaks {rule:?}: {}",
        played.trace,
        details.unwrap_or_default()
    )
}

fn tally(failures: &[(u64, Rule)]) -> String {
    let mut by_rule: BTreeMap<Rule, Vec<u64>> = BTreeMap::new();
    for &(seed, rule) in failures {
        by_rule.entry(rule).or_default().push(seed);
    }
    let lines = by_rule.iter().map(|(rule, seeds)| {
        let first = &seeds[..seeds.len().min(20)];
        format!("{} seeds fail {rule:?}: {first:?}\n", seeds.len())
    });
    lines.collect()
}

#[test]
fn every_seed_keeps_the_rules() {
    let failures = failures(seeds(), try_seed);
    if let Some(&(seed, rule)) = failures.first() {
        panic!("{}\n{}", explain(seed, rule), tally(&failures));
    }
}

#[test]
fn a_seed_always_gives_the_same_trace_and_the_seeds_reach_far() {
    let mut traces = String::new();
    for seed in 0..100 {
        let trace = || play(&generate::scenario(seed), Trace::recording()).trace;
        let first = trace();
        assert_eq!(first, trace(), "seed {seed}");
        traces += &first;
    }
    assert_has(
        &traces,
        &[
            r#""type":"approval_given""#,
            r#""type":"approval_denied""#,
            r#""type":"branched""#,
            r#""type":"notice""#,
            r#""type":"outcome_supplied""#,
            r#""type":"plan""#,
            r#""type":"result_supplied""#,
            r#""type":"rewound""#,
            r#""type":"steering""#,
            r#""type":"summary""#,
            r#""in_background":true"#,
            r#""repeats_unknown_outcome":true"#,
        ],
    );
}
