//! The stages of every call, whoever makes it:
//! look up, parse and repair, validate, policies, run, map and cap.
//!
//! [`call`] strings them together. The agent does the same, with journal entries in between.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use serde_json::Value;
use tracing::Instrument;

use super::{
    Command, CommandOutput, Context, MAX_DEPTH, Refusal,
    execute::{self, catch_panic, panic_message},
    policy::{self, Approval, Invocation},
};
use crate::{
    conversation::{PendingCall, WaitingFor},
    message::Call,
    text::head_and_tail,
    trace,
};

/// Where a call's arguments come from.
pub(crate) enum Arguments {
    /// The model's text.
    Written,
    /// The model's text, which the token limit cut off before it began.
    Lost,
    /// What a person approved, which must reach the handler as it is.
    Approved(Value),
}

/// A call that is valid, and that no policy denies.
pub(crate) struct Cleared {
    pub(crate) invocation: Invocation,
    /// What the policies want a person to be asked first.
    pub(crate) question: Option<String>,
}

impl Cleared {
    pub(crate) fn pending(&self, context: &Context, waiting_for: WaitingFor) -> PendingCall {
        PendingCall {
            id: context.call_id().to_owned(),
            name: self.invocation.name().to_owned(),
            arguments: Box::new(self.invocation.arguments().clone()),
            reason: self.question.clone().unwrap_or_default(),
            waiting_for,
        }
    }
}

/// The stages before a call runs. A call that fails one has that failure as its result.
pub(crate) async fn clear(
    call: &Call,
    arguments: Arguments,
    context: &Context,
) -> Result<Cleared, CommandOutput> {
    let rules = &context.scope().rules;
    let command = rules
        .registry
        .look_up(call.intended_name())
        .map_err(CommandOutput::error)?;
    let accepted = match arguments {
        Arguments::Written => command.reader().read(call.raw_arguments()),
        Arguments::Lost => Err(Refusal::cut_off()),
        Arguments::Approved(arguments) => command.reader().read(&arguments.to_string()),
    };
    let accepted =
        accepted.map_err(|refusal| CommandOutput::error(refusal.message(command.name())))?;
    command
        .check_needs(&rules.states)
        .map_err(|error| CommandOutput::error(error.message()))?;
    check_effects(command, context)?;

    let invocation = Invocation::accepted(command, accepted);
    let question = match command.0.is_answer {
        true => None,
        false => policy::consult(&invocation, context).await?,
    };
    Ok(Cleared {
        invocation,
        question,
    })
}

fn check_effects(command: &Command, context: &Context) -> Result<(), CommandOutput> {
    if command.is_read_only() {
        return Ok(());
    }
    // The caller has no "call started" entry, so after a crash the effect would be repeated.
    if context.is_within_read_only_call() {
        let name = command.name();
        return Err(CommandOutput::error(format!(
            "not run: a read-only command cannot call `{name}`, which has side effects"
        )));
    }
    match execute::straggler(context) {
        Some(straggler) => Err(CommandOutput::error(format!(
            "not run: {straggler} is still running"
        ))),
        None => Ok(()),
    }
}

/// Asks the approver, with every timeout stopped. Without an approver, that is a denial.
pub(crate) async fn seek_approval(call: PendingCall, context: &Context) -> Approval {
    let scope = context.scope();
    let Some(approver) = &scope.rules.approver else {
        return Approval::Deny(format!(
            "`{}` needs approval, and nobody can be asked here",
            call.name
        ));
    };
    let asking = AssertUnwindSafe(async { approver(call).await }).catch_unwind();
    let answer = scope.clock.paused(asking).await;
    answer.unwrap_or_else(|panic| {
        Approval::Deny(format!("the approver panicked: {}", panic_message(&*panic)))
    })
}

pub(crate) fn denial(reason: &str) -> CommandOutput {
    let reason = reason
        .strip_prefix(crate::message::ERROR_PREFIX)
        .unwrap_or(reason)
        .trim_start();
    CommandOutput::error(format!("denied: {reason}"))
}

/// Runs the handler. `None` if the call was cancelled before it had a result.
pub(crate) async fn run(cleared: Cleared, context: &Context) -> Option<CommandOutput> {
    let command = cleared.invocation.command().clone();
    let Some(handler) = command.0.handler.clone() else {
        return Some(CommandOutput::error(format!(
            "not run: `{}` is answered by the host, so only a run that can wait may call it",
            command.name()
        )));
    };
    let input = cleared.invocation.into_input();
    context.enter(&command);
    execute::execute(
        &command,
        Box::new(move |context| handler(input, context)),
        context,
    )
    .await
}

/// The last stage, for every result: the host's mapping, and then the size limit.
pub(crate) fn finish(name: &str, mut output: CommandOutput, context: &Context) -> CommandOutput {
    let scope = context.scope();
    if output.fatal {
        scope.end_with(name, &output);
    }
    if let Some(map) = &scope.rules.map_output {
        output = catch_panic(|| map(name, output)).unwrap_or_else(|_| {
            CommandOutput::error("the result was withheld, since the host's filter failed")
        });
    }
    if output.text().len() > scope.rules.max_output {
        output = output.map_text(|text| head_and_tail(&text, scope.rules.max_output).into_owned());
    }
    trace::record_result(
        context.span(),
        output.text(),
        output.is_error(),
        scope.rules.trace_content,
    );
    output
}

/// A whole call that has no place in a journal, so that nothing can be left waiting.
pub(super) async fn call(call: Call, context: Context) -> CommandOutput {
    let cancelled =
        |outcome| CommandOutput::error(format!("cancelled: `{}` {outcome}", call.name()));
    let stages = async {
        if context.depth() > MAX_DEPTH {
            return Err(CommandOutput::error(format!(
                "not run: calls are nested more than {MAX_DEPTH} deep"
            )));
        }
        let cleared = context.token().run_until_cancelled(async {
            let cleared = clear(&call, Arguments::Written, &context).await?;
            if cleared.question.is_some()
                && let pending = cleared.pending(&context, WaitingFor::Approval)
                && let Approval::Deny(reason) = seek_approval(pending, &context).await
            {
                return Err(denial(&reason));
            }
            Ok(cleared)
        });
        let cleared = cleared.await.ok_or_else(|| cancelled("was not run"))??;
        run(cleared, &context)
            .await
            .ok_or_else(|| cancelled("had started, and its outcome is unknown"))
    };
    let (Ok(output) | Err(output)) = stages.instrument(context.span().clone()).await;
    finish(call.name(), output, &context)
}
