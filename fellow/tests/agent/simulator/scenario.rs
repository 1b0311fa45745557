//! All that a seed decides. It is plain data, so that a failing scenario can be shrunk and printed.

/// Jobs are numbered from 1, each before those inside it.
pub(super) type JobId = u32;

#[derive(Debug, Clone)]
pub(super) struct Scenario {
    pub(super) storage: Storage,
    /// Whether the root agent has so small a window that its turns are summarized.
    pub(super) is_forgetful: bool,
    pub(super) has_hook: bool,
    /// Whether a batch times out sooner than a payment inside it does.
    pub(super) batches_are_hasty: bool,
    /// Whether the batches are `distinct_by` their job.
    pub(super) batches_are_distinct: bool,
    pub(super) payers: Vec<Payer>,
    pub(super) jobs: Vec<Job>,
    /// What goes wrong with each of the root model's first replies.
    pub(super) quirks: Vec<Option<Quirk>>,
    pub(super) steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Storage {
    None,
    Immediate,
    /// The store lets other tasks run in each of its methods.
    Yielding,
}

/// A command that pays a bill. Each agent has its own, which draws on that agent's account.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Payer {
    pub(super) kind: Kind,
    pub(super) reconciles: bool,
    /// Whether it is `distinct_by` its job.
    pub(super) is_distinct: bool,
    pub(super) guard: Guard,
    pub(super) name: Name,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    Idempotent,
    Repeatable,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Name {
    First,
    /// A deploy has renamed it, and has not said what it `was`.
    Second,
    SecondWithWas,
}

/// What the policy says about a payer's calls.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Guard {
    Allows,
    Asks,
    AsksInBackground,
    Denies,
}

/// Something that the user wants done, and for which a model or a handler makes a call.
#[derive(Debug, Clone)]
pub(super) struct Job {
    pub(super) id: JobId,
    pub(super) work: Work,
    pub(super) parts: Vec<Job>,
    /// What goes wrong each of the first times that its handler runs.
    pub(super) mishaps: Vec<Mishap>,
    pub(super) retries: Retries,
}

#[derive(Debug, Clone)]
pub(super) enum Work {
    /// Pays the bill that has the job's number. The first lookups by `reconcile` may fail.
    Pay {
        payer: usize,
        failing_lookups: usize,
    },
    /// A read-only call.
    Look,
    /// A call that the host answers.
    Form,
    /// A handler that calls the job's parts.
    Batch(Batch),
    /// A sub-agent whose model calls the job's parts.
    Delegate { quirks: Vec<Option<Quirk>> },
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Batch {
    pub(super) promise: Promise,
    pub(super) is_side_by_side: bool,
    /// Whether it succeeds although one of its parts has failed.
    pub(super) is_tolerant: bool,
    /// Whether it first asks a side question, and writes a note and a plan.
    pub(super) thinks: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Promise {
    Plain,
    Idempotent,
    Resumable,
}

/// How a handler ends after it has done this much: paid or not, or called so many parts.
#[derive(Debug, Clone, Copy)]
pub(super) struct Mishap {
    pub(super) after: usize,
    pub(super) ending: Ending,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Fails,
    FailsFatally,
    SaysUnknown,
    /// It returns an `io::Error` that tells of a timeout or a reset.
    LosesConnection,
    Hangs,
    Panics,
    Crashes,
}

/// How a model goes about a job that has failed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Retries {
    pub(super) limit: usize,
    pub(super) in_other_words: bool,
    /// It calls the parts that have no receipt itself, and not the whole job again.
    pub(super) part_by_part: bool,
    /// It does not heed what a fork says has happened.
    pub(super) after_a_fork: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Quirk {
    /// It makes all the calls that it can in one reply.
    Eager,
    Empty,
    CutOff,
    BrokenArguments,
    UnknownCommand,
    ServerError,
    BadRequest,
    Overflow,
}

/// An act of the host.
#[derive(Debug, Clone)]
pub(super) enum Step {
    Run(RunPlan),
    /// Adds a prompt for the jobs up to this one, without a run.
    Push(JobId),
    /// Gives the pending calls these verdicts, in turn.
    Decide(Vec<Verdict>),
    /// Asks the bank about each unknown outcome, and settles it.
    Settle,
    /// Lets more than a day pass, after which the bank has forgotten its idempotency keys.
    WaitADay,
    /// Opens the conversation anew.
    Reopen,
    /// Goes on in a fork that keeps at most so many prompts.
    Fork(usize),
    /// Goes back to at most so many prompts, and asks for all the jobs.
    Rewind(usize),
    /// Goes on in a copy, after the original has carried out the calls that were open.
    Copy,
    /// Moves the conversation to another id.
    Move,
    /// Replaces one payer.
    Deploy(usize, Change),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Change {
    Rename(Name),
    ToggleIdempotent,
    ToggleReconcile,
    Guard(Guard),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Approve,
    /// Approves a payment with another amount.
    Edit,
    Deny,
    /// Approves, and takes that back before the next run.
    Withdraw,
    Later,
}

#[derive(Debug, Clone, Default)]
pub(super) struct RunPlan {
    pub(super) start: Start,
    pub(super) reading: Reading,
    /// The verdicts of the run's approver. Without any, it has none.
    pub(super) approver: Vec<Verdict>,
    pub(super) max_steps: Option<usize>,
    pub(super) incidents: Vec<(Moment, Incident)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Start {
    #[default]
    Resume,
    OneStep,
    /// A prompt for the jobs up to this one.
    Prompt(JobId),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Reading {
    #[default]
    Awaited,
    Streamed,
    Spawned,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Moment {
    /// When the run has stored so many entries and is about to store another. Entries are counted,
    /// and not writes, so that a seed means the same however Fellow batches them.
    Entry(usize),
    Millisecond(u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Incident {
    Crash,
    /// A crash that also takes what was not synced.
    PowerCut,
    /// The host drops the run, and keeps its handle.
    Drop,
    Cancel,
    Stop,
    Steer(JobId),
    Store(StoreFault),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum StoreFault {
    Stalls,
    /// One write fails, after any first part of it.
    Tears,
    /// All writes fail, until the run has ended.
    FillsUp,
    StoresAndFails,
    SyncFails,
    LosesLease,
}

impl Scenario {
    pub(super) fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.iter().find_map(|job| job.find(id))
    }

    pub(super) fn all_jobs(&self) -> Vec<&Job> {
        self.jobs.iter().flat_map(Job::with_all_parts).collect()
    }
}

impl Job {
    pub(super) fn find(&self, id: JobId) -> Option<&Job> {
        if self.id == id {
            return Some(self);
        }
        self.parts.iter().find_map(|part| part.find(id))
    }

    pub(super) fn with_all_parts(&self) -> Vec<&Job> {
        let mut jobs = vec![self];
        jobs.extend(self.parts.iter().flat_map(Job::with_all_parts));
        jobs
    }

    pub(super) fn payer(&self) -> Option<usize> {
        match self.work {
            Work::Pay { payer, .. } => Some(payer),
            _ => None,
        }
    }
}
