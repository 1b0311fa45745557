//! One `KEY=value` line of a secrets file, or of an MCP server's `envFile`.

pub(crate) struct Assignment<'a> {
    pub(crate) key: &'a str,
    pub(crate) value: &'a str,
    /// What the value would be if its `#` or its quote were a part of it.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub(crate) other_reading: Option<&'a str>,
}

impl<'a> Assignment<'a> {
    /// Quotes around the value are dropped. Nothing in it is an escape, or is expanded.
    pub(crate) fn parse(line: &'a str) -> Option<Self> {
        let (key, written) = line.split_once('=')?;
        let key = key.trim();
        let key = key.strip_prefix("export ").unwrap_or(key).trim_start();
        if !is_key(key) {
            return None;
        }
        let (value, other_reading) = readings(written.trim());
        Some(Self {
            key,
            value,
            other_reading,
        })
    }
}

pub(crate) fn is_key(key: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    !key.is_empty() && key.bytes().all(is_plain)
}

fn readings(written: &str) -> (&str, Option<&str>) {
    let Some(quote @ ('"' | '\'')) = written.chars().next() else {
        return match note_start(written) {
            Some(start) => (written[..start].trim_end(), Some(written)),
            None => (written, None),
        };
    };
    let rest = &written[1..];
    let to_last_quote = rest.strip_suffix(quote);
    let before_note = rest
        .split_once(quote)
        .filter(|(_, after)| after.trim_start().starts_with('#'));
    match (before_note, to_last_quote) {
        (Some((value, _)), other) => (value, other),
        (None, Some(value)) => (value, None),
        (None, None) => (written, Some(rest)),
    }
}

/// A `#` after white space.
fn note_start(written: &str) -> Option<usize> {
    let mut marks = written.match_indices('#').map(|(start, _)| start);
    marks.find(|&start| written[..start].ends_with(char::is_whitespace))
}
