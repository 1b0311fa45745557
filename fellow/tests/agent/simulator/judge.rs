//! The rules that must hold. The judge believes the bank and the host, and not Fellow's keys.

use std::collections::{BTreeMap, BTreeSet};

use fellow::{ConversationStatus, Error, ErrorKind, Outcome, PendingCall, Stop};

use super::{
    bank::Bank,
    history::CallKey,
    order::Order,
    scenario::{Guard, Job, JobId, Kind, Payer},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    /// No bill is paid twice without an approval that is marked as a repeat.
    PaidOnce,
    /// A call is asked about as a repeat only where the gate's table says so.
    NoNeedlessQuestions,
    /// A payment's call succeeds only with a receipt for its own bill, which the bank has paid.
    TrueReceipts,
    /// No result denies its call's payment, and a failure names the payments beneath it.
    TheTruth,
    /// Nothing denied runs, and what needs an approval runs only as it was approved.
    Consent,
    ValidRequests,
    /// A journal opens again, and says what the handle that wrote it says.
    JournalReopens,
    WatchEqualsStream,
    /// A run ends or waits, and an act of the host fails, only for a reason that the scenario gave.
    StatedReasons,
    /// A conversation's status agrees with how its last run ended.
    TrueStatus,
    /// Whatever a conversation has been through, a rehearsal of it runs no handler and changes nothing.
    HarmlessRehearsals,
    NoPanics,
}

#[derive(Debug, Clone)]
pub(super) struct Violation {
    pub(super) rule: Rule,
    pub(super) details: String,
}

#[derive(Default)]
pub(super) struct Judge {
    violation: Option<Violation>,
    /// The host's last word on each call.
    answers: BTreeMap<CallKey, Answer>,
    /// The calls whose handlers have run, and those of them that have paid.
    handled: BTreeSet<CallKey>,
    paid: BTreeSet<CallKey>,
    /// The calls that had started before a deploy, whose policies had their say then.
    started_earlier: BTreeSet<CallKey>,
    /// The calls that have paid in the original of this copy.
    paid_in_the_original: BTreeSet<CallKey>,
    /// How often leave has been given to pay a bill again.
    repeats_allowed: BTreeMap<JobId, usize>,
    /// The errors and stops for which the current run has been given a reason.
    expected_errors: Vec<ErrorKind>,
    expected_stops: Vec<Stop>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Answer {
    Approved { amount: Option<u64> },
    Denied { is_stored: bool },
}

impl Judge {
    pub(super) fn fail(&mut self, rule: Rule, details: String) {
        self.violation.get_or_insert(Violation { rule, details });
    }

    pub(super) fn violation(&self) -> Option<&Violation> {
        self.violation.as_ref()
    }

    pub(super) fn sees_approval(&mut self, call: &PendingCall, job: &Job, amount: Option<u64>) {
        let key = (call.call_id().to_owned(), job.id);
        self.answers.insert(key, Answer::Approved { amount });
        if call.repeats_unknown_outcome() {
            self.allows_repeat_of(job);
        }
    }

    /// Gives leave for each of the job's bills to be paid once more.
    pub(super) fn allows_repeat_of(&mut self, job: &Job) {
        for bill in job.with_all_parts() {
            *self.repeats_allowed.entry(bill.id).or_default() += 1;
        }
    }

    pub(super) fn sees_denial(&mut self, call: &PendingCall, job: &Job, is_stored: bool) {
        let key = (call.call_id().to_owned(), job.id);
        self.answers.insert(key, Answer::Denied { is_stored });
    }

    /// An accident can take an approver's denial before it is stored.
    pub(super) fn sees_accident(&mut self) {
        let unstored = Answer::Denied { is_stored: false };
        self.answers.retain(|_, answer| *answer != unstored);
    }

    /// No answer counts in a fork or a copy, whose own calls may have the ids of the original's.
    fn sees_branch(&mut self) {
        self.answers.clear();
        self.paid.clear();
    }

    /// A fork knows nothing of what the original of a copy has done.
    pub(super) fn sees_fork(&mut self) {
        for (_, bill) in std::mem::take(&mut self.paid_in_the_original) {
            *self.repeats_allowed.entry(bill).or_default() += 1;
        }
        self.sees_branch();
    }

