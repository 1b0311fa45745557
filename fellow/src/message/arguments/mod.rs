//! Reads the JSON that models write, mending only the slips that need no schema to understand.

mod decoder;
mod failure;
mod numeral;
mod scan;
#[cfg(feature = "openai")]
mod strict;
mod tree;

use std::{borrow::Cow, hash::BuildHasher};

use foldhash::quality::FixedState;
use serde_json::{Value, error::Category};

pub(crate) use decoder::{Change, Decoder, Probe};
pub(crate) use failure::{Failure, Failures, OwnedStep};
pub(crate) use numeral::Numeral;
#[cfg(any(feature = "mcp", feature = "transport"))]
pub(crate) use scan::is_sparse_enough;
pub(crate) use scan::{Allowance, MAX_DEPTH, Unreadable};
#[cfg(feature = "openai")]
pub(crate) use strict::without_optional_nulls;
pub(crate) use tree::{Fields, Tree};

use scan::MAX_BYTES;

/// How many times over JSON may have been put in a string. Each is another pass over the text.
pub(crate) const MAX_QUOTINGS: usize = 4;

/// Valid JSON, in both forms.
pub(crate) struct Written<'a> {
    /// What the model wrote, if that needed no mending.
    pub(crate) text: Cow<'a, str>,
    pub(crate) tree: Tree,
}

impl<'a> Written<'a> {
    fn of(text: Cow<'a, str>, parse: tree::Parse) -> Self {
        if parse.had_repeats {
            return parse.tree.into();
        }
        let tree = parse.tree;
        Self { text, tree }
    }
}

impl From<Tree> for Written<'_> {
    fn from(tree: Tree) -> Self {
        let text = tree.to_string().into();
        Self { text, tree }
    }
}

/// Reads a call's arguments. Nothing and `null` are no arguments; a string is read once more.
pub(crate) fn parse_arguments(text: &str) -> Result<Written<'_>, Unreadable> {
    parse_quoted(text, MAX_QUOTINGS)
}

fn parse_quoted(text: &str, quotings: usize) -> Result<Written<'_>, Unreadable> {
    if text.len() <= MAX_BYTES && text.trim().is_empty() {
        return Ok(Tree::empty_object().into());
    }
    let written = parse_value(text)?;
    match &written.tree {
        Tree::Null => Ok(Tree::empty_object().into()),
        Tree::String(inner) if quotings > 0 => match parse_quoted(inner, quotings - 1) {
            Ok(unquoted) => Ok(unquoted.tree.into()),
            Err(Unreadable::Syntax(_)) => Ok(written),
            Err(fault) => Err(fault),
        },
        _ => Ok(written),
    }
}

/// Reads any JSON value that stands by itself.
pub(crate) fn parse_value(text: &str) -> Result<Written<'_>, Unreadable> {
    // Most texts are short and need no mending, and those are gone through only once.
    let trimmed = text.trim();
    if scan::is_short(text)
        && let Ok(parse) = tree::parse(trimmed, MAX_DEPTH)
    {
        return Ok(Written::of(trimmed.into(), parse));
    }
    parse_within(text, MAX_DEPTH, &mut Allowance::for_text(text))
}

/// Reads JSON that may have a code fence, trailing commas, raw line breaks in its strings, or
/// repeats. What was cut off is never completed.
pub(crate) fn parse_within<'a>(
    text: &'a str,
    max_depth: usize,
    allowance: &mut Allowance,
) -> Result<Written<'a>, Unreadable> {
    if text.len() > MAX_BYTES {
        return Err(Unreadable::TooLarge);
    }
    let text = scan::tidy(without_fence(text), max_depth, allowance)?;
    let parse = tree::parse(&text, max_depth).map_err(|error| match error.classify() {
        Category::Eof => Unreadable::CutOff,
        Category::Data => Unreadable::Ambiguous(error),
        Category::Io | Category::Syntax => Unreadable::Syntax(error),
    })?;
    Ok(Written::of(text, parse))
}

/// Like [`parse_value`], for a caller to whom the spelling of numbers does not matter.
pub(crate) fn parse(text: &str, max_depth: usize) -> Result<Value, Unreadable> {
    let text = parse_within(text, max_depth, &mut Allowance::for_text(text))?.text;
    serde_json::from_str(&text).map_err(Unreadable::Syntax)
}

/// Whether a text that mending has changed is still within the limits, so that it reads again.
pub(crate) fn check_limits(text: &str) -> Result<(), Unreadable> {
    scan::tidy(text, MAX_DEPTH, &mut Allowance::for_text(text)).map(drop)
}

/// What a call keeps of its arguments, so that only its command has to parse them again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Digest {
    /// What to send back to a provider in their place, unless they are a sound JSON object.
    pub(super) stand_in: Option<String>,
    /// The same whatever their spacing and the order of their keys.
    pub(super) hash: u64,
}

impl Digest {
    pub(super) fn of(text: &str) -> Self {
        let written = parse_arguments(text).ok();
        let Some(written) = written.filter(|written| written.tree.as_object().is_some()) else {
            return Self {
                stand_in: Some("{}".to_owned()),
                hash: 0,
            };
        };
        let mut stand_in = None;
        if written.text != text.trim_matches([' ', '\t', '\n', '\r']) {
            stand_in = Some(written.tree.to_string());
        }
        let hash = FixedState::default().hash_one(&written.tree);
        Self { stand_in, hash }
    }
}

pub(crate) fn without_fence(text: &str) -> &str {
    let text = text.trim();
    let Some(fenced) = text.strip_prefix("```") else {
        return text;
    };
    let body = fenced.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    body.strip_suffix("```").unwrap_or(body).trim()
}

/// Whether a value is nested more deeply than a stored conversation could be read back.
pub(crate) fn is_too_deep(value: &Value) -> bool {
    fn exceeds(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels == 0 || items.iter().any(|v| exceeds(v, levels - 1)),
            Value::Object(fields) => levels == 0 || fields.values().any(|v| exceeds(v, levels - 1)),
            _ => false,
        }
    }
    exceeds(value, MAX_DEPTH)
}
