//! Takes a reply's calls through the pipeline, with the journal entries that make them recoverable.

use futures_util::{StreamExt, stream};
use tracing::Instrument;

use super::{Event, decide::Due, driver::Driver};
use crate::{
    command::{
        CommandOutput, Context,
        pipeline::{self, Arguments, Cleared},
        policy::Approval,
    },
    conversation::{Entry, INTERRUPTED, PendingCall, Wait, WaitingFor},
    error::Error,
    message::Call,
};

/// How far a call gets before its handler runs.
enum Admission {
    Run(Cleared),
    Settled(CommandOutput),
    /// It waits for the host, or the run was cancelled. The calls after it wait too.
    Held,
}

impl Driver<'_> {
    /// Runs one call, or several read-only ones together, and records their results in order.
    pub(super) async fn run_calls(&mut self, batch: Vec<Due>) -> Result<(), Error> {
        let mut admitted = Vec::with_capacity(batch.len());
        for due in batch {
            let context = self.context.for_call(&due.call);
            self.announce(&due.call).await;
            let admission = match self
                .admit(&due, &context)
                .instrument(context.span().clone())
                .await?
            {
                Admission::Held => break,
                Admission::Run(cleared) if !cleared.invocation.command().is_read_only() => {
                    self.start_side_effect(cleared, &context).await?
                }
                admission => admission,
            };
            admitted.push(Box::pin(conclude(
                due.call,
                admission,
                context,
                self.context,
            )));
        }

        let mut results = stream::iter(admitted).buffered(self.settings.max_parallel_calls);
        while let Some(result) = results.next().await {
            let Some((call, output)) = result else {
                continue;
            };
            let (id, name) = (call.id(), call.name());
            self.model.emitter.emit(|| Event::Result {
                id: id.into(),
                name: name.into(),
                output: output.clone(),
            });
            self.conversation.add(Entry::CallFinished {
                message: output.into_message(id),
            });
            self.session.flush().await?;
        }
        Ok(())
    }

    async fn announce(&self, call: &Call) {
        self.model.emitter.emit(|| Event::Call {
            id: call.id().to_owned(),
            name: call.name().to_owned(),
            arguments: serde_json::from_str(call.arguments()).unwrap_or_default(),
        });
        self.let_others_run().await;
    }

    async fn admit(&self, due: &Due, context: &Context) -> Result<Admission, Error> {
        let Due { call, progress, .. } = due;
        let settled = |output: CommandOutput| {
            let note = |text| format!("{text} (An earlier attempt was {INTERRUPTED})");
            Ok(Admission::Settled(if progress.started {
                output.map_text(note)
            } else {
                output
            }))
        };
        let command = self.settings.rules.registry.get(call.intended_name());
        let arguments = match &progress.wait {
            _ if progress.started && !command.is_some_and(|command| command.is_idempotent()) => {
                return Ok(Admission::Settled(CommandOutput::error(INTERRUPTED)));
            }
            Some(Wait::Supplied(result)) => return settled(CommandOutput::from_message(result)),
            Some(Wait::Denied { reason }) => return settled(pipeline::denial(reason)),
            Some(Wait::Approved { arguments }) => Arguments::Approved(arguments.clone()),
            Some(Wait::Asked(pending)) => Arguments::Approved(pending.arguments().clone()),
            None if due.lost_arguments => Arguments::Lost,
            None => Arguments::Written,
        };
        let cleared = match context
            .token()
            .run_until_cancelled(pipeline::clear(call, arguments, context))
            .await
        {
            Some(Ok(cleared)) => cleared,
            Some(Err(failure)) => return settled(failure),
            None => return Ok(Admission::Held),
        };
        if cleared.question.is_some() && !matches!(progress.wait, Some(Wait::Approved { .. })) {
            match self
                .seek_approval(cleared.pending(context, WaitingFor::Approval), context)
                .await?
            {
                Some(Approval::Approve) => {}
                Some(Approval::Deny(reason)) => return settled(pipeline::denial(&reason)),
                None => return Ok(Admission::Held),
            }
        }
        if cleared.invocation.command().is_answered_by_host() && self.can_wait {
            let pending = PendingCall {
                reason: String::new(),
                ..cleared.pending(context, WaitingFor::Result)
            };
            let entry = Entry::ResultAsked {
                id: pending.id.clone(),
                arguments: pending.arguments().clone(),
            };
            self.record_pending(entry, &pending).await?;
            return Ok(Admission::Held);
        }
        Ok(Admission::Run(cleared))
    }

    /// `None` if the question stays open, for a later run.
    async fn seek_approval(
        &self,
        pending: PendingCall,
        context: &Context,
    ) -> Result<Option<Approval>, Error> {
        let PendingCall {
            id,
            arguments,
            reason,
            ..
        } = pending.clone();
        self.record_pending(
            Entry::ApprovalAsked {
                id: id.clone(),
                arguments: *arguments,
                reason,
            },
            &pending,
        )
        .await?;
        if self.settings.rules.approver.is_none() && self.can_wait {
            return Ok(None);
        }
        let approval = context
            .token()
            .run_until_cancelled(pipeline::seek_approval(pending, context))
            .await;
        match &approval {
            Some(Approval::Approve) => self.conversation.add(Entry::ApprovalGiven { id }),
            Some(Approval::Deny(reason)) => self.conversation.add(Entry::ApprovalDenied {
                id,
                reason: reason.clone(),
            }),
            None => {}
        }
        self.session.flush().await?;
        Ok(approval)
    }

    async fn record_pending(&self, entry: Entry, call: &PendingCall) -> Result<(), Error> {
        self.session.commit([entry]).await?;
        self.model
            .emitter
            .emit(|| Event::Pending { call: call.clone() });
        self.let_others_run().await;
        Ok(())
    }

    /// Makes "call started" durable. Only then may the handler run.
    async fn start_side_effect(
        &mut self,
        cleared: Cleared,
        context: &Context,
    ) -> Result<Admission, Error> {
        if context.is_cancelled() {
            return Ok(Admission::Held);
        }
        self.session
            .commit([Entry::CallStarted {
                id: context.call_id().to_owned(),
            }])
            .await?;
        self.session.sync().await?;
        self.owes_sync = true;
        Ok(
            match context.is_cancelled() && !cleared.invocation.command().is_idempotent() {
                true => Admission::Settled(CommandOutput::error(
                    "not run: the run was stopped before it began",
                )),
                false => Admission::Run(cleared),
            },
        )
    }
}

/// `None` if the call has no result yet, and is left to the next run.
async fn conclude(
    call: Call,
    admission: Admission,
    context: Context,
    run: &Context,
) -> Option<(Call, CommandOutput)> {
    let output = match admission {
        Admission::Held => return None,
        Admission::Settled(output) => output,
        Admission::Run(_) if context.is_cancelled() => return None,
        Admission::Run(cleared) => {
            let can_repeat = cleared.invocation.command().is_idempotent();
            let output = pipeline::run(cleared, &context)
                .instrument(context.span().clone())
                .await?;
            // A handler that gave up because the run was cancelled deserves another go.
            Some(output)
                .filter(|output| !(can_repeat && output.is_error() && run.is_cancelled()))?
        }
    };
    let output = pipeline::finish(call.name(), output, &context);
    Some((call, output))
}
