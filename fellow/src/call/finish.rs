//! The end of every call: the truth about its effects, the host's hooks, the size limit, the record.

use std::sync::Arc;

use super::{
    context::Context,
    nest::Hold,
    next::Conclusion,
    present::{cut_and_keep, hooked},
    telling,
    withdraw::end_nested_calls,
};
use crate::{
    error::cause_chain,
    journal::{CallNode, Caller, Entry, Kept, Remarks, report},
    output::CommandOutput,
    trace,
};

/// A result that has yet to be recorded.
pub(super) struct Unrecorded {
    output: CommandOutput,
    remarks: Remarks,
    /// Whether it is an earlier result that has passed the hooks already.
    is_hooked: bool,
    /// Whether it is a rehearsal's, and so has Fellow's notes too.
    is_annotated: bool,
    /// Set if it is an earlier result that was cut then.
    whole: Option<Kept>,
}

impl Unrecorded {
    pub(super) fn of(conclusion: Conclusion, handled: CommandOutput) -> Self {
        let mut remarks = Remarks::default();
        let mut is_hooked = false;
        let mut whole = None;
        let output = match conclusion {
            Conclusion::Handled => handled,
            Conclusion::Result(output) => output,
            Conclusion::Earlier(effect, found) => {
                remarks.takes = Some(effect.node.id.clone());
                is_hooked = !found.is_raw;
                whole = found.whole;
                CommandOutput::from_host(&found.message)
            }
            Conclusion::News(output, told) => {
                remarks.tells = told;
                output
            }
        };
        remarks.fatal = output.fatal;
        Self {
            output,
            remarks,
            is_hooked,
            is_annotated: false,
            whole,
        }
    }

    pub(super) fn of_stand_in(output: CommandOutput) -> Self {
        Self {
            is_hooked: true,
            is_annotated: true,
            ..Self::of(Conclusion::Handled, output)
        }
    }
}

/// Gives the result as it was recorded.
pub(super) async fn finish(
    node: &CallNode,
    unrecorded: Unrecorded,
    is_for_a_model: bool,
    context: &Context,
) -> Result<CommandOutput, Hold> {
    let Unrecorded {
        mut output,
        mut remarks,
        is_hooked,
        is_annotated,
        whole,
    } = unrecorded;
    if let Some(whole) = whole
        && let Ok(Some(text)) = Box::pin(whole.text()).await
        && text.len() == whole.bytes
    {
        output = output.map_text(|_| Arc::unwrap_or_clone(text));
    }
    if context.recorded(|call, _| !call.children.is_empty()) == Some(true) {
        Box::pin(end_nested_calls(node, context)).await;
    }
    let has_failed = output.is_error();
    let seen = context.recorded(|call, facts| {
        let mut notes = call.all_edits();
        if !call.continued.is_empty() {
            notes.push(telling::CONTINUED.to_owned());
        }
        (
            notes,
            report::lines_for(call, has_failed, &facts.account),
            call.start.is_some(),
        )
    });
    let (mut notes, effects, has_started) = seen.ok_or(Hold::Stopped)?;
    if remarks.takes.is_some() {
        notes.push(telling::EARLIER_RESULT.to_owned());
        output.is_earlier = true;
    }
    // A handler may read a success as JSON. The call above it names the doubts in its own result.
    if is_for_a_model && !is_annotated && !notes.is_empty() {
        output = output.map_text(|text| format!("{text}\n({})", notes.join(" ")));
    }
    if (is_for_a_model || has_failed) && !effects.is_empty() {
        output =
            output.map_text(|text| text + &report::report(&effects, context.rules().max_output));
    }

    let name = node.call().name();
    let cause = output.cause.clone();
    let is_cause_told = output
        .source()
        .is_none_or(|cause| output.text().contains(&cause_chain(cause)));
    if !is_hooked {
        output = hooked(name, output, context).await;
    }
    // A hook that has put another result in this one's place has withheld its cause too.
    if let Some(cause) = output.source().filter(|_| !is_cause_told) {
        remarks.cause = Some(context.rules().words_of(name, cause));
    }
    // A hook decides what is said, but it cannot make an effect undone.
    if has_started && output.is_error() != has_failed {
        remarks.took_effect = Some(!has_failed);
    }
    if output.is_error() && !has_failed {
        remarks.takes = None;
    }
    if remarks.took_effect == Some(true) {
        output = output.map_text(|text| text + "\n(The call itself has taken effect.)");
    }
    if is_for_a_model {
        let count = report::count(&effects);
        if !count.is_empty() && !output.text().contains(&count) {
            output = output.map_text(|text| text + &count);
        }
        (output, remarks.whole) = cut_and_keep(output, node, context);
    }
    if remarks.fatal {
        context
            .agent()
            .end_with(name, output.error_message(), cause);
    }
    let content = context.rules().trace_content;
    trace::record_result(context.span(), output.text(), output.is_error(), content);

    let recorded = context.record(Entry::finished_with(&node.id, output.clone(), remarks));
    if recorded.is_err() && has_started {
        return Err(Hold::Interrupted);
    }
    recorded?;
    if has_started {
        context.writer().owe_sync();
    }
    // A run waits for the store before its own next step, and a handler would not. If the store
    // fails, the result is still the truth, and no further call can start.
    if !matches!(node.caller, Caller::Model(_)) {
        let _ = context.writer().flush().await;
    }
    Ok(output)
}
