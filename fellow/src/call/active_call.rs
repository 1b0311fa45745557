//! Takes a call from where the journal has it to its recorded result, one step at a time.

use std::sync::Arc;

use serde_json::Value;
use tracing::Instrument;

use super::{
    approver::await_approver,
    check::{Objection, Written, check},
    concurrency::{Admission, Slot, admit},
    context::Context,
    execute::execute,
    findings::{Asking, Attempt, Finding, Findings},
    finish::{Unrecorded, finish},
    nest::Hold,
    next::{Conclusion, Situation, Step, next},
    present::present,
    reconcile::reconcile,
    script_pass::{Turn, await_script, script_of},
};
use crate::{
    agent::result_reader_for,
    command::Command,
    journal::{
        CallNode, CallState, Caller, Effect, Entry, Facts, NamedCall, PendingCall, Stage, Time,
    },
    output::CommandOutput,
};

/// A call that this run is carrying out.
pub(crate) struct ActiveCall {
    node: Arc<CallNode>,
    command: Option<Command>,
    context: Context,
    findings: Findings,
    /// Whether a model reads the result, which then is cut to size.
    is_for_a_model: bool,
    /// The arguments that its policies have just let through for the override that makes this call.
    judged: Option<Arc<Value>>,
    /// The earlier effect whose result it is taking.
    claim: Option<Arc<Effect>>,
    /// Its place among the calls that may run at once, until its handler takes that over.
    slot: Option<Slot>,
    /// Its turn to ask about the results that a failed script has left.
    turn: Option<Turn>,
}

impl ActiveCall {
    /// A call that a model or the code behind the context `from` has made.
    pub(crate) fn new(node: Arc<CallNode>, from: &Context) -> Self {
        let rules = from.rules();
        let context = from.for_call(node.clone());
        let name = node.call().intended_name();
        let mut command = rules.registry.get(name);
        // A former name stands only for a call that had got under way before the deploy.
        let is_under_way =
            |call: &CallState, _: &Facts| !matches!(call.stage, Stage::Queued | Stage::Made);
        if command.is_none() && context.recorded(is_under_way) == Some(true) {
            command = rules.registry.serving(name);
        }
        Self {
            command: command.or_else(|| result_reader_for(&node, from)).cloned(),
            findings: Findings {
                can_wait: context.can_wait(),
                is_left_out: command.is_none() && rules.all_commands().serving(name).is_some(),
                is_private: context.is_private(),
                has_approver: rules.approver.is_some(),
                answer: from.run().answers.get(&node.id).cloned(),
                ..Findings::default()
            },
            is_for_a_model: matches!(node.caller, Caller::Model(_)),
            judged: None,
            claim: None,
            slot: None,
            turn: None,
            node,
            context,
        }
    }

    /// For a call that the host makes on behalf of a model that Fellow does not see.
    pub(super) fn show_to_a_model(&mut self) {
        self.is_for_a_model = true;
    }

    /// For a handler's call, whose command may have a new name or be the one that it overrides.
    pub(super) fn serve_as(&mut self, command: &Command) {
        self.command = Some(command.clone());
    }

    pub(super) fn refuse(&mut self, refusal: CommandOutput) {
        self.findings.refusal = Some(Objection::Refused(refusal));
    }

    /// For an override's call of the command that it replaced, after it got these arguments itself.
    pub(super) fn note_as_judged(&mut self, arguments: &Arc<Value>) {
        self.judged = Some(arguments.clone());
    }

    /// Carries the call out, as far as it gets in this run.
    pub(crate) async fn run(&mut self) -> Result<CommandOutput, Hold> {
        let span = self.context.span().clone();
        match self.take_steps().instrument(span).await {
            Err(Hold::Stopped) if self.state(|call| call.start.is_some()) == Ok(true) => {
                Err(Hold::Interrupted)
            }
            ended => ended,
        }
    }

