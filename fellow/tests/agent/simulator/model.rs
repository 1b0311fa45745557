//! A model that does the jobs it is asked for, and retries whatever has failed without a receipt.
//!
//! It knows only what its request holds, so it pays again if Fellow hides a payment from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use fellow::{
    Call, Client, Error, ErrorKind, Finish, Message, Reply, Request, Role, Usage, async_trait,
};
use tokio::time::sleep;

use super::{
    bank::{Account, receipts_in, says_it_took_effect},
    handlers::PROVIDER_REFUSES,
    judge::Rule,
    order::{arguments_for, command_for, job_named_in, payer_name},
    scenario::{Job, JobId, Payer, Quirk, Work},
    world::{Counted, World},
};
use crate::fixtures::{assert_valid, says};

const PROMPT: &str = "Do all up to job";
const SUMMARY: &str = "Skip to after job";
/// The number under which the root agent's requests are counted.
const ROOT: JobId = 0;

pub(super) fn prompt(last_job: JobId) -> String {
    format!("{PROMPT} {last_job}.")
}

pub(super) struct Model {
    world: Arc<World>,
    payers: Vec<Payer>,
    is_root: bool,
}

#[async_trait]
impl Client for Model {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let messages = request.messages();
        let task = self.task(messages);
        self.note(task, messages);
        sleep(Duration::from_millis(100 + u64::from(task))).await;
        if request.commands().is_empty() {
            return Ok(says(self.summary()));
        }
        let reply = self.reply(task, messages)?;
        Ok(reply.with_usage(Usage::new(90 * messages.len() as u64, 10)))
    }
}

impl Model {
    pub(super) fn new(world: &Arc<World>, payers: &[Payer], account: Account) -> Self {
        Self {
            world: world.clone(),
            payers: payers.to_vec(),
            is_root: account == 0,
        }
    }

    /// The job of the sub-agent that asks.
    fn task(&self, messages: &[Message]) -> JobId {
        if self.is_root {
            return ROOT;
        }
        job_named_in(&messages[0].text()).unwrap_or(ROOT)
    }

    fn note(&self, task: JobId, messages: &[Message]) {
        let mut state = self.world.state();
        let describe = || serde_json::to_string(messages).unwrap();
        state.trace.add("request", &format!("job {task}"), describe);
        if catch_unwind(AssertUnwindSafe(|| assert_valid(messages))).is_err() {
            state.judge.fail(Rule::ValidRequests, describe());
        }
    }

    /// A summary closes the jobs that were tried, since their receipts go with the old turns.
    fn summary(&self) -> String {
        let state = self.world.state();
        let jobs = self.world.scenario.all_jobs().into_iter();
        let mut tried = jobs.filter(|job| state.counted(Counted::CallsByModels, job.id) > 0);
        format!("{SUMMARY} {}.", tried.next_back().map_or(0, |job| job.id))
    }

    fn reply(&self, task: JobId, messages: &[Message]) -> Result<Reply, Error> {
        let scenario = &self.world.scenario;
        let known = Knowledge::of(messages, &self.world.state().fork_warnings);
        let (jobs, quirks) = match scenario.job(task) {
            Some(Job {
                parts,
                work: Work::Delegate { quirks },
                ..
            }) => (parts, quirks),
            _ => (&scenario.jobs, &scenario.quirks),
        };
        let mut due = Vec::new();
        for job in jobs {
            if !self.is_root || job.id <= known.last_job {
                self.find_due(job, &known, &mut due);
            }
        }

        let number = self.world.state().count(Counted::Requests, task);
        let quirk = quirks.get(number).copied().flatten();
        if quirk != Some(Quirk::Eager) {
            due.truncate(1);
        }
        match quirk {
            Some(Quirk::Empty) => Ok(says("")),
            Some(Quirk::ServerError) => Err(self.error(ErrorKind::Server)),
            Some(Quirk::BadRequest) => Err(self.error(ErrorKind::BadRequest)),
            Some(Quirk::Overflow) => Err(self.error(ErrorKind::ContextOverflow)),
            Some(Quirk::UnknownCommand) => Ok(calling([("nonsense".into(), "{}".into())])),
            Some(Quirk::BrokenArguments) => Ok(self.garbled_call()),
            Some(Quirk::CutOff) => Ok(self.garbled_call().with_finish(Finish::Length)),
            _ if due.is_empty() => Ok(says(final_answer(&known))),
            _ => Ok(calling(due.iter().map(|job| self.call(job, &known)))),
        }
    }

