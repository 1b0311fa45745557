//! Makes output that was meant for a terminal into plain lines.

use std::borrow::Cow;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

const BACKSPACE: u8 = 0x08;
const ESCAPE: u8 = 0x1b;

pub(super) struct Shown<'a> {
    pub(super) text: Cow<'a, str>,
    /// How many of the lines before it the text has erased.
    pub(super) erased_lines: usize,
}

/// The text without escapes, and of each line that was redrawn, as a progress bar is, the last frame.
pub(super) fn as_shown(text: &str) -> Shown<'_> {
    let controls = [b'\r', BACKSPACE, ESCAPE];
    if !controls
        .iter()
        .any(|control| text.as_bytes().contains(control))
    {
        return Shown {
            text: text.into(),
            erased_lines: 0,
        };
    }
    let mut shown = String::new();
    let mut erased_lines = 0;
    for line in text.split_inclusive('\n') {
        // Each line starts afresh, so that an escape which never ends swallows no more than that.
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        let mut frame = Frame::default();
        for byte in line.bytes() {
            parser.advance(&mut frame, byte);
        }
        let mut to_erase = frame.erased_lines;
        while to_erase > 0 && erase_last_line(&mut shown) > 0 {
            to_erase -= 1;
        }
        erased_lines += to_erase;
        shown += &frame.text;
        if line.ends_with('\n') {
            shown.push('\n');
        }
    }
    Shown {
        text: shown.into(),
        erased_lines,
    }
}

/// Gives how many bytes that were.
pub(super) fn erase_last_line(text: &mut String) -> usize {
    let without_break = text.strip_suffix('\n').unwrap_or(text);
    let start = without_break.rfind('\n').map_or(0, |end| end + 1);
    text.drain(start..).as_str().len()
}

#[derive(Default)]
struct Frame {
    text: String,
    /// Whether the cursor went back to the start, so that more text begins a new frame.
    is_complete: bool,
    /// How far above this line the cursor is.
    lines_up: usize,
    erased_lines: usize,
}

impl Perform for Frame {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.is_complete) {
            self.text.clear();
        }
        self.text.push(character);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.is_complete = true,
            b'\t' => self.print('\t'),
            BACKSPACE => drop(self.text.pop()),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, _: &[u8], _: bool, action: u8) {
        let number = parameters.iter().flatten().next().copied().unwrap_or(1);
        let count = usize::from(number.max(1));
        match action {
            b'G' if count == 1 => self.is_complete = true,
            b'A' | b'F' => self.lines_up += count,
            b'B' | b'E' => self.lines_up = self.lines_up.saturating_sub(count),
            // Erasing one line further up would leave those between, so they all stay.
            b'K' if self.lines_up != 1 => {}
            b'K' | b'J' if self.lines_up > 0 => {
                self.erased_lines += std::mem::take(&mut self.lines_up);
                self.is_complete = true;
            }
            _ => {}
        }
    }
}