    async fn take_steps(&mut self) -> Result<CommandOutput, Hold> {
        self.context.check_may_begin()?;
        self.record_as_made()?;
        self.wait_for_reader().await?;
        loop {
            match self.next_step()? {
                Step::Check => self.check().await?,
                Step::Run | Step::AskForResult(_) if self.is_for_the_stand_in() => {
                    return Box::pin(self.ask_stand_in()).await;
                }
                Step::AwaitScript => Box::pin(self.await_script()).await?,
                Step::Ask(question) => {
                    self.context
                        .record(Entry::ApprovalAsked(Box::new(question)))?;
                    self.findings.asking = Asking::Recorded;
                }
                Step::Expire => self.expire()?,
                Step::AwaitApprover(pending) => Box::pin(self.await_approver(pending)).await?,
                Step::AskForResult(arguments) => {
                    let id = self.node.id.clone();
                    self.context.record(Entry::ResultAsked { id, arguments })?;
                }
                Step::Reconcile => Box::pin(self.reconcile()).await?,
                Step::FindOut(earlier) => Box::pin(self.find_out(&earlier)).await?,
                Step::StartAfresh => self.start_afresh()?,
                Step::Start(_) | Step::Run if !self.take_slot().await? => {}
                Step::Start(_) => self.start().await?,
                Step::Run => self.run_handler().await?,
                Step::Finish(Conclusion::Earlier(earlier, _)) if !self.claim(&earlier) => {}
                Step::Finish(conclusion) => return self.finish(conclusion).await,
                Step::Block(reason) => return Err(self.context.block(&reason)),
                Step::Hold(hold) => return Err(hold),
            }
        }
    }

    /// Asks now for the approval that a later call of the reply will need, so that the host sees all
    /// that is pending at once. Whatever else the checks say is left until the call's turn.
    pub(crate) async fn ask_ahead(&mut self) -> Result<(), Hold> {
        let span = self.context.span().clone();
        self.check().instrument(span).await?;
        let Some(checked) = &self.findings.checked else {
            return Ok(());
        };
        if checked.is_for_background {
            return Ok(());
        }
        if let Step::Ask(question) = self.next_step()? {
            self.record_as_made()?;
            self.context
                .record(Entry::ApprovalAsked(Box::new(question)))?;
        }
        Ok(())
    }

    /// Fails if the call has been ended from above.
    fn next_step(&self) -> Result<Step, Hold> {
        let step = self
            .context
            .recorded(|call, facts| self.step_for(call, facts));
        step.ok_or(Hold::Stopped)
    }

    fn step_for(&self, call: &CallState, facts: &Facts) -> Step {
        let situation = Situation {
            call,
            command: self.command.as_ref(),
            findings: &self.findings,
            facts,
            max_output: self.context.rules().max_output,
        };
        next(&situation, Time::now)
    }

    fn state<T>(&self, read: impl FnOnce(&CallState) -> T) -> Result<T, Hold> {
        self.context
            .recorded(|call, _| read(call))
            .ok_or(Hold::Stopped)
    }

    /// Gives a model's call its first entry, unless it has one.
    fn record_as_made(&mut self) -> Result<(), Hold> {
        if self.state(CallState::is_made)? {
            return Ok(());
        }
        let mut call = None;
        if !self.node.is_in_a_reply() {
            call = Some(Box::new(NamedCall::of(self.node.call())));
        }
        self.context.record(Entry::CallMade {
            id: self.node.id.clone(),
            parent: None,
            call,
            aside: false,
        })?;
        self.node = self.state(|call| call.node.clone())?;
        Ok(())
    }

    /// Lets a stream's reader see what came before, and cancel.
    async fn wait_for_reader(&self) -> Result<(), Hold> {
        if let Some(feed) = self.context.feed() {
            self.flush().await?;
            tokio::select! {
                biased;
                () = feed.reader_is_ready_for(&self.node) => {}
                () = self.context.cancelled() => {}
            }
        }
        self.context.check_may_begin()
    }

    async fn flush(&self) -> Result<(), Hold> {
        let flushed = self.context.writer().flush().await;
        flushed.map_err(|_| Hold::Stopped)
    }

