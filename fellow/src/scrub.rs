//! Hides known secrets in text.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use std::{borrow::Cow, env, fmt, ops::Range, sync::Arc};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// What stands in a secret's place.
pub(crate) const HIDDEN: &str = "[hidden]";
/// Anything shorter is a placeholder or a flag, and hiding it would only garble words.
const MIN_SECRET_BYTES: usize = 6;
/// Few words are longer, and generated passwords of letters alone are.
const MAX_WORD_LETTERS: usize = 13;
const MAX_CONSONANTS_IN_A_ROW: usize = 4;
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const SECRET_ENDINGS: [&str; 7] = [
    "key",
    "token",
    "secret",
    "password",
    "passwd",
    "authorization",
    "cookie",
];

/// A set of secrets to hide. A clone is cheap.
#[derive(Clone, Default)]
pub(crate) struct Scrubber {
    spellings: Arc<[String]>,
}

impl Scrubber {
    /// Hides each secret as it is written, and as JSON and a URL write it. One of several lines is
    /// hidden line by line, so that a text keeps its line numbers.
    pub(crate) fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::default().with(secrets)
    }

    /// Hides the [secrets in the environment](in_environment), as it is now.
    pub(crate) fn of_environment() -> Self {
        Self::new(in_environment())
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

fn spellings_of(secret: &str) -> [String; 4] {
    let quoted = Value::from(secret).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let with_escaped_slashes = in_json.replace('/', "\\/");
    let in_url = utf8_percent_encode(secret, ESCAPED_IN_URLS).to_string();
    [
        secret.to_owned(),
        in_json.to_owned(),
        with_escaped_slashes,
        in_url,
    ]
}

/// An error's words as they may be stored. An error often quotes the URL or the settings that it
/// failed on.
pub(crate) fn scrub_error(words: &str) -> String {
    let words = Scrubber::of_environment().scrub(words);
    let pieces = words.split_inclusive(char::is_whitespace).map(|piece| {
        let word =
            piece.trim_end_matches(|last: char| last.is_whitespace() || "\"'`>),:".contains(last));
        let ending = &piece[word.len()..];
        match (word.split_once("://"), word.split_once('=')) {
            (Some((scheme, rest)), _) => {
                format!("{scheme}://{}{ending}", without_credentials(rest))
            }
            (_, Some((name, _))) if names_a_secret(name) => format!("{name}={HIDDEN}{ending}"),
            _ => piece.to_owned(),
        }
    });
    pieces.collect()
}

/// A URL after its scheme, with no user, password or query.
fn without_credentials(url: &str) -> String {
    let shown = match url.rsplit_once('@') {
        // That may be a password with a `?`, or a query with a `@`.
        Some((before, _)) if before.contains('?') => return HIDDEN.to_owned(),
        Some((_, host)) => format!("{HIDDEN}@{host}"),
        None => url.to_owned(),
    };
    match shown.split_once('?') {
        Some((path, _)) => format!("{path}?{HIDDEN}"),
        None => shown,
    }
}

/// The values of the environment variables that are named like secrets, other than plain words.
pub(crate) fn in_environment() -> impl Iterator<Item = String> {
    env::vars_os()
        .filter(|(name, _)| names_a_secret(&name.to_string_lossy()))
        .map(|(_, value)| value.to_string_lossy().into_owned())
        .filter(|value| !is_plain_word(value))
}

/// Whether a variable, a header or a setting of this name holds a secret.
pub(crate) fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether a value reads as one word, as `postgres` does. Such a password is a stand-in on a
/// developer's machine, and hiding it would garble every text that has the word.
pub(crate) fn is_plain_word(value: &str) -> bool {
    let word = value.trim().as_bytes();
    let has_one_case =
        word.iter().all(u8::is_ascii_uppercase) || word.iter().skip(1).all(u8::is_ascii_lowercase);
    let mut consonants = word.split(|letter| b"aeiouy".contains(&letter.to_ascii_lowercase()));
    word.len() <= MAX_WORD_LETTERS
        && word.iter().all(u8::is_ascii_alphabetic)
        && has_one_case
        && consonants.all(|run| run.len() <= MAX_CONSONANTS_IN_A_ROW)
}

impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrubber").finish_non_exhaustive()
    }
}
