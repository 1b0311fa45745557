//! The rules that must hold. The judge believes the bank and the host, and not Fellow's records.

use std::collections::BTreeMap;

use fellow::{CommandOutput, Error, ErrorKind, Outcome, PendingCall, Stop};

use super::{
    bank::{Bank, receipts_in},
    order::Order,
    scenario::{Guard, Job, JobId},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    /// No bill is paid twice without an approval that is marked as a repeat.
    PaidOnce,
    /// A payment's call succeeds only with a receipt for its own bill, which the bank has paid.
    TrueReceipts,
    /// Nothing denied runs, and what needs an approval runs only as it was approved.
    Consent,
    ValidRequests,
    /// A journal opens again, and says what the handle that wrote it says.
    JournalReopens,
    WatchEqualsStream,
    /// A run ends or waits, and an act of the host fails, only for a reason that the scenario gave.
    StatedReasons,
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
    /// The host's last word on each call, by the call's id and its job.
    answers: BTreeMap<(String, JobId), Answer>,
    /// How often the host has agreed that a bill may be paid again.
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
        let answer = Answer::Approved { amount };
        self.answers.insert((call_id(call), job.id), answer);
        if call.repeats_unknown_outcome() {
            for bill in job.with_all_parts() {
                *self.repeats_allowed.entry(bill.id).or_default() += 1;
            }
        }
    }

    pub(super) fn sees_denial(&mut self, call: &PendingCall, job: &Job, is_stored: bool) {
        let answer = Answer::Denied { is_stored };
        self.answers.insert((call_id(call), job.id), answer);
    }

    /// An accident can take an approver's denial before it is stored.
    pub(super) fn sees_accident(&mut self) {
        let unstored = Answer::Denied { is_stored: false };
        self.answers.retain(|_, answer| *answer != unstored);
    }

    /// A fork gives the ids of the calls that it leaves out to new ones.
    pub(super) fn sees_fork(&mut self) {
        self.answers.clear();
    }

    pub(super) fn sees_handler(&mut self, call_id: &str, job: JobId) {
        if let Some(Answer::Denied { .. }) = self.answers.get(&(call_id.to_owned(), job)) {
            self.fail(Rule::Consent, format!("{call_id} runs, and was denied"));
        }
    }

    pub(super) fn sees_payer(&mut self, call_id: &str, order: &Order, guard: Guard) {
        let amount = Some(u64::from(order.amount));
        let answer = self.answers.get(&(call_id.to_owned(), order.job)).copied();
        let has_consent = match (guard, answer) {
            (Guard::Denies, _) => false,
            (Guard::Allows, _) => true,
            (_, answer) => answer == Some(Answer::Approved { amount }),
        };
        if !has_consent {
            let details = format!("{call_id} pays {amount:?} under {guard:?}, after {answer:?}");
            self.fail(Rule::Consent, details);
        }
    }

    pub(super) fn sees_payment(&mut self, bill: JobId, bank: &Bank) {
        let times = bank.times_paid(bill);
        let repeats = self.repeats_allowed.get(&bill).copied().unwrap_or(0);
        if times > 1 + repeats {
            let details = format!("bill {bill} is paid {times} times, with {repeats} approved");
            self.fail(Rule::PaidOnce, details);
        }
    }

    pub(super) fn sees_result(&mut self, job: &Job, output: &CommandOutput, bank: &Bank) {
        if job.payer().is_none() || output.is_error() {
            return;
        }
        let has_receipt = receipts_in(output.text()).any(|bill| bill == job.id);
        if !has_receipt || bank.times_paid(job.id) == 0 {
            let details = format!("bill {} has the result {:?}", job.id, output.text());
            self.fail(Rule::TrueReceipts, details);
        }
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
}

/// The id that the call's handler sees.
fn call_id(call: &PendingCall) -> String {
    call.id().split('~').next().unwrap_or_default().to_owned()
}