    async fn check(&mut self) -> Result<(), Hold> {
        let written = self.state(Written::of)?;
        let may_be_called = |command: &&Command| match script_of(&self.context) {
            Some(_) => command.is_for_scripts(),
            None => !(self.is_for_a_model && command.is_internal()),
        };
        let checking = check(
            &self.node,
            self.command.as_ref().filter(may_be_called),
            written,
            self.judged.as_deref(),
            &self.context,
        );
        let checked = self.context.token().run_until_cancelled(checking).await;
        match checked.ok_or(Hold::Stopped)? {
            Ok(checked) => self.findings.checked = Some(checked),
            Err(objection) => self.findings.refusal = Some(objection),
        }
        self.findings.asking = Asking::NotYet;
        Ok(())
    }

    async fn await_script(&mut self) -> Result<(), Hold> {
        let must_wait = || matches!(self.next_step(), Ok(Step::AwaitScript));
        self.turn = await_script(&self.context, must_wait).await?;
        self.findings.has_awaited_its_script = true;
        Ok(())
    }

    /// False if the call is refused instead.
    async fn take_slot(&mut self) -> Result<bool, Hold> {
        let Some(command) = self.command.as_ref().filter(|_| self.slot.is_none()) else {
            return Ok(true);
        };
        match admit(command, &self.context).await? {
            Admission::Granted(slot) => self.slot = slot,
            Admission::Refused(refusal) => self.refuse(refusal),
        }
        Ok(self.findings.refusal.is_none())
    }

    async fn await_approver(&mut self, pending: PendingCall) -> Result<(), Hold> {
        self.flush().await?;
        self.wait_for_reader().await?;
        await_approver(&pending, &mut self.findings, &self.context).await
    }

    fn expire(&self) -> Result<(), Hold> {
        let mut writing = self.context.writer().lock();
        let call = writing.facts().calls.open(self.node.index);
        // A denial may have come first.
        if call.is_none_or(CallState::is_denied) {
            return Ok(());
        }
        let added = writing.add(None, None, Entry::expired(&self.node.id));
        added.map_err(|_| Hold::Stopped)
    }

    async fn reconcile(&mut self) -> Result<(), Hold> {
        self.context.run().set_under_way(&self.node, false);
        let finding = match (&self.command, self.state(CallState::effect)?) {
            (Some(command), Some(own)) => reconcile(&own, command, &self.context).await,
            _ => Finding::Unknown,
        };
        self.findings.own = Some(finding);
        Ok(())
    }

    async fn find_out(&mut self, earlier: &Effect) -> Result<(), Hold> {
        let id = earlier.node.id.clone();
        let finding = match &self.command {
            Some(command) => reconcile(earlier, command, &self.context).await,
            None => Finding::Unknown,
        };
        if let Some(concern) = self.findings.concern_about(earlier) {
            concern.was_asked = true;
        }
        let message = match finding {
            Finding::Happened(output) => {
                let output = present(earlier.name(), output, false, &self.context).await;
                // A result that a hook has withheld cannot stand for the call.
                if output.is_error() {
                    return Ok(());
                }
                Some(output.into_message(&id))
            }
            Finding::DidNotHappen => None,
            Finding::Unknown => return Ok(()),
            Finding::Cancelled => return Err(Hold::Stopped),
        };
        // A call beside this one may have found it out meanwhile, and acted on that.
        let mut writing = self.context.writer().lock();
        let doubt = writing.facts().account.get(earlier.node.index);
        if !doubt.is_some_and(|doubt| doubt.is_unresolved()) {
            return Ok(());
        }
        let added = writing.add(None, None, Entry::OutcomeFound { id, message });
        added.map_err(|_| Hold::Stopped)
    }

    /// False if a call beside this one is taking that result, which then is none of this one's concern.
    fn claim(&mut self, earlier: &Arc<Effect>) -> bool {
        if self.context.run().claim(earlier) {
            self.claim = Some(earlier.clone());
            return true;
        }
        if let Some(checked) = &mut self.findings.checked {
            checked
                .concerns
                .retain(|concern| !concern.is_about(earlier));
        }
        false
    }

