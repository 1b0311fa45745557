//! What the host's hooks and the size limit make of a result.

use super::context::Context;
use crate::{
    host_code::host_code,
    output::{CommandOutput, Failure, NOTHING_TO_SAY},
    text::head_and_tail,
};

/// A result as it may be stored and shown: through the hooks, and cut if a model is to read it.
pub(crate) async fn present(
    name: &str,
    mut output: CommandOutput,
    is_for_a_model: bool,
    context: &Context,
) -> CommandOutput {
    let rules = context.rules();
    if !rules.hooks.is_empty() {
        output = Box::pin(through_hooks(name, output, context)).await;
    }
    if !is_for_a_model {
        return output;
    }
    // Several providers refuse a result with nothing in it.
    if output.is_blank() {
        output = output.map_text(|_| NOTHING_TO_SAY.to_owned());
    }
    if output.text().len() > rules.max_output {
        output = output.map_text(|text| head_and_tail(&text, rules.max_output).into_owned());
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
    let hooked = tokio::select! {
        biased;
        hooked = hooked => hooked.ok(),
        () = context.run().clock.sleep(rules.timeout) => None,
    };
    let mut output = hooked.unwrap_or_else(|| {
        CommandOutput::error("the result was withheld, since the host's filter failed")
    });
    // A hook decides what is said of an outcome, but not whether it is known.
    if was_unknown {
        output.failure = Some(Failure::Unknown);
    } else if output.is_outcome_unknown() {
        output.failure = Some(Failure::Error);
    }
    output.map_text(|text| text)
}
