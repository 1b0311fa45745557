//! The words in which a result names the effects beneath its call.

use std::fmt::Write;

use indexmap::IndexMap;

use super::{
    account::{Account, Doubt, DoubtKind},
    call_state::CallState,
    effect::Effect,
    entry::Entry,
};
use crate::text::excerpt;

const MAX_QUOTED: usize = 200;
const MAX_LISTED: usize = 50;
const HEADING: &str = "\nThese calls have taken effect, or may have, and were not undone:";

/// An effect, and what became of it.
pub(crate) struct Line {
    text: String,
    is_in_doubt: bool,
    /// Whether it is the news that ends a doubt, so that a cut must spare it first.
    is_news: bool,
}

/// What a result must say of the effects beneath its call: all of them if it is a failure, and
/// otherwise those in doubt, with what they had done.
pub(crate) fn lines_for(call: &CallState, is_failure: bool, account: &Account) -> Vec<Line> {
    // A call that continues another, or takes its result, brings the same effects again.
    let by_call = call
        .beneath
        .iter()
        .map(|beneath| (beneath.effect.node.index, beneath));
    let effects: IndexMap<_, _> = by_call.collect();
    let mut lines = Vec::new();
    for beneath in effects.values() {
        let doubt = account
            .get(beneath.effect.node.index)
            .filter(|doubt| beneath.happened_at.is_none() || doubt.is_open);
        match doubt {
            Some(doubt) if doubt.is_open || is_failure && !doubt.has_successor() => {
                lines.extend(line_about(doubt))
            }
            None if is_failure || is_part_of_a_doubt(&beneath.effect, account) => {
                lines.push(Line {
                    text: describe(&beneath.effect, &beneath.result.text()),
                    is_in_doubt: false,
                    is_news: false,
                })
            }
            _ => {}
        }
    }
    let of_its_agent = call.thread.iter().flat_map(|thread| &thread.news);
    let mut news: Vec<_> = call.news.iter().chain(of_its_agent).copied().collect();
    news.sort_unstable();
    news.dedup();
    news.retain(|index| !effects.contains_key(index));
    lines.extend(
        news.into_iter()
            .filter_map(|index| line_about(account.open(index)?)),
    );
    lines
}

fn is_part_of_a_doubt(effect: &Effect, account: &Account) -> bool {
    let mut above = effect.node.ancestors();
    above.any(|call| account.open(call.index).is_some_and(Doubt::is_unresolved))
}

pub(crate) fn line_about(doubt: &Doubt) -> Option<Line> {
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
        is_news: doubt.is_open && matches!(doubt.kind, DoubtKind::Untold(_)),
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
pub(crate) fn report(lines: &[Line], max_output: usize) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let mut report = HEADING.to_owned();
    let mut lines_by_weight: Vec<_> = lines.iter().collect();
    lines_by_weight.sort_by_key(|line| (!line.is_news, !line.is_in_doubt));
    let listed = how_many_fit(lines_by_weight.iter().copied(), max_output);
    for line in &lines_by_weight[..listed] {
        let _ = write!(report, "\n- {}", line.text);
    }
    if listed < lines.len() {
        let _ = write!(report, "\n- and {} more", lines.len() - listed);
    }
    report + &count(lines)
}

/// How many of these lines a report lists. That is one at least, however small the limit.
pub(crate) fn how_many_fit<'a>(lines: impl Iterator<Item = &'a Line>, max_output: usize) -> usize {
    let mut length = HEADING.len();
    let fitting = lines.take(MAX_LISTED).take_while(|line| {
        length += "\n- ".len() + line.text.len();
        length <= max_output / 3
    });
    fitting.count().max(1)
}

/// The count alone, which quotes nothing.
pub(crate) fn count(lines: &[Line]) -> String {
    let in_doubt = lines.iter().filter(|line| line.is_in_doubt).count();
    match lines.len() {
        0 => String::new(),
        all => format!("\n(Effects in all: {all}. In doubt: {in_doubt}.)"),
    }
}

/// The entry that ends a call with no word from its command. The calls below it must have ended.
pub(crate) fn excused(call: &CallState, why: &str, account: &Account, max_output: usize) -> Entry {
    let effects = report(&lines_for(call, true, account), max_output);
    let output = call.excuse(why).map_text(|text| text + &effects);
    Entry::finished(&call.node.id, output)
}
