//! Fits results into what the model will get, so that a cut can say how to go on.

use std::{borrow::Cow, ops::Range};

use crate::Context;

/// Bytes that are kept free for the note at a cut.
pub(super) const NOTE_ROOM: usize = 300;
/// How much of a long line is quoted.
const EXCERPT_BYTES: usize = 300;

/// How many bytes of content a result has room for.
pub(super) fn room(ctx: &Context) -> usize {
    ctx.max_output()
        .saturating_sub(NOTE_ROOM)
        .max(ctx.max_output() / 2)
}

/// A result that is put together from whole lines.
pub(super) struct Page {
    text: String,
    room: usize,
}

impl Page {
    pub(super) fn new(ctx: &Context) -> Self {
        Self {
            text: String::new(),
            room: room(ctx),
        }
    }

    /// Keeps this many more bytes free.
    pub(super) fn reserving(mut self, bytes: usize) -> Self {
        self.room = self.room.saturating_sub(bytes);
        self
    }

    /// Adds the text, unless it does not fit.
    #[must_use]
    pub(super) fn add(&mut self, text: &str) -> bool {
        let fits = self.text.len() + text.len() <= self.room;
        if fits {
            self.text.push_str(text);
        }
        fits
    }

    /// Adds as much of the text as fits.
    pub(super) fn fill(&mut self, text: &str) {
        self.text
            .push_str(&text[..text.floor_char_boundary(self.room - self.text.len())]);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn finish(self) -> String {
        // Content that starts like a failure, as a log may, would be taken for one.
        if self.text.starts_with("[ERROR]") {
            return format!("[INFO] The content starts on the next line.\n{}", self.text);
        }
        self.text
    }

    pub(super) fn finish_with(self, note: &str) -> String {
        let gap = if self.is_empty() || self.text.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        format!("{}{gap}[INFO] {note}", self.finish())
    }
}

/// The line or, if it is long, its start.
pub(super) fn excerpt(line: &str) -> Cow<'_, str> {
    excerpt_around(line, 0..0)
}

/// The line or, if it is long, the part of it around these bytes.
pub(super) fn excerpt_around(line: &str, focus: Range<usize>) -> Cow<'_, str> {
    if line.len() <= EXCERPT_BYTES {
        return line.into();
    }
    let lead = EXCERPT_BYTES.saturating_sub(focus.len()) / 2;
    let start = focus
        .start
        .saturating_sub(lead)
        .min(line.len() - EXCERPT_BYTES);
    let start = line.floor_char_boundary(start);
    let end = line.ceil_char_boundary(start + EXCERPT_BYTES);
    let mark = |is_cut| if is_cut { "[...]" } else { "" };
    format!(
        "{}{}{}",
        mark(start > 0),
        &line[start..end],
        mark(end < line.len())
    )
    .into()
}
