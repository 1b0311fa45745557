//! The words in which a model and a person are told of effects.

use std::fmt::Write;

use crate::{
    journal::{Account, CallState, Doubt, DoubtKind, Effect},
    output::CommandOutput,
    text::excerpt,
};

const MAX_QUOTED: usize = 200;
const MAX_LISTED: usize = 50;
const MAX_ASKED_ABOUT: usize = 3;

pub(super) const EARLIER_RESULT: &str =
    "This was not run again: it is the result of an earlier call, which had taken effect.";
pub(super) const CONTINUED: &str =
    "This continued the earlier call that had not finished. What that had done was not done again.";

/// An effect, and what became of it.
pub(super) struct Line {
    text: String,
    is_in_doubt: bool,
}

/// What a result must say of the effects beneath its call: all of them if it is a failure, and
/// otherwise those in doubt.
pub(super) fn lines_for(call: &CallState, is_failure: bool, account: &Account) -> Vec<Line> {
    let mut lines = Vec::new();
    for beneath in &call.beneath {
        let doubt = account
            .get(beneath.effect.node.index)
            .filter(|_| beneath.happened_at.is_none());
        match doubt {
            Some(doubt) if doubt.is_open || is_failure && !doubt.has_successor() => {
                lines.extend(line_about(doubt))
            }
            None if is_failure => lines.push(Line {
                text: describe(&beneath.effect, &beneath.result.text()),
                is_in_doubt: false,
            }),
            _ => {}
        }
    }
    let of_its_agent = call.thread.iter().flat_map(|thread| &thread.news);
    let mut news: Vec<_> = call.news.iter().chain(of_its_agent).copied().collect();
    news.sort_unstable();
    news.dedup();
    news.retain(|&index| {
        !call
            .beneath
            .iter()
            .any(|beneath| beneath.effect.node.index == index)
    });
    lines.extend(
        news.into_iter()
            .filter_map(|index| line_about(account.open(index)?)),
    );
    lines
}

fn line_about(doubt: &Doubt) -> Option<Line> {
    let outcome = match &doubt.kind {
        DoubtKind::Void => return None,
        DoubtKind::Lost => "its outcome is unknown, so it may have taken effect".into(),
        DoubtKind::Partial => "it failed after it had done part of its work".into(),
        // The host's words have not passed the hooks, so they cannot be quoted.
        DoubtKind::Untold(found) if found.is_raw => "it took effect".into(),
        DoubtKind::Untold(found) => format!("it took effect, and gave {}", found.message.text()),
    };
    Some(Line {
        text: describe(&doubt.effect, &outcome),
        is_in_doubt: doubt.is_unresolved(),
    })
}

fn describe(effect: &Effect, outcome: &str) -> String {
    let arguments = excerpt(effect.arguments(), MAX_QUOTED);
    format!(
        "{} {arguments}: {}",
        effect.name(),
        excerpt(outcome, MAX_QUOTED)
    )
}

/// The end of a result that names these effects. It is short enough for the tail of a result that
/// is cut to `max_output`, and its last line counts them all.
pub(super) fn report(lines: &[Line], max_output: usize) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let mut report =
        "\nThese calls have taken effect, or may have, and were not undone:".to_owned();
    let in_doubt = lines.iter().filter(|line| line.is_in_doubt);
    let others = lines.iter().filter(|line| !line.is_in_doubt);
    let mut listed = 0;
    for line in in_doubt.chain(others).take(MAX_LISTED) {
        if report.len() + line.text.len() > max_output / 3 {
            break;
        }
        let _ = write!(report, "\n- {}", line.text);
        listed += 1;
    }
    if listed < lines.len() {
        let _ = write!(report, "\n- and {} more", lines.len() - listed);
    }
    report + &count(lines)
}

/// The count alone, which quotes nothing.
pub(super) fn count(lines: &[Line]) -> String {
    let in_doubt = lines.iter().filter(|line| line.is_in_doubt).count();
    match lines.len() {
        0 => String::new(),
        all => format!("\n(Effects in all: {all}. In doubt: {in_doubt}.)"),
    }
}

/// The result of a call that does not run, since these earlier ones turn out to have happened.
pub(super) fn not_run_after(doubts: &[&Doubt], max_output: usize) -> CommandOutput {
    let lines: Vec<_> = doubts
        .iter()
        .filter_map(|doubt| line_about(doubt))
        .collect();
    CommandOutput::error(format!(
        "not run: it could repeat what an earlier call has done. Read this first, and call again \
         only if you mean something else.{}",
        report(&lines, max_output)
    ))
}

/// What a person is asked about a call that could repeat these. It is one line.
pub(super) fn question_about(doubts: &[(&Doubt, bool)]) -> String {
    let mut question = String::new();
    for (doubt, _) in doubts.iter().take(MAX_ASKED_ABOUT) {
        let what = match doubt.kind {
            DoubtKind::Partial => "failed after it had done part of its work",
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
