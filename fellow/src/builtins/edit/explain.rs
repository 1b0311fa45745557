//! Tells the model what a replacement did, or why there was none.

use std::ops::Range;

use similar::TextDiff;

use super::rewrite::COMPARING_TIME;
use crate::builtins::page::{excerpt, excerpt_around};

const MAX_QUOTED_LINES: usize = 40;
const MAX_LISTED_MATCHES: usize = 20;

pub(super) fn compare<'a>(old: &'a str, new: &'a str) -> TextDiff<'a, 'a, str> {
    TextDiff::configure()
        .timeout(COMPARING_TIME)
        .diff_lines(old, new)
}

pub(super) fn short_diff(diff: &TextDiff<'_, '_, str>) -> String {
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().context_radius(2).iter_hunks() {
        lines.push(hunk.header().to_string());
        for operation in hunk.ops() {
            // Of a long line, the part to show is where it starts to differ.
            let before = diff
                .old_slice(operation.old_range().start)
                .unwrap_or_default();
            let after = diff
                .new_slice(operation.new_range().start)
                .unwrap_or_default();
            let same = before
                .bytes()
                .zip(after.bytes())
                .take_while(|(a, b)| a == b)
                .count();
            let focus = if before == after { 0 } else { same };
            for change in diff.iter_changes(operation) {
                if lines.len() >= MAX_QUOTED_LINES {
                    lines.push("[INFO] The diff is cut. view_file shows the result.".to_owned());
                    return lines.join("\n");
                }
                let text = excerpt_around(change.value().trim_end_matches('\n'), focus..focus);
                lines.push(format!("{}{text}", change.tag()));
            }
        }
    }
    lines.join("\n")
}

pub(super) fn many_matches(lines: &[usize]) -> String {
    let listed: Vec<_> = lines
        .iter()
        .take(MAX_LISTED_MATCHES)
        .map(usize::to_string)
        .collect();
    let more = if lines.len() > listed.len() {
        ", ..."
    } else {
        ""
    };
    format!(
        "old_text matches {} times, at lines {}{more}. Add some of the text around the one that you \
         mean, or set replace_all.",
        lines.len(),
        listed.join(", ")
    )
}

pub(super) fn no_match(text: &str, wanted: &str) -> String {
    let mut message = "old_text was not found.".to_owned();
    if wanted.contains(char::REPLACEMENT_CHARACTER) {
        message += " U+FFFD stands for bytes that are not UTF-8, and does not match them: leave it \
                    out of old_text.";
    }
    let lines: Vec<_> = text.lines().collect();
    if let Some(nearest) = nearest(&lines, wanted) {
        let words = lines[nearest.clone()]
            .iter()
            .flat_map(|line| line.split_whitespace());
        if words.eq(wanted.split_whitespace()) {
            message += " Only the white space differs.";
        }
        message += &format!(" The nearest text is at line {}:", nearest.start + 1);
        for line in lines[nearest].iter().take(MAX_QUOTED_LINES) {
            message += &format!("\n{}", excerpt(line));
        }
    }
    message
}

/// The run of lines that shares the largest part of its byte pairs with `wanted`. The counts are
/// kept up as the run slides, so the time is linear in the file.
fn nearest(lines: &[&str], wanted: &str) -> Option<Range<usize>> {
    let mut lacking = vec![0_i64; 1 << 16];
    wanted
        .lines()
        .flat_map(pairs)
        .for_each(|pair| lacking[pair] += 1);
    let wanted_pairs: i64 = lacking.iter().sum();
    let height = wanted.lines().count();
    let mut held = 0;
    let mut shared = 0;
    let mut best_likeness = 0.0;
    let mut best = None;
    for (index, line) in lines.iter().enumerate() {
        for pair in pairs(line) {
            shared += i64::from(lacking[pair] > 0);
            lacking[pair] -= 1;
            held += 1;
        }
        if let Some(left) = index.checked_sub(height) {
            for pair in pairs(lines[left]) {
                lacking[pair] += 1;
                held -= 1;
                shared -= i64::from(lacking[pair] > 0);
            }
        }
        let likeness = shared as f64 / (wanted_pairs + held).max(1) as f64;
        if likeness > best_likeness {
            best_likeness = likeness;
            best = Some((index + 1).saturating_sub(height)..index + 1);
        }
    }
    best
}

fn pairs(line: &str) -> impl Iterator<Item = usize> {
    let pairs = line.trim().as_bytes().windows(2);
    pairs.map(|pair| usize::from(pair[0]) << 8 | usize::from(pair[1]))
}
