//! Works out what an edit makes of a file, without writing it.

use super::{
    document::Document,
    explain, guard,
    rewrite::{Rewrite, with_line_feeds},
};
use crate::{
    CommandError,
    builtins::folder::{MAX_EDITED_BYTES, Place},
    scrub::HIDDEN,
};

#[fellow::input]
pub(super) struct EditFileInput {
    /// Path to the file, from the workspace
    pub(super) filepath: String,
    /// All that the file will hold
    new_text: String,
}

#[fellow::input]
pub(super) struct ReplaceInFileInput {
    /// Path to the file, from the workspace
    pub(super) filepath: String,
    /// The exact text to replace, with enough around it to match only once
    #[schemars(length(min = 1))]
    old_text: String,
    /// What to put in its place
    new_text: String,
    /// Replace every match
    replace_all: Option<bool>,
}

pub(super) struct Change {
    pub(super) before: Vec<u8>,
    pub(super) after: Vec<u8>,
    /// In how many places.
    pub(super) count: usize,
}

impl Change {
    /// The file's text before and after, as `view_file` shows it.
    pub(super) fn texts(&self, place: &Place<'_>) -> [String; 2] {
        [&self.before, &self.after].map(|bytes| {
            place
                .secrets()
                .hide(&Document::new(bytes).text())
                .into_owned()
        })
    }
}

impl EditFileInput {
    pub(super) fn change(&self, place: &Place<'_>) -> Result<Change, CommandError> {
        let before = match place.read(MAX_EDITED_BYTES) {
            Err(error) if error.is_missing() => {
                return Err(CommandError::new(format!(
                    "{error}: call create_file first"
                )));
            }
            read => read?,
        };
        let unchanged = |why| unchanged(place, why);
        check_size(self.new_text.len()).map_err(unchanged)?;
        let document = Document::new(&before);
        let text = document.text();
        let shown = place.secrets().hide(&text);
        let rewrite = Rewrite::new(&shown, &self.new_text);
        let after = document.edited(&[document.whole()], &rewrite);
        check_size(after.len()).map_err(unchanged)?;

        if after != before && !text.is_empty() {
            guard::check_seen(place, &before, &shown, &rewrite).map_err(unchanged)?;
        }
        let real: Vec<_> = text.split_inclusive('\n').collect();
        let shown: Vec<_> = shown.split_inclusive('\n').collect();
        guard::check_dropped(&real, &shown, &rewrite).map_err(unchanged)?;
        let removed: String = rewrite.dropped.iter().map(|&line| real[line]).collect();
        guard::check_added(place, &document, &removed, &rewrite.added()).map_err(unchanged)?;
        Ok(Change {
            before,
            after,
            count: 1,
        })
    }
}

impl ReplaceInFileInput {
    pub(super) fn change(&self, place: &Place<'_>) -> Result<Change, CommandError> {
        let unchanged = |why| unchanged(place, why);
        let before = place.read(MAX_EDITED_BYTES)?;
        let document = Document::new(&before);
        let text = document.text();
        let shown = place.secrets().hide(&text);
        let old_text = with_line_feeds(&self.old_text);

        let matches = document.matches(&old_text);
        if shown != text {
            let shown_matches = shown.matches(&old_text).count();
            let names_stand_in = old_text.contains(HIDDEN) && shown_matches > matches.len();
            if names_stand_in || shown_matches < matches.len() {
                return Err(unchanged(guard::TOUCHES_SECRET.into()));
            }
        }
        if matches.is_empty() {
            return Err(unchanged(explain::no_match(&shown, &old_text)));
        }
        if self.replace_all != Some(true)
            && let Some(lines) = document.lines_if_ambiguous(&matches, &old_text)
        {
            return Err(unchanged(explain::many_matches(&lines)));
        }
        guard::check_added(place, &document, &old_text, &self.new_text).map_err(unchanged)?;
        let count = matches.len();
        check_size(count.saturating_mul(self.new_text.len())).map_err(unchanged)?;
        let after = document.edited(&matches, &Rewrite::new(&old_text, &self.new_text));
        check_size(after.len()).map_err(unchanged)?;
        Ok(Change {
            before,
            after,
            count,
        })
    }
}

fn unchanged(place: &Place<'_>, why: String) -> CommandError {
    CommandError::new(format!("{place} is unchanged: {why}"))
}

fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > MAX_EDITED_BYTES {
        return Err(format!(
            "it would be larger than {} MiB",
            MAX_EDITED_BYTES >> 20
        ));
    }
    Ok(())
}
