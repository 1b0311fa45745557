//! Shortens text, makes it safe to show, and finds what a mistyped name may have meant.

use std::{borrow::Cow, fmt::Write};

/// No name that we know is longer, and comparing takes time in proportion.
const MAX_COMPARED: usize = 100;
/// The share of two names that must agree for one to be taken for a slip of the other.
const MIN_LIKENESS: f64 = 0.6;

/// The names, those most like `wanted` first.
pub(crate) fn nearest_first<'a>(
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Vec<&'a str> {
    let wanted = wanted[..wanted.floor_char_boundary(MAX_COMPARED)].to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        strsim::normalized_damerau_levenshtein(&wanted, &name)
            + strsim::sorensen_dice(&wanted, &name)
    };
    let mut scored: Vec<_> = names
        .into_iter()
        .map(|name| (likeness(name), name))
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().map(|(_, name)| name).collect()
}

/// Whether the written name is a slip of the valid one, or a part of it.
pub(crate) fn is_similar(written: &str, valid: &str) -> bool {
    let written = excerpt(written, MAX_COMPARED).to_lowercase();
    let valid = valid.to_lowercase();
    let is_part = written.len() >= 4 && valid.contains(&written);
    is_part || strsim::normalized_damerau_levenshtein(&written, &valid) >= MIN_LIKENESS
}

/// The start of the text, for quoting in a message.
pub(crate) fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit)]).into()
}

/// At most `limit` bytes: the head and the tail, around a note of how much is missing.
pub(crate) fn head_and_tail(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let note = |missing: usize| format!("\n[... {missing} bytes cut ...]\n");
    let Some(room) = limit.checked_sub(note(text.len()).len()) else {
        return text[..text.floor_char_boundary(limit)].into();
    };
    let head = text.floor_char_boundary(room.div_ceil(2));
    let tail = text.ceil_char_boundary(text.len() - room / 2);
    [&text[..head], &note(tail - head), &text[tail..]]
        .concat()
        .into()
}

/// Writes control characters, and those that reorder text, as JSON's escapes. JSON stays valid.
pub(crate) fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            '\r' => shown.push('\n'),
            '\n' | '\t' => shown.push(character),
            _ if reorders || character.is_control() => {
                let _ = write!(shown, "\\u{:04x}", u32::from(character));
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// [`harmless`], and with no line breaks.
pub(crate) fn on_one_line(text: &str) -> String {
    harmless(text).replace(['\n', '\t'], " ")
}
