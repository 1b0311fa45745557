//! Joins the halves of a character that a server split between two events.
//!
//! A server that counts in UTF-16 can end one string with `\ud83d` and start the next with
//! `\ude00`. Neither is valid JSON text alone.

use std::{borrow::Cow, collections::VecDeque, ops::RangeInclusive};

use memchr::memchr;

const ESCAPE_BYTES: usize = r"\ud83d".len();
const FIRST_HALVES: RangeInclusive<u16> = 0xD800..=0xDBFF;
const SECOND_HALVES: RangeInclusive<u16> = 0xDC00..=0xDFFF;

#[derive(Default)]
pub(super) struct Surrogates {
    /// One for each event that ended in a first half. Calls can be interleaved, so several may wait.
    waiting: VecDeque<u16>,
}

impl Surrogates {
    /// The JSON of an event, with a first half moved from the end of its string to the start of
    /// the string that has the second half.
    pub(super) fn join<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        let mut joined = String::new();
        let mut copied = 0;
        // An event can repeat its text in several fields, and then each gets the same half.
        let mut taken = None;
        let mut held = None;
        let mut next = 0;
        while let Some(offset) = json
            .as_bytes()
            .get(next..)
            .and_then(|rest| memchr(b'\\', rest))
        {
            let start = next + offset;
            let Some(unit) = escaped_unit(&json[start..]) else {
                next = start + 2;
                continue;
            };
            next = start + ESCAPE_BYTES;
            if FIRST_HALVES.contains(&unit) && json[next..].starts_with('"') {
                joined.push_str(&json[copied..start]);
                copied = next;
                held = Some(unit);
            } else if SECOND_HALVES.contains(&unit) && json[..start].ends_with('"') {
                taken = taken.or_else(|| self.waiting.pop_front());
                if let Some(first_half) = taken {
                    joined.push_str(&json[copied..start]);
                    joined.push_str(&format!("\\u{first_half:04x}"));
                    copied = start;
                }
            }
        }
        self.waiting.extend(held);
        if copied == 0 {
            return json.into();
        }
        joined.push_str(&json[copied..]);
        joined.into()
    }
}

/// The code unit of the `\u` escape with which the text starts.
fn escaped_unit(text: &str) -> Option<u16> {
    let digits = text.get(..ESCAPE_BYTES)?.strip_prefix("\\u")?;
    u16::from_str_radix(digits, 16).ok()
}
