//! Hides known secrets in text.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use std::{borrow::Cow, fmt, ops::Range, sync::Arc};

use serde_json::Value;

/// What stands in a secret's place.
pub(crate) const HIDDEN: &str = "[hidden]";
/// Anything shorter is a placeholder or a flag, and hiding it would only garble words.
const MIN_SECRET_BYTES: usize = 6;

/// A set of secrets to hide. A clone is cheap.
#[derive(Clone, Default)]
pub(crate) struct Scrubber {
    spellings: Arc<[String]>,
}

impl Scrubber {
    /// Hides each secret as it is written, and as JSON writes it. One of several lines is hidden
    /// line by line, so that a text keeps its line numbers.
    pub(crate) fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::default().with(secrets)
    }

    /// These secrets and some more.
    pub(crate) fn with(&self, secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut spellings = self.spellings.to_vec();
        for secret in secrets {
            let secret = secret.as_ref().trim();
            let lines = secret.lines().map(str::trim);
            for piece in lines.chain([secret]) {
                if piece.len() >= MIN_SECRET_BYTES {
                    spellings.extend(spellings_of(piece));
                }
            }
        }
        spellings.retain(|spelling| !spelling.contains('\n'));
        spellings.sort();
        spellings.dedup();
        Self {
            spellings: spellings.into(),
        }
    }

    /// These secrets and one more, which is hidden as a whole, however short it is.
    pub(crate) fn with_verbatim(&self, secret: &str) -> Self {
        let mut spellings = self.spellings.to_vec();
        spellings.extend(spellings_of(secret));
        spellings.retain(|spelling| !spelling.is_empty());
        Self {
            spellings: spellings.into(),
        }
    }

    /// All that it looks for.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = &str> {
        self.spellings.iter().map(String::as_str)
    }

    /// The text with [`HIDDEN`] in place of each secret. Shorten a text only after this, so that no
    /// secret is cut in two.
    pub(crate) fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.replace(text, HIDDEN)
    }

    /// The text with `marker` in place of each secret.
    pub(crate) fn replace<'a>(&self, text: &'a str, marker: &str) -> Cow<'a, str> {
        let places = self.places_in(text);
        if places.is_empty() {
            return text.into();
        }
        let mut scrubbed = String::with_capacity(text.len());
        let mut copied = 0;
        for place in places {
            scrubbed.push_str(&text[copied..place.start]);
            scrubbed.push_str(marker);
            copied = place.end;
        }
        scrubbed.push_str(&text[copied..]);
        scrubbed.into()
    }

    /// For text that comes in pieces, the length of the start that can be scrubbed and passed on
    /// now. It ends neither inside a secret nor after the start of what may become one.
    pub(crate) fn settled(&self, text: &str) -> usize {
        let unfinished = self.spellings.iter().filter_map(|spelling| {
            let earliest = text.len().saturating_sub(spelling.len() - 1);
            (earliest..text.len()).find(|&start| {
                text.get(start..)
                    .is_some_and(|end| spelling.starts_with(end))
            })
        });
        let end = unfinished.min().unwrap_or(text.len());
        let places = self.places_in(text);
        let split = places.iter().find(|place| place.contains(&end));
        split.map_or(end, |place| place.start)
    }

    /// Where the secrets are, in order. Those that overlap are one place.
    fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for spelling in self.spellings.iter() {
            let mut from = 0;
            while let Some(offset) = text[from..].find(spelling) {
                let start = from + offset;
                places.push(start..start + spelling.len());
                from = text.ceil_char_boundary(start + 1);
            }
        }
        places.sort_by_key(|place| place.start);
        places.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        places
    }
}

fn spellings_of(secret: &str) -> [String; 3] {
    let quoted = Value::from(secret).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let with_escaped_slashes = in_json.replace('/', "\\/");
    [secret.to_owned(), in_json.to_owned(), with_escaped_slashes]
}

impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrubber").finish_non_exhaustive()
    }
}
