//! Takes a call from where the journal has it to its recorded result, one step at a time.

use std::sync::Arc;

use tracing::Instrument;

use super::{
    approver::ask_approver,
    check::{Written, check},
    context::Context,
    execute::execute,
    findings::{Asking, Attempt, Finding, Findings},
    nest::Hold,
    next::{Step, next},
    present::present,
    reconcile::reconcile,
    withdraw::end_nested_calls,
};
use crate::{
    command::{Command, policy::Approval},
    journal::{CallNode, CallState, Caller, Entry, NamedCall, PendingCall, Start, Unsettled},
    output::CommandOutput,
    trace,
};

/// A call that this run is carrying out.
pub(crate) struct ActiveCall {
    node: Arc<CallNode>,
    command: Option<Command>,
    context: Context,
    findings: Findings,
    /// Whether a model reads the result, which then is cut to size.
    is_for_a_model: bool,
}

impl ActiveCall {
    /// A call that a model or the code behind the context `from` has made.
    pub(crate) fn new(node: Arc<CallNode>, from: &Context) -> Self {
        let rules = from.rules();
        let context = from.for_call(node.clone());
        Self {
            command: rules.registry.get(node.call().intended_name()).cloned(),
            findings: Findings {
                can_wait: context.can_wait(),
                has_approver: rules.approver.is_some(),
                answer: from.run().answers.get(&node.id).cloned(),
                ..Findings::default()
            },
            is_for_a_model: node.caller != Caller::Code,
            node,
            context,
        }
    }

    /// For a call that the host makes on behalf of a model that Fellow does not see.
    pub(super) fn show_to_a_model(&mut self) {
        self.is_for_a_model = true;
    }

    pub(super) fn refuse(&mut self, refusal: CommandOutput) {
        self.findings.refusal = Some(refusal);
    }

    /// Carries the call out, as far as it gets in this run.
    pub(crate) async fn run(&mut self) -> Result<CommandOutput, Hold> {
        let span = self.context.span().clone();
        self.take_steps().instrument(span).await
    }

