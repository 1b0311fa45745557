//! How a call says which job it is for.

use serde_json::Value;

use super::scenario::{Job, JobId, Name, Payer, Promise, Work};

pub(super) const AMOUNT: u32 = 100;
pub(super) const SUB_AGENT: &str = "clerk";

/// The input of every command but a sub-agent.
#[fellow::input]
pub(super) struct Order {
    /// The job's number
    pub(super) job: JobId,
    /// How much to pay
    pub(super) amount: u32,
    /// Any words
    pub(super) memo: String,
}

pub(super) fn payer_name(index: usize, name: Name) -> String {
    match name {
        Name::First => format!("pay{index}"),
        Name::Second | Name::SecondWithWas => format!("charge{index}"),
    }
}

/// Whether the payer takes calls by this name.
pub(super) fn serves(index: usize, payer: &Payer, name: &str) -> bool {
    payer.name == Name::SecondWithWas || name == payer_name(index, payer.name)
}

pub(super) fn batch_name(promise: Promise) -> &'static str {
    match promise {
        Promise::Plain => "plain_batch",
        Promise::Idempotent => "idempotent_batch",
        Promise::Resumable => "resumable_batch",
    }
}

pub(super) fn command_for(job: &Job, payers: &[Payer]) -> String {
    match &job.work {
        Work::Pay { payer, .. } => payer_name(*payer, payers[*payer].name),
        Work::Look => "look".to_owned(),
        Work::Form => "form".to_owned(),
        Work::Batch(batch) => batch_name(batch.promise).to_owned(),
        Work::Delegate { .. } => SUB_AGENT.to_owned(),
    }
}

/// The arguments for a job, in the wording with this number.
pub(super) fn arguments_for(job: &Job, wording: usize) -> String {
    let id = job.id;
    match job.work {
        Work::Delegate { .. } => format!(r#"{{"task":"Do job {id}, take {wording}"}}"#),
        _ => format!(r#"{{"job":{id},"amount":{AMOUNT},"memo":"take {wording}"}}"#),
    }
}

/// The first job that a prompt, a task or a call's arguments name.
pub(super) fn job_named_in(text: &str) -> Option<JobId> {
    let (_, rest) = text.split_once("job")?;
    let rest = rest.trim_start_matches(['"', ':', ' ']);
    let end = rest.find(|c: char| !c.is_ascii_digit());
    rest[..end.unwrap_or(rest.len())].parse().ok()
}

pub(super) fn job_of(arguments: &Value) -> Option<JobId> {
    match arguments["task"].as_str() {
        Some(task) => job_named_in(task),
        None => arguments["job"].as_u64()?.try_into().ok(),
    }
}
