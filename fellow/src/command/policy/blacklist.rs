//! The policy that keeps certain values out of certain fields.

use std::path::Path;

use async_trait::async_trait;
use glob::Pattern;
use serde_json::Value;

use super::{Decision, Invocation, Policy};
use crate::{call::Context, error::Error, output::CommandError, text::excerpt};

/// Denies a call if one of the named fields, or an element of a list in one, matches a glob.
///
/// `*` also crosses `/`, and a leading `**/` also matches nothing. A value is tried both as it is
/// and as a path in its shortest form, so `./a/../.git/x` counts as `.git/x`. The built-in
/// commands also judge the path that the value leads to, and leave matching files out of listings
/// and searches.
///
/// ```
/// let policy = fellow::policy::DenyIfFieldInBlacklist::new(["filepath"], ["**/.git/*", "*.env"])?;
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct DenyIfFieldInBlacklist {
    fields: Vec<String>,
    blacklist: Vec<Pattern>,
}

impl DenyIfFieldInBlacklist {
    /// A policy over these fields of the arguments. It fails if a glob is not valid.
    pub fn new(
        fields: impl IntoIterator<Item = impl Into<String>>,
        blacklist: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, Error> {
        let compile = |glob: &str| {
            Pattern::new(glob).map_err(|error| {
                Error::setup(format!("the glob {glob:?} is not valid: {}", error.msg))
            })
        };
        Ok(Self {
            fields: fields.into_iter().map(Into::into).collect(),
            blacklist: blacklist
                .into_iter()
                .map(|glob| compile(glob.as_ref()))
                .collect::<Result<_, _>>()?,
        })
    }

    fn objection(&self, value: &Value) -> Option<String> {
        let text = match value {
            Value::Array(items) => return items.iter().find_map(|item| self.objection(item)),
            Value::Null | Value::Object(_) => return None,
            Value::String(text) => text.clone(),
            scalar => scalar.to_string(),
        };
        let path = shortest_path(&text);
        let glob = self
            .blacklist
            .iter()
            .find(|glob| glob.matches(&text) || glob.matches(&path))?;
        Some(format!(
            "is {:?}, which matches `{glob}` in the blacklist",
            excerpt(&text, 200)
        ))
    }
}

fn shortest_path(text: &str) -> String {
    let mut kept = Vec::new();
    for piece in text.split(['/', '\\']) {
        match piece {
            "" | "." => {}
            ".." if kept.last().is_some_and(|&last| last != "..") => drop(kept.pop()),
            ".." if text.starts_with(['/', '\\']) => {}
            piece => kept.push(piece),
        }
    }
    let root = if text.starts_with(['/', '\\']) {
        "/"
    } else {
        ""
    };
    format!("{root}{}", kept.join("/"))
}

#[async_trait]
impl Policy for DenyIfFieldInBlacklist {
    async fn check(&self, call: &Invocation, _: &Context) -> Result<Decision, CommandError> {
        let objection = |field: &String| {
            Some(format!(
                "`{field}` {}",
                self.objection(call.arguments().get(field)?)?
            ))
        };
        Ok(self
            .fields
            .iter()
            .find_map(objection)
            .map_or(Decision::Allow, Decision::Deny))
    }

    fn forbids_path(&self, field: &str, path: &str) -> bool {
        // `**/build/*` speaks of the project, and not of the folders that it happens to be in.
        let is_absolute = Path::new(path).is_absolute();
        let applies = |glob: &&Pattern| Path::new(glob.as_str()).is_absolute() == is_absolute;
        self.fields.iter().any(|own| own == field)
            && self
                .blacklist
                .iter()
                .filter(applies)
                .any(|glob| glob.matches(path))
    }

    fn name(&self) -> &str {
        "deny_if_field_in_blacklist"
    }
}
