//! The simulator's second half: two workers finish a few conversations, while hosts send to them from
//! other processes, and while processes are killed, frozen and drained.
//!
//! A seed decides a [`plan`]. The [`service`] has the commands and the model, the [`stage`] takes the
//! acts, and the [`verdict`] holds the journals against what the hosts were told.

mod plan;
mod service;
mod stage;
mod verdict;

use std::panic::{AssertUnwindSafe, catch_unwind};

use plan::Plan;

use super::{failures, play::new_runtime, seeds};

/// What the plan has broken, if anything, and all its journals.
fn play(plan: &Plan) -> (Option<String>, String) {
    fastrand::seed(0);
    let played = catch_unwind(AssertUnwindSafe(|| {
        new_runtime().block_on(stage::play(plan))
    }));
    played.unwrap_or_else(|_| (Some("panic: see above".to_owned()), String::new()))
}

fn rule_of(fault: &str) -> String {
    fault.split(':').next().unwrap_or_default().to_owned()
}

/// Leaves out each act that the plan does not need in order to break the rule.
fn shrink(mut plan: Plan, rule: &str) -> Plan {
    for index in (0..plan.acts.len()).rev() {
        let mut smaller = plan.clone();
        smaller.acts.remove(index);
        if play(&smaller)
            .0
            .is_some_and(|fault| rule_of(&fault) == rule)
        {
            plan = smaller;
        }
    }
    plan
}

#[test]
fn every_seed_of_a_fleet_keeps_the_rules() {
    // Each has many runs, so it takes one seed in five.
    let all = seeds();
    let share = all.start..all.start + (all.end - all.start).div_ceil(5);
    let failures = failures(share, |seed| Some(rule_of(&play(&plan::plan(seed)).0?)));
    if let Some((seed, rule)) = failures.first() {
        let smallest = shrink(plan::plan(*seed), rule);
        let (fault, journals) = play(&smallest);
        let first = &failures[..failures.len().min(20)];
        panic!(
            "{journals}\n{smallest:?}\n\nFELLOW_SIM_SEED={seed}: {fault:?}\n{} fail: {first:?}",
            failures.len()
        );
    }
}

#[test]
fn a_fleets_seed_always_gives_the_same_journals_and_the_seeds_reach_far() {
    let mut all = String::new();
    for seed in 0..60 {
        let journals = || play(&plan::plan(seed)).1;
        let first = journals();
        if seed < 15 {
            assert_eq!(first, journals(), "seed {seed}");
        }
        all += &first;
    }
    crate::fixtures::assert_has(
        &all,
        &[
            r#""cause":"cancelled""#,
            r#""cause":"stopped""#,
            r#""stop":"drained""#,
            r#""takes_signal""#,
            r#""type":"dismissed""#,
            r#""type":"start_refused""#,
            r#""type":"steering_prompted""#,
            "approval has run out",
            r#""in_background":true"#,
            "no signal came in time",
        ],
    );
}