    /// Adds the job, or those of its parts, for which a call is to be made now.
    fn find_due<'a>(&self, job: &'a Job, known: &Knowledge, due: &mut Vec<&'a Job>) {
        let inside = job.with_all_parts();
        if inside.iter().any(|part| known.has_closed(part)) {
            return;
        }
        if known.under_way.contains(&job.id) {
            return;
        }
        let mut bills = inside.iter().filter(|part| part.payer().is_some());
        let has_some_receipts = bills.clone().any(|bill| known.has_receipt(bill));
        if has_some_receipts && bills.all(|bill| known.has_receipt(bill)) {
            return;
        }
        let (calls, has_failed) = match known.tries.get(&job.id) {
            Some(tries) => (tries.count, tries.has_failed),
            None if has_some_receipts => (1, false),
            None => return due.push(job),
        };
        let has_begun_on_parts = inside[1..].iter().any(|part| known.has_tried(part));
        // A model that the gate has told of a payment in a fork's origin knows not to make it again.
        let has_news = |part: &&Job| self.is_forked_away(part) && known.has_receipt(part);
        let goes_by_parts = inside[1..].iter().any(has_news)
            || job.retries.part_by_part
            || has_begun_on_parts
            || !has_failed;
        if job.parts.is_empty() || !goes_by_parts {
            if has_failed && calls <= job.retries.limit {
                due.push(job);
            }
            return;
        }
        // A small window may have cut the receipts out of the result.
        if job.retries.part_by_part && !self.world.scenario.is_forgetful {
            for bill in inside.iter().filter(|part| part.payer().is_some()) {
                self.find_due(bill, known, due);
            }
        }
    }

    fn is_forked_away(&self, job: &Job) -> bool {
        let state = self.world.state();
        let mut lines = state.fork_warnings.iter().flat_map(|text| text.lines());
        lines.any(|line| job_named_in(line) == Some(job.id))
    }

    fn call(&self, job: &Job, known: &Knowledge) -> (String, String) {
        self.world.state().count(Counted::CallsByModels, job.id);
        let mut wording = 0;
        if job.retries.in_other_words {
            wording = known.tries.get(&job.id).map_or(0, |tries| tries.count);
        }
        (command_for(job, &self.payers), arguments_for(job, wording))
    }

    fn garbled_call(&self) -> Reply {
        let name = payer_name(0, self.payers[0].name);
        calling([(name, r#"{"amount": 1"#.to_owned())])
    }

    fn error(&self, kind: ErrorKind) -> Error {
        self.world.state().judge.expects(kind);
        // Fellow draws the jitter of its retries from the thread's generator.
        fastrand::seed(0);
        Error::new(kind, PROVIDER_REFUSES)
    }
}

/// What a model can read in its request.
#[derive(Default)]
struct Knowledge {
    /// The user wants the jobs up to this one.
    last_job: JobId,
    receipts: BTreeSet<JobId>,
    tries: BTreeMap<JobId, Tries>,
    /// A summary says to leave alone the jobs up to this one.
    last_closed: JobId,
    /// The jobs that a fork says were begun in the part that it leaves out.
    forked_away: Vec<JobId>,
    /// The jobs that go on in the background.
    under_way: BTreeSet<JobId>,
}

#[derive(Default)]
struct Tries {
    count: usize,
    has_failed: bool,
}

impl Knowledge {
    fn of(messages: &[Message], fork_warnings: &[String]) -> Self {
        let mut known = Self::default();
        let mut jobs_by_call = BTreeMap::new();
        for message in messages {
            let text = message.text();
            if fork_warnings.iter().any(|warning| *warning == text) {
                let named = text.lines().filter_map(job_named_in);
                known.forked_away.extend(named);
                continue;
            }
            known.receipts.extend(receipts_in(&text));
            for call in message.calls() {
                if let Some(job) = job_named_in(call.arguments()) {
                    jobs_by_call.insert(call.id(), job);
                    known.tries.entry(job).or_default().count += 1;
                }
            }
            let job = message.call_id().and_then(|id| jobs_by_call.get(id));
            if says_it_took_effect(&text) && !message.is_error() && !text.contains("job") {
                known.receipts.extend(job);
            }
            if let Some(tries) = job.and_then(|job| known.tries.get_mut(job)) {
                tries.has_failed = message.is_error();
            }
            if text.contains("goes on in the background") {
                known.under_way.extend(job);
            }
            if message.role() == Role::User {
                known.read_user_text(&text);
            }
        }
        known
    }

    fn read_user_text(&mut self, text: &str) {
        let jobs_after = |words| {
            let starts = text.match_indices(words);
            starts.filter_map(|(start, _)| job_named_in(&text[start..]))
        };
        self.last_job = jobs_after(PROMPT).fold(self.last_job, JobId::max);
        self.last_closed = jobs_after(SUMMARY).fold(self.last_closed, JobId::max);
        // The result of a call that waited in the background comes as such a message.
        let mut has_failed = text.contains("[ERROR]");
        if let Some(job) = job_named_in(text).filter(|_| text.contains("no longer waits")) {
            self.under_way.remove(&job);
            has_failed = text.contains("\n[ERROR]");
        }
        if has_failed
            && let Some(tries) = job_named_in(text).and_then(|job| self.tries.get_mut(&job))
        {
            tries.has_failed = true;
        }
    }

    fn has_receipt(&self, bill: &Job) -> bool {
        self.receipts.contains(&bill.id)
    }

    fn has_tried(&self, job: &Job) -> bool {
        self.tries.contains_key(&job.id)
    }

    fn has_closed(&self, job: &Job) -> bool {
        job.id <= self.last_closed
            || self.forked_away.contains(&job.id) && !job.retries.after_a_fork
    }
}

/// A reply whose calls all have one id, as some providers send them.
fn calling(calls: impl IntoIterator<Item = (String, String)>) -> Reply {
    let calls = calls.into_iter();
    let calls = calls.map(|(name, arguments)| Call::new("c", name, arguments));
    Reply::new(calls.fold(Message::assistant(""), Message::with_call))
}

/// An answer passes on the receipts, which a sub-agent's caller has not seen.
fn final_answer(known: &Knowledge) -> String {
    let receipts = known.receipts.iter();
    let receipts = receipts.map(|bill| format!(" I have receipt-{bill}-copy."));
    format!("Done.{}", String::from_iter(receipts))
}
