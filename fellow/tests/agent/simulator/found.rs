//! The smallest scenarios for faults that only one seed in thousands runs into.

use super::{play::play, scenario::*, trace::Trace};

fn bill(id: JobId, mishaps: &[Ending]) -> Job {
    let mishap = |&ending| Mishap { after: 1, ending };
    Job {
        id,
        work: Work::Pay {
            payer: 0,
            failing_lookups: 0,
        },
        parts: Vec::new(),
        mishaps: mishaps.iter().map(mishap).collect(),
        retries: Retries {
            limit: 1,
            ..Retries::default()
        },
    }
}

fn batch(promise: Promise, parts: Vec<Job>, mishaps: &[Ending]) -> Job {
    let work = Work::Batch(Batch {
        promise,
        is_side_by_side: false,
        is_tolerant: false,
        thinks: false,
    });
    Job {
        work,
        parts,
        ..bill(1, mishaps)
    }
}

fn delegate(id: JobId, parts: Vec<Job>) -> Job {
    let work = Work::Delegate {
        quirks: vec![Some(Quirk::Eager)],
    };
    Job {
        work,
        parts,
        ..bill(id, &[])
    }
}

fn tolerant(mut job: Job) -> Job {
    if let Work::Batch(batch) = &mut job.work {
        batch.is_tolerant = true;
    }
    job
}

fn run() -> Step {
    Step::Run(RunPlan::default())
}

fn run_until(entries: usize, incident: Incident) -> Step {
    Step::Run(RunPlan {
        incidents: vec![(Moment::Entry(entries), incident)],
        ..RunPlan::default()
    })
}

fn rename(name: Name) -> Step {
    Step::Deploy(0, Change::Rename(name))
}

fn approve() -> Step {
    Step::Decide(vec![Verdict::Approve])
}

fn has_failing_lookups(job: &Job) -> bool {
    matches!(
        job.work,
        Work::Pay {
            failing_lookups: 1..,
            ..
        }
    )
}

/// The payer has a `reconcile` fn if the job says that one fails.
#[track_caller]
fn holds(guard: Guard, job: Job, steps: Vec<Step>) {
    let payer = Payer {
        kind: Kind::Plain,
        reconciles: job.with_all_parts().into_iter().any(has_failing_lookups),
        is_distinct: false,
        guard,
        name: Name::First,
    };
    let scenario = Scenario {
        storage: Storage::Immediate,
        is_forgetful: false,
        has_hook: false,
        batches_are_hasty: false,
        batches_are_distinct: false,
        payers: vec![payer],
        jobs: vec![job],
        quirks: Vec::new(),
        steps,
    };
    let played = play(&scenario, Trace::recording());
    assert!(
        played.violation.is_none(),
        "{}{:?}",
        played.trace,
        played.violation
    );
}

#[test]
fn a_batch_that_is_open_at_a_fork_names_what_it_has_paid() {
    let mut job = batch(Promise::Resumable, vec![bill(2, &[]), bill(3, &[])], &[]);
    job.retries.part_by_part = true;
    holds(
        Guard::Asks,
        job,
        vec![run(), approve(), run(), Step::Fork(1)],
    );
}

#[test]
fn a_call_that_is_denied_in_a_copy_is_not_retried_unasked() {
    let deny = Step::Decide(vec![Verdict::Deny]);
    let steps = vec![run_until(3, Incident::Crash), Step::Copy, run(), deny];
    holds(Guard::Allows, bill(1, &[]), steps);
}

#[test]
fn an_idempotent_handler_does_not_pay_again_under_a_new_name() {
    let job = batch(Promise::Idempotent, vec![bill(2, &[])], &[Ending::Crashes]);
    holds(Guard::Allows, job, vec![run(), rename(Name::Second), run()]);
}

#[test]
fn the_refusal_on_a_second_pass_says_what_the_first_has_paid() {
    let mut job = tolerant(batch(
        Promise::Resumable,
        vec![bill(2, &[])],
        &[Ending::Crashes],
    ));
    job.retries.part_by_part = true;
    holds(Guard::Allows, job, vec![run(), rename(Name::Second), run()]);
}