    async fn take_steps(&mut self) -> Result<CommandOutput, Hold> {
        self.context.check_may_begin()?;
        self.record_as_made()?;
        self.wait_for_reader().await?;
        loop {
            match self.next_step()? {
                Step::Check => self.check().await?,
                Step::Ask(question) => {
                    self.context
                        .record(Entry::ApprovalAsked(Box::new(question)))?;
                    self.findings.asking = Asking::Recorded;
                }
                Step::AwaitApprover(pending) => Box::pin(self.await_approver(pending)).await?,
                Step::AskForResult(arguments) => {
                    let id = self.node.id.clone();
                    self.context.record(Entry::ResultAsked { id, arguments })?;
                }
                Step::Reconcile(start) => Box::pin(self.reconcile(start)).await,
                Step::StartAfresh => self.start_afresh()?,
                Step::Start(start, replaces) => self.start(start, replaces).await?,
                Step::Run => self.run_handler().await?,
                Step::Deliver => return self.finish(None, None).await,
                Step::Finish(output) => return self.finish(Some(output), None).await,
                Step::TakeResult(earlier, output) => {
                    return self.finish(Some(output), Some(earlier)).await;
                }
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
        if checked.invocation.command().0.reconcile.is_none() {
            let twins = checked
                .twins
                .iter()
                .map(|twin| (twin.clone(), Finding::Unknown));
            self.findings.earlier = twins.collect();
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
        let command = self.command.as_ref();
        let step = self
            .context
            .recorded(|call, facts| next(call, command, &self.findings, &facts.calls));
        step.ok_or(Hold::Stopped)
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
        let checking = check(&self.node, self.command.as_ref(), written, &self.context);
        let checked = self.context.token().run_until_cancelled(checking).await;
        match checked.ok_or(Hold::Stopped)? {
            Ok(checked) => self.findings.checked = Some(checked),
            Err(refusal) => self.refuse(refusal),
        }
        self.findings.earlier.clear();
        self.findings.asking = Asking::NotYet;
        Ok(())
    }

    async fn await_approver(&mut self, pending: PendingCall) -> Result<(), Hold> {
        self.flush().await?;
        self.wait_for_reader().await?;
        let (answer, by) = ask_approver(pending, &self.context).await?.split();
        let id = self.node.id.clone();
        let arguments = match answer {
            Approval::Approve => None,
            Approval::WithArguments(arguments) => Some(arguments),
            Approval::Deny(reason) => {
                return self
                    .context
                    .record(Entry::ApprovalDenied { id, reason, by });
            }
            _ => {
                self.findings.asking = Asking::Deferred;
                return Ok(());
            }
        };
        if arguments.is_some() {
            self.findings.edits += 1;
            self.findings.checked = None;
        } else {
            self.findings.asking = Asking::Approved;
        }
        self.context
            .record(Entry::ApprovalGiven { id, by, arguments })
    }

    async fn reconcile(&mut self, started: Unsettled) {
        self.context.run().set_under_way(&self.node, false);
        let finding = match &self.command {
            Some(command) => reconcile(&started, command, &self.context).await,
            None => Finding::Unknown,
        };
        if started.node.id == self.node.id {
            self.findings.own = Some(finding);
        } else {
            self.findings.earlier.push((started, finding));
        }
    }

    fn start_afresh(&mut self) -> Result<(), Hold> {
        self.findings.inherited_key = self.state(|call| call.start.as_ref()?.key.clone())?;
        self.findings.is_rerun = true;
        self.findings.attempt = Attempt::NotYet;
        self.findings.own = None;
        let id = self.node.id.clone();
        self.context.record(Entry::CallNotStarted { id })
    }

    /// Makes "call started" durable. Only then may a handler with side effects run.
    async fn start(&mut self, start: Start, replaces: Vec<String>) -> Result<(), Hold> {
        let context = &self.context;
        context.check_may_begin()?;
        let is_first_start = self.state(|call| call.start.is_none())?;
        let id = || self.node.id.clone();
        context.run().set_under_way(&self.node, true);
        context.record(Entry::CallStarted { id: id(), start })?;
        if context.writer().sync().await.is_err() || context.is_cancelled() {
            if is_first_start {
                context.record(Entry::CallNotStarted { id: id() })?;
            }
            return Err(Hold::Stopped);
        }
        for id in replaces {
            context.record(Entry::OutcomeSettled { id })?;
        }
        self.findings.attempt = Attempt::Ready;
        Ok(())
    }

    async fn run_handler(&mut self) -> Result<(), Hold> {
        if !matches!(self.findings.attempt, Attempt::Ready) {
            self.context.check_may_begin()?;
            self.flush().await?;
        }
        let checked = self.findings.checked.take().ok_or(Hold::Stopped)?;
        self.findings.attempt = execute(checked.invocation, &self.context).await?;
        Ok(())
    }

    /// Records `result`, or else what the handler gave, as the hooks and the size limit leave it.
    /// `earlier` is the call whose result it is, if not this one's.
    async fn finish(
        &mut self,
        result: Option<CommandOutput>,
        earlier: Option<String>,
    ) -> Result<CommandOutput, Hold> {
        let context = &self.context;
        let (handled, has_returned) = match std::mem::take(&mut self.findings.attempt) {
            Attempt::Ended {
                output,
                has_returned,
            } => (Some(output), has_returned),
            Attempt::NotYet | Attempt::Ready => (None, false),
        };
        let mut output = result.or(handled).unwrap_or_default();
        let (has_children, has_started) =
            self.state(|call| (!call.children.is_empty(), call.start.is_some()))?;
        if has_children {
            let report = Box::pin(end_nested_calls(&self.node, context)).await;
            if !has_returned && output.is_error() {
                output = output.map_text(|text| text + &report);
            }
        }
        if self.is_for_a_model {
            output = with_notes(output, self.state(CallState::all_edits)?, earlier.is_some());
        }

        let name = self.node.call().name();
        let is_fatal = output.fatal;
        let cause = output.cause.clone();
        output = present(name, output, self.is_for_a_model, context).await;
        if is_fatal {
            context
                .agent()
                .end_with(name, output.error_message(), cause);
        }
        let content = context.rules().trace_content;
        trace::record_result(context.span(), output.text(), output.is_error(), content);

        context.record(Entry::finished(&self.node.id, output.clone()))?;
        if let Some(id) = earlier {
            let settled = context.writer().add(None, Entry::OutcomeSettled { id });
            settled.map_err(|_| Hold::Stopped)?;
        }
        if has_started {
            context.writer().owe_sync();
        }
        // A run waits for the store before its own next step. A handler would not.
        if self.node.caller == Caller::Code {
            self.flush().await?;
        }
        Ok(output)
    }
}

impl Drop for ActiveCall {
    fn drop(&mut self) {
        self.context.run().set_under_way(&self.node, false);
    }
}

/// Adds what a model must know beside the result itself.
fn with_notes(output: CommandOutput, mut notes: Vec<String>, is_earlier: bool) -> CommandOutput {
    if is_earlier {
        notes.push(
            "This was not run again: it is the result of the call that was cut short.".into(),
        );
    }
    if notes.is_empty() {
        return output;
    }
    output.map_text(|text| format!("{text}\n({})", notes.join(" ")))
}
