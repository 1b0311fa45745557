//! Hides the private keys in a program's output, from whichever file they come.

use std::borrow::Cow;

use crate::scrub::HIDDEN;

const END_OF_MARK: &str = "PRIVATE KEY-----";
/// An encrypted key has two headers and an empty line before its body.
const MAX_OTHER_LINES: usize = 4;
/// A shorter piece is the end of the body, which tells nothing by itself.
const MIN_BODY_BYTES: usize = 20;

#[derive(Default)]
pub(super) struct PrivateKeys {
    /// How many more lines may come before a key's body. Source code may only mention the mark.
    lines_left: usize,
}

impl PrivateKeys {
    /// Takes the output's next lines.
    pub(super) fn hide<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        if self.lines_left == 0 && !text.contains(END_OF_MARK) {
            return text.into();
        }
        text.split_inclusive('\n')
            .map(|line| self.hide_in(line))
            .collect()
    }

    fn hide_in(&mut self, line: &str) -> String {
        let mut body_start = 0;
        if let Some((before, _)) = line.split_once(END_OF_MARK)
            && before.contains("-----BEGIN ")
        {
            body_start = before.len() + END_OF_MARK.len();
            self.lines_left = MAX_OTHER_LINES + 1;
        }
        if self.lines_left == 0 {
            return line.to_owned();
        }
        self.lines_left -= 1;
        let (start, rest) = line.split_at(body_start);
        let is_gap = |c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c);
        let mut shown = start.to_owned();
        for piece in rest.split_inclusive(is_gap) {
            let run = piece.trim_end_matches(is_gap);
            if run.len() < MIN_BODY_BYTES {
                shown += piece;
            } else {
                shown.extend([HIDDEN, &piece[run.len()..]]);
                self.lines_left = MAX_OTHER_LINES;
            }
        }
        if rest.contains("-----END ") {
            self.lines_left = 0;
        }
        shown
    }
}
