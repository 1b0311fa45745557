//! The forms in which providers take the ids of calls and the names of commands.
//!
//! What is sent in another form is derived from the original alone, so a call and its result stay
//! paired, and a later request repeats it.

use std::{
    borrow::Cow,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use crate::client::CommandSpec;

const LETTERS_AND_DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const DIGEST_LENGTH: usize = 9;
const MAX_GEMINI_NAME: usize = 64;

/// Which ids of calls a provider takes.
#[derive(Debug, Clone, Copy)]
pub(crate) enum IdForm {
    Any,
    /// Those of at most this many bytes.
    AtMost(usize),
    /// Those of at most 64 letters, digits, `_` and `-`.
    Word,
    /// Those of exactly nine letters or digits.
    NineCharacters,
}

impl IdForm {
    pub(crate) fn adapt(self, id: &str) -> Cow<'_, str> {
        let is_word_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        let fits = match self {
            Self::Any => true,
            Self::AtMost(bytes) => id.len() <= bytes,
            Self::Word => (1..=64).contains(&id.len()) && id.bytes().all(is_word_byte),
            Self::NineCharacters => {
                id.len() == DIGEST_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
            }
        };
        if fits { id.into() } else { digest(id).into() }
    }
}

/// Gemini takes only a name that starts with a letter or `_`.
///
/// A name that looks like the result, such as `_1a`, gets another `_` too, so no two become one.
pub(crate) fn name_for_gemini(name: &str) -> Cow<'_, str> {
    let starts_badly = |first: char| first.is_ascii_digit() || first == '-';
    if !name.trim_start_matches('_').starts_with(starts_badly) {
        return name.into();
    }
    if name.len() < MAX_GEMINI_NAME {
        return format!("_{name}").into();
    }
    let kept = name.floor_char_boundary(MAX_GEMINI_NAME - DIGEST_LENGTH - 1);
    format!("_{}{}", &name[..kept], digest(name)).into()
}

/// The command that Gemini means by `name`.
pub(crate) fn command_named_by_gemini<'a>(name: &'a str, commands: &'a [CommandSpec]) -> &'a str {
    if !name.starts_with('_') {
        return name;
    }
    let mut names = commands.iter().map(CommandSpec::name);
    names
        .find(|own| name_for_gemini(own) == name)
        .unwrap_or(name)
}

/// Nine letters or digits, which is more than 53 bits.
fn digest(text: &str) -> String {
    let base = LETTERS_AND_DIGITS.len() as u64;
    let mut hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
    let mut digest = String::with_capacity(DIGEST_LENGTH);
    for _ in 0..DIGEST_LENGTH {
        digest.push(LETTERS_AND_DIGITS[(hash % base) as usize].into());
        hash /= base;
    }
    digest
}
