//! Refuses an edit that would write something other than the model takes it to.

use std::{char::REPLACEMENT_CHARACTER, collections::HashMap};

use super::{
    document::Document,
    rewrite::{Line, Rewrite},
};
use crate::{
    builtins::{
        folder::Place,
        seen::{self, Knowledge},
    },
    scrub::HIDDEN,
};

/// In these, the stand-in is also a common selector.
const STYLE_SHEETS: [&str; 4] = [".css", ".scss", ".sass", ".less"];

pub(super) const TOUCHES_SECRET: &str = "the edit would change a secret, which is shown as [hidden]. \
    Keep each such line exactly as it is shown, or change the text beside the secret with \
    replace_in_file. Only the user can change the secret itself.";

/// The model must have seen each line that a rewrite of the whole file drops, as it is now.
pub(super) fn check_seen(
    place: &Place<'_>,
    bytes: &[u8],
    shown: &str,
    rewrite: &Rewrite<'_>,
) -> Result<(), String> {
    let seen = match seen::knowledge(place, bytes, shown) {
        Knowledge::NotTracked => return Ok(()),
        Knowledge::Outdated => {
            return Err(
                "it has changed since you read it. Call view_file, and then edit it again.".into(),
            );
        }
        Knowledge::Lines(lines) => lines,
    };
    let is_unseen = |line: &&usize| !seen.iter().any(|lines| lines.contains(line));
    match rewrite.dropped.iter().find(is_unseen) {
        None => Ok(()),
        Some(line) => Err(format!(
            "edit_file would replace text that you have not read, from line {0}. Call view_file \
             with from_line={0} and wait for its result, or change a part with replace_in_file.",
            line + 1
        )),
    }
}

/// A dropped line must hold no secret, and must not be taken for another that looks the same.
pub(super) fn check_dropped(
    real: &[&str],
    shown: &[&str],
    rewrite: &Rewrite<'_>,
) -> Result<(), String> {
    let mut unreadable = HashMap::new();
    for &line in &rewrite.dropped {
        if real.get(line) != shown.get(line) {
            return Err(TOUCHES_SECRET.into());
        }
        if real[line].contains(REPLACEMENT_CHARACTER) {
            unreadable.insert(real[line], line);
        }
    }
    for line in &rewrite.lines {
        if let Line::Kept(kept) = *line
            && let Some(dropped) = real.get(kept).and_then(|text| unreadable.get(text))
        {
            return Err(format!(
                "lines {} and {} look the same, but hold bytes that are not UTF-8 and may differ. \
                 Keep both, or ask the user.",
                dropped + 1,
                kept + 1
            ));
        }
    }
    Ok(())
}

/// New text must hold no stand-in for a secret or a byte, and must fit the file's encoding.
pub(super) fn check_added(
    place: &Place<'_>,
    document: &Document<'_>,
    removed: &str,
    added: &str,
) -> Result<(), String> {
    if added.matches(HIDDEN).count() > removed.matches(HIDDEN).count() {
        let secrets = place.secrets();
        let text = document.text();
        let holds_secret = secrets.hide(&text) != text;
        let name = place.name().to_lowercase();
        let is_style_sheet = STYLE_SHEETS.iter().any(|ending| name.ends_with(ending));
        if holds_secret || !is_style_sheet && secrets.was_stand_in_shown(place.context()) {
            return Err(format!(
                "the new text holds {HIDDEN}, which stands for a secret and is not its value. \
                 Leave it out, or ask the user to put the secret there."
            ));
        }
    }
    if !added.is_ascii() && document.has_invalid_bytes() {
        if added.contains(REPLACEMENT_CHARACTER) {
            return Err(
                "U+FFFD in the new text stands for bytes that are not UTF-8, and would \
                        destroy them. Use replace_in_file on the text beside them."
                    .into(),
            );
        }
        if is_mostly_invalid(&document.text()) {
            return Err(
                "it is not UTF-8, and its encoding is not known, so new text must be ASCII.".into(),
            );
        }
    }
    Ok(())
}

/// Tells another encoding from UTF-8 with a little damage.
fn is_mostly_invalid(text: &str) -> bool {
    let invalid = text.matches(REPLACEMENT_CHARACTER).count();
    let not_ascii = text.chars().filter(|c| !c.is_ascii()).count();
    2 * invalid >= not_ascii
}
