//! Makes output that was meant for a terminal into plain lines.

use std::borrow::Cow;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

const BACKSPACE: u8 = 0x08;
const ESCAPE: u8 = 0x1b;

/// The text without escapes, and of each line that was redrawn, as a progress bar is, the last frame.
pub(super) fn as_shown(text: &str) -> Cow<'_, str> {
    let controls = [b'\r', BACKSPACE, ESCAPE];
    if !controls
        .iter()
        .any(|control| text.as_bytes().contains(control))
    {
        return text.into();
    }
    let mut shown = String::new();
    for line in text.split_inclusive('\n') {
        // Each line starts afresh, so that an escape which never ends swallows no more than that.
        let mut parser = Parser::<DefaultCharAccumulator>::new();
        let mut frame = Frame::default();
        for byte in line.bytes() {
            parser.advance(&mut frame, byte);
        }
        shown += &frame.text;
        if line.ends_with('\n') {
            shown.push('\n');
        }
    }
    shown.into()
}

#[derive(Default)]
struct Frame {
    text: String,
    /// Whether the cursor went back to the start, so that more text begins a new frame.
    is_complete: bool,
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
        let column = parameters.iter().flatten().next().copied().unwrap_or(1);
        if action == b'G' && column <= 1 {
            self.is_complete = true;
        }
    }
}