#[test]
fn a_crash_does_not_take_the_refusal_on_a_second_pass() {
    let promises = [Promise::Resumable, Promise::Idempotent];
    for (promise, entries) in promises
        .into_iter()
        .flat_map(|it| (0..4).map(move |count| (it, count)))
    {
        let job = batch(promise, vec![bill(2, &[])], &[Ending::Crashes]);
        let second_pass = run_until(entries, Incident::Crash);
        holds(
            Guard::Allows,
            job,
            vec![run(), rename(Name::Second), second_pass],
        );
    }
}

#[test]
fn a_continued_batch_asks_before_it_repeats_a_payment_that_an_approver_had_changed() {
    let job = batch(Promise::Resumable, vec![bill(2, &[Ending::Hangs])], &[]);
    let edit = Step::Decide(vec![Verdict::Edit]);
    holds(Guard::Asks, job, vec![run(), edit, run(), approve()]);
}

#[test]
fn a_handler_that_succeeds_names_what_a_call_of_its_own_had_paid_before_it_was_cut_short() {
    let delegate = delegate(2, vec![bill(3, &[])]);
    let mut job = tolerant(batch(Promise::Plain, vec![delegate], &[]));
    job.retries.part_by_part = true;
    for entries in 0..14 {
        let failing = run_until(entries, Incident::Store(StoreFault::StoresAndFails));
        holds(Guard::Allows, job.clone(), vec![failing]);
    }
}

#[test]
fn news_that_another_sub_agent_has_heard_still_stops_the_retry_of_its_own() {
    let form = |id| Job {
        work: Work::Form,
        ..bill(id, &[])
    };
    let lost = Job {
        work: Work::Pay {
            payer: 0,
            failing_lookups: 1,
        },
        ..bill(6, &[Ending::SaysUnknown])
    };
    let hears = delegate(2, vec![form(3), bill(4, &[])]);
    let retries = delegate(5, vec![lost, form(7), form(8)]);
    let mut job = batch(Promise::Resumable, vec![hears, retries], &[]);
    if let Work::Batch(batch) = &mut job.work {
        batch.is_side_by_side = true;
    }
    job.parts[0].work = Work::Delegate { quirks: Vec::new() };
    holds(Guard::Allows, job, vec![run(), approve(), run(), approve()]);
}

#[test]
fn a_retry_that_waits_in_the_background_takes_the_result_that_is_found_meanwhile() {
    let toggle = Step::Deploy(0, Change::ToggleIdempotent);
    let prompt = Step::Push(1);
    let steps = vec![
        toggle,
        run(),
        approve(),
        run(),
        Step::Settle,
        prompt,
        run(),
        approve(),
    ];
    holds(
        Guard::AsksInBackground,
        bill(1, &[Ending::SaysUnknown]),
        steps,
    );
}

/// A bill whose first call is lost before the bank has it.
fn unpaid_bill(id: JobId) -> Job {
    let mut bill = bill(id, &[Ending::Panics]);
    bill.mishaps[0].after = 0;
    bill.retries.after_a_fork = true;
    bill
}

#[test]
fn a_settlement_after_a_rewind_clears_the_batch_above_it() {
    let mut job = batch(Promise::Idempotent, vec![unpaid_bill(2)], &[]);
    job.retries.limit = 0;
    job.retries.after_a_fork = true;
    holds(
        Guard::Allows,
        job,
        vec![run(), Step::Rewind(0), Step::Settle],
    );
}

#[test]
fn a_fork_is_not_halted_by_a_run_that_a_rewind_has_left_behind() {
    let stopped = Step::Run(RunPlan {
        start: Start::Prompt(1),
        max_steps: Some(0),
        ..RunPlan::default()
    });
    let steps = vec![run(), stopped, Step::Rewind(1), Step::Fork(1)];
    holds(Guard::Allows, bill(1, &[]), steps);
}

#[test]
fn a_settlement_clears_the_continuations_at_every_level() {
    let mut inner = batch(Promise::Idempotent, vec![unpaid_bill(3)], &[]);
    inner.id = 2;
    let mut job = batch(Promise::Resumable, vec![inner], &[]);
    job.retries.limit = 2;
    let two_tries = Step::Run(RunPlan {
        max_steps: Some(2),
        ..RunPlan::default()
    });
    holds(Guard::Allows, job, vec![two_tries, Step::Settle]);
}
