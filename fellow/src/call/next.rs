//! What to do next with a call: a pure function of the journal, its command, the findings and the
//! time.

use std::sync::Arc;

use super::{
    check::{Checked, Objection},
    consent::{self, Risks},
    findings::{Asking, Attempt, Finding, Findings},
    gate::{Passage, Ruling, gate},
    nest::Hold,
    reconcile::{cut_short_after_calls, did_not_happen},
    telling,
};
use crate::{
    command::Command,
    conversation::NEW_PROMPT,
    journal::{
        CallState, Effect, Facts, Found, INTERRUPTED, Overtaken, PendingCall, Promise, Question,
        Stage, Start, Succession, Time, WaitingFor,
    },
    output::{CommandOutput, Failure},
};

/// How often in a row an approver's edited arguments may fail before the call is denied.
const MAX_EDITS: usize = 3;

pub(super) enum Step {
    /// Read the arguments, run the policies, and compare the call with the effects in doubt.
    Check,
    /// Wait until the call's script has nothing else to do.
    AwaitScript,
    /// Record this question for a person.
    Ask(Question),
    /// Deny the call, since its question has expired.
    Expire,
    /// Wait in place for the approver's answer.
    AwaitApprover(PendingCall),
    /// Record that the host is to give the result for these arguments.
    AskForResult(String),
    /// Ask the command what became of this call's own start.
    Reconcile,
    /// Ask it what became of this earlier call.
    FindOut(Arc<Effect>),
    /// Take back a start that had no effect, so that the call needs its consent as any other.
    StartAfresh,
    /// Make the start durable.
    Start(Start),
    Run,
    Finish(Conclusion),
    /// Leave the call open, since this build cannot serve it, for this reason.
    Block(String),
    /// Leave the call to a later run.
    Hold(Hold),
}

/// What a call ends with.
pub(super) enum Conclusion {
    /// What its handler gave.
    Handled,
    Result(CommandOutput),
    /// The result of this equal call, which turned out to have happened.
    Earlier(Arc<Effect>, Found),
    /// A refusal that tells of the earlier calls with these ids.
    News(CommandOutput, Vec<String>),
}

/// All that the next step follows from.
pub(super) struct Situation<'a> {
    pub(super) call: &'a CallState,
    /// `None` if the agent has no command for the call.
    pub(super) command: Option<&'a Command>,
    pub(super) findings: &'a Findings,
    pub(super) facts: &'a Facts,
    pub(super) max_output: usize,
}

/// `now` is read only if a doubt or a deadline concerns the call.
pub(super) fn next(situation: &Situation<'_>, now: impl Fn() -> Time) -> Step {
    let Situation {
        call,
        command,
        findings,
        ..
    } = situation;
    match &findings.attempt {
        Attempt::Ready => return Step::Run,
        Attempt::Ended(output) => return situation.after_handler(output),
        Attempt::NotYet => {}
    }
    if let Stage::Supplied(result) = &call.stage {
        return finish(CommandOutput::from_host(result));
    }
    let is_wanted = situation.is_wanted();
    if is_wanted && let Some(reason) = situation.why_blocked() {
        return Step::Block(reason);
    }
    if call.start.is_some() && !may_run_again(call, *command) {
        let unknown = CommandOutput::failed(Failure::Unknown, INTERRUPTED);
        return situation.after_loss(situation.may_start_afresh(), finish(unknown));
    }
    if !is_wanted && call.start.is_none() {
        return finish(call.excuse(NEW_PROMPT));
    }
    if !is_wanted {
        return situation.stop_short(CommandOutput::error(NEW_PROMPT));
    }
    if let Some(step) = situation.follow_the_host(&now) {
        return step;
    }
    match (&findings.refusal, &findings.checked) {
        (Some(Objection::CannotServe(refusal) | Objection::Refused(refusal)), _) => {
            situation.stop_short(refusal.clone())
        }
        (None, Some(checked)) if situation.was_approved_since(checked) => Step::Check,
        (None, Some(checked)) => situation.after_check(checked, now),
        (None, None) if findings.edits > MAX_EDITS => situation.stop_short(CommandOutput::denied(
            "the approver's arguments could not be used",
        )),
        (None, None) => Step::Check,
    }
}

