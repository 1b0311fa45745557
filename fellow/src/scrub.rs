//! Hides known secrets in text.

#![allow(dead_code)]

use std::{borrow::Cow, cmp::Reverse, sync::Arc};

use serde_json::Value;

/// What stands in a secret's place.
pub(crate) const HIDDEN: &str = "[hidden]";
/// Anything shorter is a placeholder or a flag, and hiding it would only garble words.
const MIN_SECRET_BYTES: usize = 6;

/// A set of secrets to hide. A clone is cheap.
#[derive(Clone, Default)]
pub(crate) struct Scrubber {
    /// Longest first, since one may contain another.
    spellings: Arc<[String]>,
}

impl Scrubber {
    /// Hides each secret as it is written, and as JSON writes it. Space around one is ignored.
    pub(crate) fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut spellings = Vec::new();
        for secret in secrets {
            let secret = secret.as_ref().trim();
            if secret.len() < MIN_SECRET_BYTES {
                continue;
            }
            let quoted = Value::from(secret).to_string();
            let in_json = &quoted[1..quoted.len() - 1];
            let with_escaped_slashes = in_json.replace('/', "\\/");
            spellings.extend([secret.to_owned(), in_json.to_owned(), with_escaped_slashes]);
        }
        spellings.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        spellings.dedup();
        Self {
            spellings: spellings.into(),
        }
    }

    /// The text with [`HIDDEN`] in place of each secret. Shorten a text only after this, so that no
    /// secret is cut in two.
    pub(crate) fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for spelling in self.spellings.iter() {
            if text.contains(spelling) {
                text = text.replace(spelling, HIDDEN).into();
            }
        }
        text
    }
}
