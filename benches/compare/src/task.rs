//! What the model does next, in any protocol, once it has checked the work so far.
//!
//! A prompt is `NAME STEPS DELTAS`. Each reply but the last calls `lookup`; the last streams text.

use anyhow::{Context, Result, bail, ensure};
use axum::body::Bytes;
use serde_json::{Value, value::RawValue};

use crate::work::document;

pub enum Next {
    /// A call for this page, with its arguments in pieces.
    Call {
        page: usize,
        pieces: [String; 2],
    },
    Answer {
        deltas: usize,
    },
}

/// A reply as it is sent.
pub enum Payload {
    Events(Vec<Bytes>),
    Whole(String),
}

/// `prompt` and `result` are the JSON pointers to the text in a message of that kind.
pub fn next_reply(messages: &[&RawValue], prompt: &str, result: &str) -> Result<Next> {
    ensure!(messages.len() % 2 == 1);
    let prompt = text(messages[0], prompt)?;
    let [name, steps, deltas] = prompt.split(' ').collect::<Vec<_>>()[..] else {
        bail!("no such task")
    };

    // Every result is checked in full when it is new, and again when it is halfway back.
    let done = messages.len() / 2;
    let mut results = messages.iter().skip(2).step_by(2);
    ensure!(results.all(|result| result.get().len() > 2048));
    for page in [done, done / 2].into_iter().filter(|&page| page > 0) {
        let is_right = text(messages[2 * page], result)? == document(name, page as u32);
        ensure!(is_right, "a wrong result for page {page}");
    }

    let page = done + 1;
    if page >= steps.parse()? {
        return Ok(Next::Answer {
            deltas: deltas.parse()?,
        });
    }
    let pieces = [
        format!("{{\"key\":\"{name}\","),
        format!("\"page\":{page}}}"),
    ];
    Ok(Next::Call { page, pieces })
}

/// The text at `pointer`, which may be the first in a list of parts.
fn text(message: &RawValue, pointer: &str) -> Result<String> {
    let message: Value = serde_json::from_str(message.get())?;
    let content = message.pointer(pointer).unwrap_or(&Value::Null);
    let text = content.as_str().or(content[0]["text"].as_str());
    Ok(text.context("a message has no text")?.to_owned())
}