fn finish(output: CommandOutput) -> Step {
    Step::Finish(Conclusion::Result(output))
}

/// Whether a call that has started was made under a promise which its command still makes.
pub(crate) fn may_run_again(call: &CallState, command: Option<&Command>) -> bool {
    let (Some(start), Some(command)) = (&call.start, command) else {
        return false;
    };
    // Format 1 records neither promises nor nested calls.
    if call.started_at.is_none() {
        return command.promise() == Some(Promise::Idempotent);
    }
    let has_begun = call.thread.is_some() || !call.children.is_empty();
    let has_changed_kind = has_begun && call.thread.is_some() != command.sub_agent().is_some();
    start.promise.is_some() && start.promise == command.promise() && !has_changed_kind
}

impl Situation<'_> {
    /// False if a prompt has overtaken the call, and the host has neither approved something in it
    /// nor been asked since.
    fn is_wanted(&self) -> bool {
        let Self { call, facts, .. } = self;
        match call.overtaken {
            Overtaken::No | Overtaken::ButWanted => true,
            Overtaken::ForGood => false,
            Overtaken::Yes => {
                call.in_background
                    || facts.calls.has_go_ahead(call)
                    || facts
                        .calls
                        .any_within(call, |call| call.pending().is_some())
            }
        }
    }

    /// Why this build cannot serve a call whose approval would be used up by an error.
    fn why_blocked(&self) -> Option<String> {
        let Self {
            call,
            command,
            findings,
            facts,
            ..
        } = self;
        let reason = match (&findings.refusal, command) {
            (Some(Objection::CannotServe(refusal)), _) => refusal.error_message().to_owned(),
            (_, None) => format!("the agent has no command `{}`", call.node.call().name()),
            _ => return None,
        };
        let is_approved = |call: &CallState| matches!(call.stage, Stage::Approved(_));
        // Any other call that has started must end, so that the gate knows of it.
        let can_go_on_later = call.in_background
            && matches!(call.stage, Stage::Started(_))
            && (findings.is_left_out
                || facts
                    .calls
                    .any_within(call, |call| call.pending().is_some()));
        if can_go_on_later || facts.calls.any_within(call, is_approved) {
            return Some(reason);
        }
        None
    }

    fn may_start_afresh(&self) -> bool {
        !self.findings.is_rerun && !self.facts.calls.is_overtaken(self.call)
    }

    /// The step for a call that was cut short. It is `unknown` unless `reconcile` knows better.
    fn after_loss(&self, may_start_afresh: bool, unknown: Step) -> Step {
        match &self.findings.own {
            None => Step::Reconcile,
            Some(Finding::Happened(output)) => finish(output.clone()),
            Some(Finding::DidNotHappen) if self.facts.has_effects_beneath(self.call) => {
                finish(cut_short_after_calls())
            }
            Some(Finding::DidNotHappen) if may_start_afresh => Step::StartAfresh,
            Some(Finding::DidNotHappen) => finish(did_not_happen()),
            Some(Finding::Unknown) => unknown,
            Some(Finding::Cancelled) => Step::Hold(Hold::Interrupted),
        }
    }

    /// A handler can fail after its effect, as when the reply is lost, so `reconcile` has the last word.
    fn after_handler(&self, output: &CommandOutput) -> Step {
        let handled = Step::Finish(Conclusion::Handled);
        let Some(start) = self.call.start.as_ref().filter(|_| output.is_error()) else {
            return handled;
        };
        if output.is_outcome_unknown() && !output.fatal {
            return self.after_loss(self.may_start_afresh(), handled);
        }
        let can_find_out = self
            .command
            .is_some_and(|command| command.0.reconcile.is_some());
        let had_lost_pass = self.call.has_lost_pass && start.promise != Some(Promise::Resumable);
        match &self.findings.own {
            _ if !can_find_out && !had_lost_pass => handled,
            None => Step::Reconcile,
            Some(Finding::DidNotHappen) => handled,
            Some(Finding::Happened(found)) if !output.fatal => finish(found.clone()),
            Some(_) => {
                let mut output = output.clone();
                output.failure = Some(Failure::Unknown);
                finish(
                    output.map_text(|text| {
                        format!("{text}\n(It may have taken effect all the same.)")
                    }),
                )
            }
        }
    }

    /// Ends a call that must not run. If it has started before, its result says so.
    fn stop_short(&self, refusal: CommandOutput) -> Step {
        let Some(start) = &self.call.start else {
            return finish(refusal);
        };
        let why = refusal.error_message();
        let why = why.trim_start_matches("not run: ").trim_end_matches('.');
        let text = format!("interrupted: the call had started, and was not finished: {why}.");
        let mut output = refusal.map_text(|_| text);
        output.failure = Some(Failure::Error);
        if start.promise == Some(Promise::Resumable) {
            return finish(output);
        }
        output.failure = Some(Failure::Unknown);
        self.after_loss(
            false,
            finish(output.map_text(|text| text + " Its outcome is unknown.")),
        )
    }

    /// Ends or holds a call as the host has said, or has yet to say.
    fn follow_the_host(&self, now: impl Fn() -> Time) -> Option<Step> {
        let Self { call, findings, .. } = self;
        let has_expired = |shown: &PendingCall| shown.deadline().is_some_and(|time| time <= now());
        match &call.stage {
            Stage::Asked(shown) if has_expired(shown) => Some(Step::Expire),
            // A read-only handler records no start, so its calls show that it had begun in time.
            Stage::Approved(approval)
                if has_expired(&approval.shown) && call.children.is_empty() =>
            {
                Some(Step::Expire)
            }
            Stage::Denied(reason) => Some(self.stop_short(CommandOutput::denied(reason))),
            Stage::Asked(pending) if pending.waiting_for() == WaitingFor::Result => {
                let answer = findings.answer.as_ref().map(CommandOutput::from_host);
                Some(answer.map_or(Step::Hold(Hold::Waits), finish))
            }
            // The doubts behind a question of the gate's may have ended, so it is checked again.
            Stage::Asked(_) if !call.doubts_shown.is_empty() && self.command.is_some() => None,
            Stage::Asked(_) if !findings.has_approver => Some(Step::Hold(Hold::Waits)),
            _ => None,
        }
    }

    /// Whether an approval, which may have other arguments, has come from elsewhere since the check.
    fn was_approved_since(&self, checked: &Checked) -> bool {
        let Stage::Approved(approval) = &self.call.stage else {
            return false;
        };
        self.findings.asking != Asking::Approved
            && checked.approved_revision != Some(approval.shown.revision())
    }

    /// The step for a call that is valid, and that no policy denies.
    fn after_check(&self, checked: &Checked, now: impl Fn() -> Time) -> Step {
        let Self {
            call,
            facts,
            findings,
            ..
        } = self;
        let command = checked.invocation.command();
        let mut passage = Passage::default();
        // A call that has started passed the gate then.
        if call.start.is_none() && !checked.concerns.is_empty() {
            passage = match gate(call, command, &checked.concerns, &facts.account, now()) {
                Ruling::Pass(passage) => passage,
                Ruling::FindOut(doubt) => return Step::FindOut(doubt.effect.clone()),
                Ruling::Take(effect, found) => {
                    return Step::Finish(Conclusion::Earlier(effect.clone(), found.clone()));
                }
                Ruling::Tell(doubts) => {
                    let (refusal, ids) = telling::not_run_after(&doubts, self.max_output);
                    return Step::Finish(Conclusion::News(refusal, ids));
                }
            };
        }
        let is_approved = call.stage.approval().is_some();
        if passage.asks_for_untaken && !findings.has_awaited_its_script && !is_approved {
            return Step::AwaitScript;
        }
        let risks = Risks {
            doubts: &passage.asks,
            is_copied: self.is_copied(command),
        };
        if let Some(question) = consent::missing(call, checked, &risks, findings) {
            return self.seek_consent(question);
        }
        if command.is_answered_by_host() {
            return self.leave_to_the_host(checked);
        }
        if command.is_read_only() {
            return Step::Run;
        }
        Step::Start(self.start(checked, &passage))
    }

    /// Whether the original of this conversation may carry out the same effect.
    fn is_copied(&self, command: &Command) -> bool {
        let call = self.call;
        // A handler that is under way has its calls asked about, one by one.
        let leaves_it_to_its_calls =
            command.is_resumable() && (call.start.is_some() || !call.is_copied);
        if command.is_read_only() || command.is_answered_by_host() || leaves_it_to_its_calls {
            return false;
        }
        self.facts
            .calls
            .and_those_above(call)
            .any(|call| call.is_copied)
    }

    fn seek_consent(&self, mut question: Question) -> Step {
        let Self {
            call,
            findings,
            facts,
            ..
        } = self;
        question.in_background |= findings.can_wait && facts.calls.is_in_the_background(&call.node);
        let nobody_to_ask = || {
            let name = call.node.call().name();
            let mut why = format!(
                "`{name}` needs approval, and nobody can be asked here{}",
                self.why_it_cannot_wait()
            );
            if question.repeats_unknown_outcome {
                why = format!("{why}. The question was: {}", question.reason);
            }
            self.stop_short(CommandOutput::denied(&why))
        };
        if !findings.can_wait && !findings.has_approver {
            return nobody_to_ask();
        }
        let is_recorded =
            |pending: &&PendingCall| findings.asking != Asking::NotYet || pending.asks(&question);
        match call.pending().filter(is_recorded) {
            None => Step::Ask(question),
            Some(_) if question.in_background || !findings.has_approver => Step::Hold(Hold::Waits),
            Some(pending) if findings.asking != Asking::Deferred => {
                Step::AwaitApprover(pending.clone())
            }
            Some(_) if findings.can_wait => Step::Hold(Hold::Waits),
            Some(_) => nobody_to_ask(),
        }
    }

    fn leave_to_the_host(&self, checked: &Checked) -> Step {
        if self.findings.can_wait {
            return Step::AskForResult(checked.invocation.arguments().to_string());
        }
        let name = checked.invocation.name();
        let hint = self.why_it_cannot_wait();
        self.stop_short(CommandOutput::error(format!(
            "not run: `{name}` is answered by the host, so only a run that can wait may call it{hint}"
        )))
    }

    fn why_it_cannot_wait(&self) -> &'static str {
        if self.call.node.is_aside {
            return "";
        }
        ". A nested call can wait only if every command above it is `resumable` or a sub-agent"
    }

    fn start(&self, checked: &Checked, passage: &Passage<'_>) -> Start {
        let call = self.call;
        if let Some(start) = &call.start {
            return Start {
                earlier: None,
                ..start.clone()
            };
        }
        let invocation = &checked.invocation;
        let mut earlier = Succession::default();
        for (doubt, is_equal) in &passage.asks {
            let named = if *is_equal {
                &mut earlier.replaces
            } else {
                &mut earlier.narrows
            };
            named.push(doubt.id().to_owned());
        }
        match (passage.continues, passage.has_key_of) {
            (Some(doubt), _) => earlier.continues = Some(doubt.id().to_owned()),
            (None, Some(doubt)) => earlier.replaces.push(doubt.id().to_owned()),
            (None, None) => {}
        }
        let has_key_of = passage.continues.or(passage.has_key_of);
        let key = has_key_of.map(|doubt| doubt.effect.idempotency_key());
        let json = Some(invocation.json()).filter(|json| *json != call.node.call().raw_arguments());
        Start {
            arguments: json.map(str::to_owned),
            promise: invocation.command().promise(),
            key: key.or_else(|| call.inherited_key.clone()),
            repeatable: invocation.command().is_repeatable(),
            script: invocation.command().runs_scripts(),
            private: self.findings.is_private,
            earlier: Some(earlier)
                .filter(|earlier| *earlier != Succession::default())
                .map(Box::new),
        }
    }
}
