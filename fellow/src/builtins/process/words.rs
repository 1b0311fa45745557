//! Splits one string into arguments, and quotes one for people to read.

use std::{borrow::Cow, ffi::OsString};

/// Quotes and backslashes work as in a POSIX shell. Nothing is expanded, and unlike in the crates
/// for this, `#` starts no comment that would swallow the rest.
pub(super) fn split(text: &str) -> Result<Vec<OsString>, String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if quote.is_none() && c.is_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None, '\\') => word.push(chars.next().unwrap_or(c)),
            (Some('"'), '\\') => word.push(chars.next_if(|c| matches!(c, '"' | '\\')).unwrap_or(c)),
            _ => word.push(c),
        }
    }
    match quote {
        Some(open) => Err(format!("args has a {open} that is never closed")),
        None => Ok(words.into_iter().chain(word).map(OsString::from).collect()),
    }
}

/// The word as a POSIX shell must be given it.
pub(crate) fn quote(word: &str) -> Cow<'_, str> {
    // It fails only for a NUL, with which no program starts.
    shlex::try_quote(word).unwrap_or_else(|_| format!("{word:?}").into())
}
