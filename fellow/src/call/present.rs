//! What the scrubber, the host's hooks and the size limit make of a result.

use super::{context::Context, execute::GRACE, frame::MAX_DEPTH};
use crate::{
    host_code::host_code,
    journal::Caller,
    output::{CommandOutput, Failure, NOTHING_TO_SAY},
    scrub::Scrubber,
    text::head_and_tail,
};

/// A result as it may be stored and shown: through the hooks, and cut if a model is to read it.
pub(crate) async fn present(
    name: &str,
    output: CommandOutput,
    is_for_a_model: bool,
    context: &Context,
) -> CommandOutput {
    let output = hooked(name, output, context).await;
    if is_for_a_model {
        return cut_for_a_model(output, context);
    }
    output
}

pub(super) async fn hooked(
    name: &str,
    mut output: CommandOutput,
    context: &Context,
) -> CommandOutput {
    // An error often quotes what it failed on, such as a URL with a key in it.
    if output.is_error() {
        output = output.map_text(|text| Scrubber::of_environment().scrub(&text).into_owned());
    }
    // The refusal of a call that is too deep is Fellow's own, and a hook that answered it with another
    // call would never end.
    let is_of_code = context
        .node()
        .is_some_and(|call| !matches!(call.caller, Caller::Model(_)));
    if context.rules().hooks.is_empty() || is_of_code && context.depth() > MAX_DEPTH {
        return output;
    }
    Box::pin(through_hooks(name, output, context)).await
}

pub(super) fn cut_for_a_model(mut output: CommandOutput, context: &Context) -> CommandOutput {
    let max_output = context.rules().max_output;
    // Several providers refuse a result with nothing in it.
    if output.is_blank() {
        output = output.map_text(|_| NOTHING_TO_SAY.to_owned());
    }
    if output.text().len() > max_output {
        output = output.map_text(|text| head_and_tail(&text, max_output).into_owned());
    }
    output
}

async fn through_hooks(name: &str, mut output: CommandOutput, context: &Context) -> CommandOutput {
    let rules = context.rules();
    let was_unknown = output.is_outcome_unknown();
    let hooked = host_code(async {
        for hook in &rules.hooks {
            output = hook.after_call(name, output, context).await;
            output = hook.map_output(name, output);
        }
        output
    });
    let cancelled = async {
        context.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    let failed = "the host's filter failed";
    let hooked = tokio::select! {
        biased;
        hooked = hooked => hooked.map_err(|_| failed),
        () = cancelled => Err("the run was cancelled before the host's filter had seen it"),
        () = context.run().clock.sleep(rules.timeout) => Err(failed),
    };
    let withheld = |why| CommandOutput::error(format!("the result was withheld, since {why}"));
    let mut output = hooked.unwrap_or_else(withheld);
    // A hook decides what is said of an outcome, but not whether it is known.
    if was_unknown {
        output.failure = Some(Failure::Unknown);
    } else if output.is_outcome_unknown() {
        output.failure = Some(Failure::Error);
    }
    output.map_text(|text| text)
}
