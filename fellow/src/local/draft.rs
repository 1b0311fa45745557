//! A reply as it is being written.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::prompt::{CALLS_CLOSE, CALLS_OPEN};
use crate::message::{Call, Message};

/// Separates the text, which is passed on as it arrives, from the calls after it.
pub(super) struct Draft<'a> {
    bytes: Vec<u8>,
    passed_on: usize,
    may_call: bool,
    listener: &'a dyn Fn(&str),
}

#[derive(Deserialize)]
struct WrittenCall<'a> {
    name: String,
    #[serde(borrow)]
    arguments: &'a RawValue,
}

impl<'a> Draft<'a> {
    pub(super) fn new(may_call: bool, listener: &'a dyn Fn(&str)) -> Self {
        Self {
            bytes: Vec::new(),
            passed_on: 0,
            may_call,
            listener,
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        let (text, calls) = self.split();
        let undecided = (1..CALLS_OPEN.len()).rfind(|&length| {
            self.may_call && calls.is_none() && text.ends_with(&CALLS_OPEN[..length])
        });
        self.pass_on(text.len() - undecided.unwrap_or(0));
    }

    /// Whether all that the model says is an empty list: that no command fits.
    pub(super) fn declines_to_call(&self) -> bool {
        matches!(self.split(), ("", Some(calls)) if calls.starts_with("[]"))
    }

    /// Whether the list of calls is closed, after which nothing may follow.
    pub(super) fn has_all_calls(&self) -> bool {
        self.calls().is_some()
    }

    /// The message. Calls that were cut off are left out.
    pub(super) fn finish(mut self) -> Message {
        self.pass_on(self.split().0.len());
        let calls = self.calls().unwrap_or_default();
        let calls = calls.into_iter().map(|call| {
            Call::new(
                format!("call_{:016x}", fastrand::u64(..)),
                call.name,
                call.arguments.get(),
            )
        });
        Message::assistant(self.split().0).with_calls(calls.collect())
    }

    fn calls(&self) -> Option<Vec<WrittenCall<'_>>> {
        serde_json::from_str(self.split().1?.strip_suffix(CALLS_CLOSE)?).ok()
    }

    /// The text, and what follows the opening tag. A token may end inside a character.
    fn split(&self) -> (&str, Option<&str>) {
        let whole = self
            .bytes
            .utf8_chunks()
            .next()
            .map_or("", |chunk| chunk.valid());
        match whole.split_once(CALLS_OPEN) {
            Some((text, calls)) if self.may_call => (text, Some(calls)),
            _ => (whole, None),
        }
    }

    fn pass_on(&mut self, end: usize) {
        if end > self.passed_on {
            (self.listener)(&self.split().0[self.passed_on..end]);
            self.passed_on = end;
        }
    }
}
