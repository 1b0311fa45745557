//! The secrets that the commands hide, before they cut a text or send it anywhere.

mod in_files;
mod reader;

use std::{
    borrow::Cow,
    io::Read,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use aho_corasick::AhoCorasick;

use super::folder::Survey;
use crate::{
    Context, Role,
    scrub::{HIDDEN, Scrubber, in_environment},
};
use in_files::FileSecrets;
use reader::Hiding;

pub(super) struct Secrets {
    scrubber: Scrubber,
    /// Tells in one pass whether a text holds any. It is `None` if there are too many for that.
    finder: Option<AhoCorasick>,
    in_files: FileSecrets,
    has_hidden_any: Arc<AtomicBool>,
}

impl Secrets {
    /// These, and the value of each environment variable that is named like a secret.
    pub(super) fn new(values: &[String]) -> Self {
        let scrubber = Scrubber::new(values.iter().cloned().chain(in_environment()));
        Self::of(scrubber, FileSecrets::default(), Arc::default())
    }

    /// These, and what the protected files hold.
    pub(super) fn with_files(&self, survey: &Survey) -> Self {
        let in_files = FileSecrets::read(survey);
        let scrubber = self.scrubber.with(&in_files.values);
        Self::of(scrubber, in_files, self.has_hidden_any.clone())
    }

    fn of(scrubber: Scrubber, in_files: FileSecrets, has_hidden_any: Arc<AtomicBool>) -> Self {
        Self {
            finder: AhoCorasick::new(scrubber.spellings()).ok(),
            scrubber,
            in_files,
            has_hidden_any,
        }
    }

    #[cfg(feature = "cli")]
    pub(super) fn values_in_files(&self) -> &[String] {
        &self.in_files.values
    }

    /// Whether the protected files were too many or too large to read them all.
    pub(super) fn is_partial(&self) -> bool {
        self.in_files.is_partial
    }

    fn may_be_in(&self, bytes: &[u8]) -> bool {
        self.finder
            .as_ref()
            .is_none_or(|finder| finder.patterns_len() > 0 && finder.is_match(bytes))
    }

    /// The text has as many lines afterwards as before.
    pub(super) fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !self.may_be_in(text.as_bytes()) {
            return text.into();
        }
        self.has_hidden_any.store(true, Relaxed);
        self.scrubber.scrub(text)
    }

    /// As [`hide`](Self::hide), and without the lines of protected files, which a program can read.
    pub(super) fn hide_in_output<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.in_files.hide_lines(text) {
            Some(shown) => {
                self.has_hidden_any.store(true, Relaxed);
                self.hide(&shown).into_owned().into()
            }
            None => self.hide(text),
        }
    }

    /// The text as a model may see it. A line past `max_line_bytes` is passed on in pieces.
    pub(super) fn hide_while_reading<R: Read>(
        &self,
        text: R,
        max_line_bytes: usize,
    ) -> Hiding<'_, R> {
        Hiding::new(self, text, max_line_bytes)
    }

    /// The start of a text that goes on, short of anything that may turn out to be a secret.
    pub(super) fn settled<'a>(&self, text: &'a str) -> &'a str {
        &text[..self.scrubber.settled(text)]
    }

    /// Whether the caller may have read the stand-in: from these commands, from the host's own
    /// filter, or before a restart.
    pub(super) fn was_stand_in_shown(&self, ctx: &Context) -> bool {
        self.has_hidden_any.load(Relaxed)
            || ctx
                .messages()
                .iter()
                .any(|message| message.role() == Role::Tool && message.text().contains(HIDDEN))
    }
}
