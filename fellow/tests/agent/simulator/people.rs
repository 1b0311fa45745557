//! How people answer a question, whether it is stored or comes to an approver.

use fellow::{PendingCall, policy::Approval};
use serde_json::json;

use super::{
    order::job_of,
    scenario::Verdict,
    world::{Counted, World},
};

/// Picks one of the verdicts for this call, and tells the judge.
pub(super) fn answer(
    call: &PendingCall,
    verdicts: &[Verdict],
    is_stored: bool,
    world: &World,
) -> Approval {
    let job = job_of(call.arguments()).and_then(|job| world.scenario.job(job));
    let job = job.expect("a pending call is for a job");
    let mut state = world.state();
    let turn = state.count(Counted::Questions, job.id) + job.id as usize;
    let verdict = verdicts[turn % verdicts.len()];
    let describe = || format!("{verdict:?}");
    state.trace.add("verdict", call.id(), describe);

    let amount = call.arguments()["amount"].as_u64();
    match (verdict, amount) {
        (Verdict::Later, _) => Approval::Later,
        (Verdict::Deny, _) => {
            state.judge.sees_denial(call, job, is_stored);
            Approval::deny("not today")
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
