//! The environment variables that a config reads, `${NAME}` in its values, and `~` in its paths.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

/// The environment, and behind it the values of a secrets file.
#[derive(Clone, Default)]
pub(crate) struct Variables {
    pub(crate) fallback: BTreeMap<String, String>,
}

/// `${NAME}`, `${NAME:-default}`, or Cursor's `${env:NAME}`, within a text.
pub(crate) struct Reference<'a> {
    before: &'a str,
    pub(crate) name: &'a str,
    default: Option<&'a str>,
    after: &'a str,
}

impl Variables {
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        in_environment(name).or_else(|| self.fallback.get(name).cloned())
    }

    /// Replaces each reference. What it puts in is not looked at again.
    pub(crate) fn expand(&self, text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = text;
        for reference in references(text) {
            let name = reference.name;
            let value = self
                .get(name)
                .or_else(|| editor_variable(name))
                .or(reference.default.map(String::from))
                .ok_or_else(|| format!("the variable {name} is not set"))?;
            expanded.extend([reference.before, &value]);
            rest = reference.after;
        }
        Ok(expanded + rest)
    }

    /// As [`expand`](Self::expand), and a `~` at the start is the home folder.
    #[cfg(any(feature = "builtins", feature = "mcp"))]
    pub(crate) fn expand_path(&self, path: impl AsRef<Path>) -> Result<PathBuf, String> {
        let path = match path.as_ref().to_str() {
            Some(text) => {
                check_start(text)?;
                PathBuf::from(self.expand(text)?)
            }
            None => path.as_ref().to_owned(),
        };
        let Ok(in_home) = path.strip_prefix("~") else {
            return Ok(path);
        };
        let home = env::home_dir().ok_or("there is no home folder for `~` to stand for")?;
        Ok(home.join(in_home))
    }
}

/// Refuses a path that only a shell would fill in, which would become a folder of that very name.
#[cfg(any(feature = "builtins", feature = "mcp"))]
fn check_start(path: &str) -> Result<(), String> {
    let first = path.split(['/', '\\']).next().unwrap_or(path);
    let as_on_windows = first
        .strip_prefix('%')
        .and_then(|rest| rest.strip_suffix('%'));
    let is_name = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match first.strip_prefix('$').or(as_on_windows).filter(is_name) {
        Some(name) => Err(format!(
            "`{first}` is not filled in: write `${{{name}}}` for the variable, or `./{first}` for a folder of that name"
        )),
        None => Ok(()),
    }
}

/// A variable that is blank counts as not set.
pub(crate) fn in_environment(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The names that Cursor gives to folders in its list of MCP servers.
fn editor_variable(name: &str) -> Option<String> {
    let folder: PathBuf = match name {
        "workspaceFolder" => env::current_dir().ok()?,
        "workspaceFolderBasename" => Path::file_name(&env::current_dir().ok()?)?.into(),
        "userHome" => env::home_dir()?,
        "pathSeparator" | "/" => std::path::MAIN_SEPARATOR_STR.into(),
        _ => return None,
    };
    Some(folder.to_string_lossy().into_owned())
}

pub(crate) fn references(text: &str) -> impl Iterator<Item = Reference<'_>> {
    std::iter::successors(first_reference(text), |found| first_reference(found.after))
}

fn first_reference(text: &str) -> Option<Reference<'_>> {
    let (before, rest) = text.split_once("${")?;
    let (inside, after) = rest.split_once('}')?;
    let (name, default) = match inside.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inside, None),
    };
    Some(Reference {
        before,
        name: name.strip_prefix("env:").unwrap_or(name),
        default,
        after,
    })
}
