//! The secrets that the commands hide, before they cut a text or send it anywhere.

use std::{
    borrow::Cow,
    env,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::{
    Context, Role,
    scrub::{HIDDEN, Scrubber},
};

const SECRET_ENDINGS: [&str; 7] = [
    "key",
    "token",
    "secret",
    "password",
    "passwd",
    "authorization",
    "cookie",
];

pub(super) struct Secrets {
    scrubber: Scrubber,
    has_hidden_any: AtomicBool,
}

impl Secrets {
    /// These, and the value of each environment variable that is named like a secret.
    pub(super) fn new(values: &[String]) -> Self {
        Self {
            scrubber: Scrubber::new(values.iter().cloned().chain(in_environment())),
            has_hidden_any: AtomicBool::new(false),
        }
    }

    /// The text has as many lines afterwards as before.
    pub(super) fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let shown = self.scrubber.scrub(text);
        if matches!(shown, Cow::Owned(_)) {
            self.has_hidden_any.store(true, Relaxed);
        }
        shown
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

/// The values of the environment variables that are named like secrets.
pub(crate) fn in_environment() -> impl Iterator<Item = String> {
    env::vars_os()
        .filter(|(name, _)| names_a_secret(&name.to_string_lossy()))
        .map(|(_, value)| value.to_string_lossy().into_owned())
}

/// Whether a variable, a header or a setting of this name holds a secret.
pub(crate) fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
