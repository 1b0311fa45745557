//! Splits one string into arguments.

use std::ffi::OsString;

/// Quotes and backslashes work as in a POSIX shell. Nothing is expanded, and unlike in the crates
/// for this, `#` starts no comment that would swallow the rest.
pub(super) fn split(text: &str) -> Result<Vec<OsString>, String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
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
