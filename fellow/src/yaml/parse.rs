//! From YAML text to a config, or to a message that names the line.

use std::sync::Arc;

use serde::Deserialize;
use serde_saphyr::{
    Error as YamlError, MessageFormatter, Options, UserMessageFormatter, budget::BudgetBreach,
};

use super::places::Places;
use crate::{
    config::{Config, Origin, Place, unknown_name},
    error::Error,
    text_file::MAX_BYTES,
};

const MAX_DEPTH: usize = 32;
/// Aliases count as what they stand for.
const MAX_VALUES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 4 * MAX_BYTES;

pub(super) fn config(text: &str, file: Option<String>) -> Result<Config, Error> {
    let mut origin = Origin {
        file,
        ..Origin::default()
    };
    if text.len() > MAX_BYTES {
        return Err(origin.mistake_on(None, "", "it is larger than the limit of 1 MiB"));
    }
    let mut track = serde_path_to_error::Track::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options(), |yaml| {
        Option::<Config>::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
    });
    let mut config = match parsed {
        Ok(config) => config.unwrap_or_default(),
        Err(error) => {
            let line = error.location().map(|location| location.line());
            let key = track.path().to_string();
            let problem = problem(&error) + invisible_cause(text, line).unwrap_or_default();
            return Err(origin.mistake_on(line, key.trim_end_matches(".?"), problem));
        }
    };
    // The lines serve only messages, so a file whose keys they cannot hold is still a config.
    if let Ok(places) = serde_saphyr::from_str_with_options::<Places>(text, options()) {
        let mut root = Place::from(places);
        if let Some(servers) = root.within.remove("mcpServers") {
            root.within.insert("mcp_servers".to_owned(), servers);
        }
        origin.root = Arc::new(root);
    }
    config.origin = origin;
    Ok(config)
}

fn options() -> Options {
    serde_saphyr::options! {
        with_snippet: false,
        reject_unsupported_tags: true,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn problem(error: &YamlError) -> String {
    let expected = |what: &str| format!("wrong type: expected {what}");
    match error.original_error() {
        YamlError::SerdeUnknownField {
            field, expected, ..
        } => unknown_name("key", field, expected.iter().copied()),
        YamlError::UnsupportedTag { tag, .. } => format!(
            "unknown tag `{tag}`; write the value itself, or ${{NAME}} for a variable, and put text \
             that starts with `!` in quotes"
        ),
        YamlError::InvalidScalar { ty: "boolean", .. } => expected("true, false, yes or no"),
        YamlError::InvalidScalar { ty, .. } if ty.starts_with('u') => {
            expected("a whole number, without quotes")
        }
        YamlError::InvalidScalar {
            ty: "floating point",
            ..
        } => expected("a number such as 1.5, without quotes or a unit"),
        YamlError::Unexpected {
            expected: "mapping start",
            ..
        } => expected("a map"),
        YamlError::Unexpected {
            expected: "sequence start",
            ..
        } => expected("a list"),
        YamlError::Unexpected {
            expected: "string scalar",
            ..
        }
        | YamlError::NullIntoString { .. } => {
            expected("text; put it in quotes if it starts with `{` or `[`, or holds `: `")
        }
        YamlError::SerdeInvalidValue { expected, .. } if expected.contains("nonzero") => {
            "expected a number above 0, or null for no limit".to_owned()
        }
        YamlError::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => {
            format!("it is nested deeper than the limit of {MAX_DEPTH} levels")
        }
        YamlError::Budget { .. } | YamlError::AliasReplayLimitExceeded { .. } => format!(
            "with its aliases expanded, it is past the limit of {MAX_VALUES} values or 4 MiB of text"
        ),
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}

/// Text that was pasted from a web page often has one.
fn invisible_cause(text: &str, line: Option<u64>) -> Option<&'static str> {
    let line = text
        .lines()
        .nth(usize::try_from(line?).ok()?.checked_sub(1)?)?;
    if !line.contains('\u{a0}') {
        return None;
    }
    Some(" (this line has a non-breaking space, which is no space to YAML)")
}
