//! The words in which a model and a person are told of effects.

use std::fmt::Write;

use crate::{
    journal::{
        Doubt, DoubtKind,
        report::{how_many_fit, line_about, report},
    },
    output::CommandOutput,
    text::excerpt,
};

const MAX_QUOTED: usize = 200;
const MAX_ASKED_ABOUT: usize = 3;

pub(super) const EARLIER_RESULT: &str =
    "This was not run again: it is the result of an earlier call, which had taken effect.";
pub(super) const CONTINUED: &str =
    "This continued the earlier call that had not finished. What that had done was not done again.";

/// The result of a call that does not run, since these earlier ones turn out to have happened. It
/// comes with the ids of those that it has room to tell of.
pub(super) fn not_run_after(doubts: &[&Doubt], max_output: usize) -> (CommandOutput, Vec<String>) {
    let lines: Vec<_> = doubts
        .iter()
        .filter_map(|doubt| line_about(doubt))
        .collect();
    let advice = if doubts.iter().all(|doubt| doubt.is_untaken) {
        "an earlier call has done this already, with other arguments. Leave this call out, or \
         give it the same arguments, and it gets that result. If you do mean a further effect, \
         make the call outside a script."
    } else {
        "it could repeat what an earlier call has done. Read this first, and call again only if \
         you mean something else."
    };
    let refusal = CommandOutput::error(format!("not run: {advice}{}", report(&lines, max_output)));
    let told = doubts.iter().take(how_many_fit(lines.iter(), max_output));
    (refusal, told.map(|doubt| doubt.id().to_owned()).collect())
}

/// What a person is asked about a call that could repeat these. It is one line.
pub(super) fn question_about(doubts: &[(&Doubt, bool)]) -> String {
    let mut question = String::new();
    for (doubt, _) in doubts.iter().take(MAX_ASKED_ABOUT) {
        let what = match doubt.kind {
            DoubtKind::Partial => "failed after it had done part of its work",
            DoubtKind::Untold(_) if doubt.is_untaken => {
                "has taken effect before a script failed, and so may other calls to that command \
                 which this script has not made again"
            }
            DoubtKind::Untold(_) => "has taken effect",
            DoubtKind::Lost | DoubtKind::Void => {
                "was cut short. Its outcome is unknown, so it may have taken effect"
            }
        };
        let arguments = excerpt(doubt.effect.arguments(), MAX_QUOTED).replace(['\n', '\r'], " ");
        let name = doubt.effect.node.call().name();
        let id = doubt.id().escape_debug();
        let _ = write!(
            question,
            "An earlier call to `{name}` with {arguments} ({id}) {what}. "
        );
    }
    if let Some(more @ 1..) = doubts.len().checked_sub(MAX_ASKED_ABOUT) {
        let _ = write!(question, "{more} more are in doubt. ");
    }
    question
        + "This call would run from the start, and could do the same thing twice, so check first. \
           Run it? (To be asked less, the developer can mark a command `read_only` if it changes \
           nothing, give it a `reconcile` fn that looks its effect up, name the fields that tell its \
           effects apart with `distinct_by`, or mark it `repeatable`.)"
}
