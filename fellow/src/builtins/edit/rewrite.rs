//! Finds the lines that an edit leaves the same, so that they can keep their bytes: their own line
//! ends, and whatever is not UTF-8 and was shown to the model as U+FFFD.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// Past this the comparison is coarser, and more lines are written anew.
pub(super) const COMPARING_TIME: Duration = Duration::from_secs(2);

pub(super) struct Rewrite<'a>(Vec<Line<'a>>);

/// A line of the new text. The numbers index the lines of the old one.
pub(super) enum Line<'a> {
    Kept(usize),
    New { text: &'a str, near: usize },
}

impl<'a> Rewrite<'a> {
    /// `old` has LF line ends.
    pub(super) fn new(old: &str, new: &'a str) -> Self {
        let given: Vec<_> = new.split_inclusive('\n').collect();
        let plain = new.replace("\r\n", "\n");
        let old: Vec<_> = old.split_inclusive('\n').collect();
        let new: Vec<_> = plain.split_inclusive('\n').collect();
        let deadline = Instant::now() + COMPARING_TIME;
        let mut lines = Vec::with_capacity(new.len());
        for change in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline)) {
            let (tag, before, after) = change.as_tag_tuple();
            if tag == DiffTag::Equal {
                lines.extend(before.map(Line::Kept));
                continue;
            }
            let last = before.end.saturating_sub(1);
            lines.extend(
                given[after]
                    .iter()
                    .enumerate()
                    .map(|(offset, text)| Line::New {
                        text,
                        near: last.min(before.start + offset),
                    }),
            );
        }
        Self(lines)
    }

    pub(super) fn lines(&self) -> &[Line<'a>] {
        &self.0
    }
}