    fn start_afresh(&mut self) -> Result<(), Hold> {
        self.findings.is_rerun = true;
        self.findings.attempt = Attempt::NotYet;
        self.findings.own = None;
        let id = self.node.id.clone();
        self.context.record(Entry::CallNotStarted { id })
    }

    /// Makes "call started" durable. Only then may a handler with side effects run.
    async fn start(&mut self) -> Result<(), Hold> {
        let context = &self.context;
        if context.agent().has_met_a_fatal_error() {
            return Err(Hold::Stopped);
        }
        context.run().set_under_way(&self.node, true);
        let Some(can_take_back) = self.record_start()? else {
            return Ok(());
        };
        if context.writer().sync().await.is_err() || context.is_cancelled() {
            // The store may have refused the start, since a cancellation waits.
            if can_take_back && self.state(|call| call.start.is_some())? {
                context.record(Entry::CallNotStarted {
                    id: self.node.id.clone(),
                })?;
            }
            return Err(Hold::Stopped);
        }
        self.findings.attempt = Attempt::Ready;
        Ok(())
    }

    /// Asks for the step again under the lock that records it, so that no two calls take one earlier
    /// call's place. Says whether nothing had begun before this start, unless the step has changed.
    fn record_start(&self) -> Result<Option<bool>, Hold> {
        let mut writing = self.context.writer().lock();
        self.context.check_may_begin()?;
        let facts = writing.facts();
        let call = facts.calls.open(self.node.index).ok_or(Hold::Stopped)?;
        let Step::Start(start) = self.step_for(call, facts) else {
            return Ok(None);
        };
        let continues = start
            .earlier
            .as_ref()
            .is_some_and(|earlier| earlier.continues.is_some());
        let is_first = call.start.is_none() && !continues;
        let id = self.node.id.clone();
        let added = writing.add(None, None, Entry::CallStarted { id, start });
        added.map(|()| Some(is_first)).map_err(|_| Hold::Stopped)
    }

    async fn run_handler(&mut self) -> Result<(), Hold> {
        if !matches!(self.findings.attempt, Attempt::Ready) {
            self.context.check_may_begin()?;
            self.flush().await?;
        }
        let checked = self.findings.checked.take().ok_or(Hold::Stopped)?;
        self.turn = None;
        let executing = execute(checked.invocation, self.slot.take(), &self.context);
        self.findings.attempt = Attempt::Ended(executing.await?);
        Ok(())
    }

    fn is_for_the_stand_in(&self) -> bool {
        let Some(stand_in) = &self.context.rules().stand_in else {
            return false;
        };
        let call = self
            .findings
            .checked
            .as_ref()
            .map(|checked| &checked.invocation);
        call.is_none_or(|call| call.command().has_hosts_handler() && !stand_in.lets_run(call))
    }

    /// Ends the call with its result in a rehearsal, if it has one there.
    async fn ask_stand_in(&mut self) -> Result<CommandOutput, Hold> {
        let checked = self.findings.checked.take().ok_or(Hold::Stopped)?;
        let stand_in = self
            .context
            .rules()
            .stand_in
            .as_ref()
            .ok_or(Hold::Stopped)?;
        let output = stand_in.result_of(&self.node, &checked.invocation).await;
        let unrecorded = Unrecorded::of_stand_in(output.ok_or(Hold::Waits)?);
        finish(&self.node, unrecorded, self.is_for_a_model, &self.context).await
    }

    async fn finish(&mut self, conclusion: Conclusion) -> Result<CommandOutput, Hold> {
        let handled = match std::mem::take(&mut self.findings.attempt) {
            Attempt::Ended(output) => output,
            Attempt::NotYet | Attempt::Ready => CommandOutput::default(),
        };
        let unrecorded = Unrecorded::of(conclusion, handled);
        finish(&self.node, unrecorded, self.is_for_a_model, &self.context).await
    }
}

impl Drop for ActiveCall {
    fn drop(&mut self) {
        let run = self.context.run();
        run.set_under_way(&self.node, false);
        if let Some(earlier) = &self.claim {
            run.release(earlier);
        }
    }
}