    pub(super) fn sees_deploy(&mut self, started: impl Iterator<Item = CallKey>) {
        self.started_earlier.extend(started);
    }

    /// For a copy, around the run in which the original carries out its open calls.
    pub(super) fn sees_original_begin(&mut self) {
        self.paid.clear();
    }

    pub(super) fn sees_original_end(&mut self) {
        self.paid_in_the_original.append(&mut self.paid);
        self.sees_branch();
    }

    /// A copy cannot know what its original goes on to do. So a new call may pay the same bill there,
    /// unless a person has refused the copy of the original's call.
    fn is_unaware_of_the_original(&mut self, call: &CallKey) -> bool {
        let mut originals = self.paid_in_the_original.iter();
        let original = originals.find(|original| {
            let is_refused = matches!(self.answers.get(original), Some(Answer::Denied { .. }));
            original.1 == call.1 && *original != call && !is_refused
        });
        let original = original.cloned();
        original.is_some_and(|original| self.paid_in_the_original.remove(&original))
    }

    pub(super) fn sees_handler(&mut self, call: CallKey) {
        if let Some(Answer::Denied { .. }) = self.answers.get(&call) {
            self.fail(Rule::Consent, format!("{call:?} runs, and was denied"));
        }
        self.handled.insert(call);
    }

    pub(super) fn sees_payer(&mut self, call: &CallKey, order: &Order, guard: Guard) {
        let amount = Some(u64::from(order.amount));
        let answer = self.answers.get(call).copied();
        let has_consent = match (guard, answer) {
            (Guard::Denies, _) => false,
            (Guard::Allows, _) => true,
            _ if self.started_earlier.contains(call) => true,
            (_, answer) => answer == Some(Answer::Approved { amount }),
        };
        if !has_consent {
            let details = format!("{call:?} pays {amount:?} under {guard:?}, after {answer:?}");
            self.fail(Rule::Consent, details);
        }
    }

    pub(super) fn sees_payment(&mut self, call: CallKey, payer: Payer, bank: &Bank) {
        let bill = call.1;
        let is_unaware = self.is_unaware_of_the_original(&call);
        let is_new_call = self.paid.insert(call);
        let repeats = self.repeats_allowed.entry(bill).or_default();
        let times = bank.times_paid(bill);
        // A new call of a repeatable command needs nobody's leave.
        if is_unaware || payer.kind == Kind::Repeatable && is_new_call && times > 1 {
            *repeats += 1;
        }
        if times > 1 + *repeats {
            let details = format!("bill {bill} is paid {times} times, with {repeats} approved");
            self.fail(Rule::PaidOnce, details);
        }
    }

    pub(super) fn was_handled(&self, call: &CallKey) -> bool {
        self.handled.contains(call)
    }

    pub(super) fn has_paid(&self, call: &CallKey) -> bool {
        self.paid.contains(call)
    }

    pub(super) fn expects(&mut self, kind: ErrorKind) {
        self.expected_errors.push(kind);
    }

    pub(super) fn expects_stop(&mut self, stop: Stop) {
        self.expected_stops.push(stop);
    }

    pub(super) fn sees_run_begin(&mut self) {
        self.expected_errors.clear();
        self.expected_stops.clear();
    }

    pub(super) fn sees_run_end(&mut self, ended: &Result<Outcome, Error>) {
        let has_reason = match ended {
            Err(error) => self.expected_errors.contains(&error.kind()),
            Ok(outcome) => match outcome.stop() {
                Stop::Finished => true,
                Stop::Waiting => !outcome.pending().is_empty(),
                stop => self.expected_stops.contains(&stop),
            },
        };
        if !has_reason {
            self.fail(Rule::StatedReasons, format!("a run ends as {ended:?}"));
        }
    }

    /// Work that a run has left must not look as if nothing were left, nor the other way round.
    pub(super) fn sees_status(&mut self, stop: Stop, status: ConversationStatus) {
        use ConversationStatus::{Idle, Running, Waiting};
        let agrees = match stop {
            Stop::Finished => matches!(status, Idle | Waiting),
            Stop::Waiting => status == Waiting,
            Stop::Stepped => status != Running,
            _ => !matches!(status, Idle | Running),
        };
        if !agrees {
            self.fail(Rule::TrueStatus, format!("{stop:?} leaves it {status:?}"));
        }
    }
}
