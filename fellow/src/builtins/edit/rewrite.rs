//! Finds the lines that an edit leaves the same, so that they can keep their bytes: their own line
//! ends, their secrets, and whatever is not UTF-8 and was shown to the model as U+FFFD.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// Past this the comparison is coarser, and more lines are written anew.
pub(super) const COMPARING_TIME: Duration = Duration::from_secs(2);

pub(super) struct Rewrite<'a> {
    pub(super) lines: Vec<Line<'a>>,
    /// The lines of the old text that are not kept.
    pub(super) dropped: Vec<usize>,
}

/// A line of the new text. The numbers index the lines of the old one.
pub(super) enum Line<'a> {
    Kept(usize),
    New { text: &'a str, near: usize },
}

impl<'a> Rewrite<'a> {
    /// `old` has LF line ends.
    pub(super) fn new(old: &str, new: &'a str) -> Self {
        let given = lines_as_given(new);
        let plain = with_line_feeds(new);
        let old: Vec<_> = old.split_inclusive('\n').collect();
        let new: Vec<_> = plain.split_inclusive('\n').collect();
        let deadline = Instant::now() + COMPARING_TIME;
        let mut lines = Vec::with_capacity(new.len());
        let mut dropped = Vec::new();
        for change in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline)) {
            let (tag, before, after) = change.as_tag_tuple();
            if tag == DiffTag::Equal {
                lines.extend(before.map(Line::Kept));
                continue;
            }
            let last = before.end.saturating_sub(1);
            for (offset, text) in given[after].iter().enumerate() {
                let near = last.min(before.start + offset);
                lines.push(Line::New { text, near });
            }
            dropped.extend(before);
        }
        Self { lines, dropped }
    }

    /// The text of the lines that are not kept ones.
    pub(super) fn added(&self) -> String {
        let new_text = |line: &Line<'a>| match *line {
            Line::Kept(_) => None,
            Line::New { text, .. } => Some(text),
        };
        self.lines.iter().filter_map(new_text).collect()
    }
}

pub(super) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Each line with its own end: LF, CRLF or CR.
fn lines_as_given(mut text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let length = match text.find(['\r', '\n']) {
            Some(end) if text[end..].starts_with("\r\n") => end + 2,
            Some(end) => end + 1,
            None => text.len(),
        };
        lines.push(&text[..length]);
        text = &text[length..];
    }
    lines
}
