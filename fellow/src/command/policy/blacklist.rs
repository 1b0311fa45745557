//! The policy that keeps certain values out of certain fields.

use std::path::Path;

use async_trait::async_trait;
use glob::Pattern;
use indexmap::IndexSet;
use serde_json::Value;

use super::{Decision, Invocation, Policy};
use crate::{call::Context, error::Error, output::CommandError, text::excerpt};

/// Denies a call if any text or number that one of the named fields holds matches a glob. That
/// includes the items of a list, and the keys and values of an object, at any depth.
///
/// `*` also crosses `/`, and a leading `**/` also matches nothing. A value is tried both as it is
/// and as a path in its shortest form, so `./a/../.git/x` counts as `.git/x`. As in `.gitignore`, a
/// glob without a `/` matches that name at any depth, and one that matches a folder matches all
/// that is in it. The built-in commands also judge the path that the value leads to, and leave
/// matching files out of listings and searches.
///
/// A field that no command has is an error when the agent is built.
///
/// ```
/// let policy = fellow::policy::DenyIfFieldInBlacklist::new(["filepath"], ["**/.git/*", "*.env"])?;
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct DenyIfFieldInBlacklist {
    fields: Vec<String>,
    blacklist: Vec<Entry>,
}

/// One glob of the blacklist.
#[derive(Debug, Clone)]
struct Entry {
    written: String,
    /// The glob itself, and the others that it stands for.
    patterns: Vec<Pattern>,
}

impl DenyIfFieldInBlacklist {
    /// A policy over these fields of the arguments. It fails if there are none, or a glob is not valid.
    pub fn new(
        fields: impl IntoIterator<Item = impl Into<String>>,
        blacklist: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, Error> {
        let fields: Vec<String> = fields.into_iter().map(Into::into).collect();
        if fields.is_empty() {
            return Err(Error::setup("a blacklist must name at least one field"));
        }
        let entries = blacklist.into_iter().map(|glob| Entry::new(glob.as_ref()));
        Ok(Self {
            fields,
            blacklist: entries.collect::<Result<_, _>>()?,
        })
    }

    fn objection(&self, value: &Value) -> Option<String> {
        match value {
            Value::Null => None,
            Value::Array(items) => items.iter().find_map(|item| self.objection(item)),
            Value::Object(fields) => fields
                .iter()
                .find_map(|(key, value)| self.objection_to(key).or_else(|| self.objection(value))),
            Value::String(text) => self.objection_to(text),
            scalar => self.objection_to(&scalar.to_string()),
        }
    }

    fn objection_to(&self, text: &str) -> Option<String> {
        let path = shortest_path(text);
        let matches = |pattern: &Pattern| pattern.matches(text) || pattern.matches(&path);
        let mut entries = self.blacklist.iter();
        let entry = entries.find(|entry| entry.patterns.iter().any(matches))?;
        Some(format!(
            "is {:?}, which matches `{}` in the blacklist",
            excerpt(text, 200),
            entry.written
        ))
    }
}

impl Entry {
    fn new(written: &str) -> Result<Self, Error> {
        let folder = written.trim_end_matches('/');
        let mut paths = vec![folder.to_owned()];
        match folder.strip_prefix("./").or(folder.strip_prefix('/')) {
            Some(from_workspace) => paths.push(from_workspace.to_owned()),
            None if !folder.contains('/') => paths.push(format!("**/{folder}")),
            None => {}
        }
        paths.retain(|_| !folder.is_empty());
        let beneath: Vec<String> = paths.iter().map(|path| format!("{path}/*")).collect();
        let globs = [vec![written.to_owned()], paths, beneath].concat();
        let patterns = IndexSet::<String>::from_iter(globs)
            .into_iter()
            .map(|glob| {
                Pattern::new(&glob).map_err(|error| {
                    Error::setup(format!("the glob {written:?} is not valid: {}", error.msg))
                })
            });
        Ok(Self {
            written: written.to_owned(),
            patterns: patterns.collect::<Result<_, _>>()?,
        })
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
        let mut patterns = self.blacklist.iter().flat_map(|entry| &entry.patterns);
        self.fields.iter().any(|own| own == field)
            && patterns.any(|pattern| {
                Path::new(pattern.as_str()).is_absolute() == is_absolute && pattern.matches(path)
            })
    }

    fn fields(&self) -> &[String] {
        &self.fields
    }

    fn name(&self) -> &str {
        "deny_if_field_in_blacklist"
    }
}
