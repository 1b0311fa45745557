//! What the scrubber, the host's hooks and the size limit make of a result.

use std::sync::Arc;

use serde_json::json;

use super::{context::Context, execute::GRACE, frame::MAX_DEPTH};
use crate::{
    agent::READ_RESULT,
    command::Purpose,
    host_code::host_code,
    journal::{CallNode, Caller, Kept},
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
        let mut uncut = None;
        output = output.map_text(|text| {
            let whole = uncut.insert(Arc::new(text));
            head_and_tail(whole, max_output).into_owned()
        });
        output.uncut = uncut;
    }
    output
}

/// Cuts the result of this call, and gives what to keep of it if its model can ask for the rest.
pub(super) fn cut_and_keep(
    output: CommandOutput,
    node: &CallNode,
    context: &Context,
) -> (CommandOutput, Option<Kept>) {
    let rules = context.rules();
    let mut output = cut_for_a_model(output, context);
    let can_be_read = rules.offers_read_result()
        && rules.max_kept_output > rules.max_output
        && node.call().intended_name() != READ_RESULT;
    let Some(id) = node.id_in_reply().filter(|_| can_be_read) else {
        return (output, None);
    };
    let Some(mut whole) = output.uncut.take() else {
        return (output, None);
    };
    let bytes = whole.len();
    let command = rules.registry.get(node.call().intended_name());
    let can_be_scripted = command.is_some_and(|it| it.is_read_only() && it.is_for_scripts());
    let mut advice = "";
    if can_be_scripted && rules.registry.has(Purpose::Scripts) {
        advice = ". To work on all of it, make this call inside run_script";
    }
    let note = |offset: usize, missing: usize| {
        let arguments = json!({"call": id, "offset": offset});
        format!(
            "\n[... {missing} bytes cut. To read them, call {READ_RESULT} {arguments}{advice} ...]\n"
        )
    };
    let room = rules.max_output.saturating_sub(note(bytes, bytes).len());
    let head = whole.floor_char_boundary(room.div_ceil(2));
    let tail = whole.ceil_char_boundary(bytes - room / 2);
    let shown = [&whole[..head], &note(head, tail - head), &whole[tail..]].concat();
    if bytes > rules.max_kept_output {
        whole = Arc::new(whole[..whole.floor_char_boundary(rules.max_kept_output)].to_owned());
    }
    (output.map_text(|_| shown), Some(Kept::new(whole, bytes)))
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
