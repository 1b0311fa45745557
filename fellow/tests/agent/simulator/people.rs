//! How people answer a question, whether it is stored or comes to an approver.

use fellow::{PendingCall, policy::Approval};
use serde_json::json;

use super::{
    order::{command_for, job_of},
    scenario::{Change, Job, Name, Payer, Scenario, Step, Verdict, Work},
    world::{Counted, World, WorldState},
};

/// The reason of a denial that takes back an approval.
pub(super) const SECOND_THOUGHTS: &str = "on second thoughts, no";

/// Picks one of the verdicts for this call, and tells the judge.
pub(super) fn answer(
    call: &PendingCall,
    verdicts: &[Verdict],
    is_stored: bool,
    payers: &[Payer],
    world: &World,
) -> Approval {
    let job = job_of(call.arguments()).and_then(|job| world.scenario.job(job));
    let job = job.expect("a pending call is for a job");
    let mut state = world.state();
    let turn = state.count(Counted::Questions, job.id) + job.id as usize;
    let verdict = verdicts[turn % verdicts.len()];
    let describe = || format!("{verdict:?}");
    state.trace.add("verdict", call.call_id(), describe);

    if matches!(verdict, Verdict::Approve | Verdict::Edit) && call.repeats_unknown_outcome() {
        for narrowed in narrowed_by(job, payers, &world.scenario, &state) {
            state.judge.allows_repeat_of(narrowed);
        }
    }
    let amount = call.arguments()["amount"].as_u64();
    match (verdict, amount) {
        (Verdict::Later, _) => Approval::Later,
        (Verdict::Deny, _) => {
            state.judge.sees_denial(call, job, is_stored);
            Approval::deny("not today")
        }
        (Verdict::Withdraw, _) => {
            state.judge.sees_denial(call, job, is_stored);
            Approval::deny(SECOND_THOUGHTS)
        }
        (Verdict::Edit, Some(amount)) if job.payer().is_some() => {
            let mut arguments = call.arguments().clone();
            arguments["amount"] = json!(amount - 1);
            state.judge.sees_approval(call, job, Some(amount - 1));
            state.edited.insert(job.id);
            Approval::with_arguments(arguments)
        }
        (Verdict::Approve | Verdict::Edit, _) => {
            state.judge.sees_approval(call, job, amount);
            Approval::Approve
        }
    }
}

/// The other jobs that may be done again unasked, once a repeat has been approved for this one. That
/// narrows the doubts about its command, which then no longer stop a call in other words, or
/// by another name.
fn narrowed_by<'a>(
    approved: &Job,
    payers: &[Payer],
    scenario: &'a Scenario,
    state: &WorldState,
) -> Vec<&'a Job> {
    let mut jobs = scenario.all_jobs();
    jobs.retain(|job| {
        let is_distinct = match job.work {
            Work::Pay { payer, .. } if payers[payer].name == Name::Second => return true,
            Work::Pay { payer, .. } => payers[payer].is_distinct,
            Work::Batch(_) => scenario.batches_are_distinct,
            _ => false,
        };
        let is_renamed = |step: &Step| matches!(step, Step::Deploy(payer, Change::Rename(Name::Second)) if Some(*payer) == job.payer());
let may_be_renamed = scenario.steps.iter().any(is_renamed);
let may_be_reworded = job.retries.in_other_words || state.edited.contains(&job.id);
        let has_that_command = command_for(job, payers) == command_for(approved, payers);
        has_that_command && (may_be_renamed || may_be_reworded && !is_distinct)
    });
    let was_begun = |job: &Job| {
        let mut parts = job.with_all_parts().into_iter();
        parts.any(|part| state.bank.times_paid(part.id) > 0)
    };
    jobs.retain(|job| job.id != approved.id && was_begun(job));
    jobs
}
