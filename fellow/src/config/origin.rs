//! Where each key of a config was written, so that a mistake that is found later can name its line.

use std::{collections::HashMap, fmt::Display, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::{
    error::Error,
    text::{excerpt, is_similar, nearest_first},
};

const MAX_QUOTED: usize = 100;
const MAX_ALTERNATIVES: usize = 30;

/// It is no part of a config's value: any two are equal.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub(crate) file: Option<String>,
    pub(crate) root: Arc<Place>,
    /// That of the config which supplies the keys that this file does not have.
    pub(crate) beneath: Option<Box<Origin>>,
}

/// A line, and what is nested under it, by key or by index.
#[derive(Clone, Default)]
pub(crate) struct Place {
    pub(crate) line: u64,
    pub(crate) within: HashMap<String, Place>,
}

impl Origin {
    /// Notes that the value at this path no longer is the file's.
    pub(crate) fn forget(&mut self, path: &[&str]) {
        let Some((last, parents)) = path.split_last() else {
            return;
        };
        if let Some(beneath) = &mut self.beneath {
            beneath.forget(path);
        }
        let root = Arc::make_mut(&mut self.root);
        if let Some(parent) = parents
            .iter()
            .try_fold(root, |at, key| at.within.get_mut(*key))
        {
            parent.within.remove(*last);
        }
    }

    /// An error about the value at this path, with the line of the nearest key that the file has.
    pub(crate) fn mistake(&self, path: &[&str], problem: impl Display) -> Error {
        let lines = self.lines_along(path);
        match &self.beneath {
            Some(beneath) if beneath.lines_along(path).len() > lines.len() => {
                beneath.mistake(path, problem)
            }
            _ => self.mistake_on(lines.last().copied(), &path.join("."), problem),
        }
    }

    /// The line of each key of the path, as far as the file has them.
    fn lines_along(&self, path: &[&str]) -> Vec<u64> {
        let lines = path.iter().scan(&*self.root, |at, key| {
            *at = at.within.get(*key)?;
            Some(at.line)
        });
        lines.collect()
    }

    pub(crate) fn mistake_on(&self, line: Option<u64>, key: &str, problem: impl Display) -> Error {
        let place = match line {
            Some(line) => format!(
                "{}, line {line}",
                self.file.as_deref().unwrap_or("the config")
            ),
            None => "the config".to_owned(),
        };
        Error::setup(match key {
            "" | "." | "?" => format!("{place}: {problem}"),
            key => format!("{place}, at `{}`: {problem}", excerpt(key, 2 * MAX_QUOTED)),
        })
    }

    /// Gives a type to the free-form map at this path.
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        path: &[&str],
        section: &Map<String, Value>,
    ) -> Result<T, Error> {
        serde_path_to_error::deserialize(section).map_err(|error| {
            let name = |segment: &Segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            };
            let inner: Vec<_> = error.path().iter().map(name).collect();
            let path: Vec<_> = path
                .iter()
                .copied()
                .chain(inner.iter().map(|key| &**key))
                .collect();
            self.mistake(&path, with_nearest_key(error.inner().to_string()))
        })
    }
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Serde gives the valid keys only within its message, each between backticks.
fn with_nearest_key(message: String) -> String {
    let parts = message
        .strip_prefix("unknown field `")
        .and_then(|m| m.rsplit_once("`, expected "));
    match parts {
        Some((key, valid)) => unknown_name("key", key, valid.split('`').skip(1).step_by(2)),
        None => message,
    }
}

/// Says that there is no such name, and which is meant if one is similar.
pub(crate) fn unknown_name<'a>(
    kind: &str,
    name: &str,
    valid: impl IntoIterator<Item = &'a str>,
) -> String {
    let unknown = format!("unknown {kind} `{}`", excerpt(name, MAX_QUOTED));
    let mut names = nearest_first(name, valid);
    let similar = names.iter().position(|valid| is_similar(name, valid));
    let meant = similar.map(|index| names.remove(index));
    let more = if names.len() > MAX_ALTERNATIVES {
        ", ..."
    } else {
        ""
    };
    names.truncate(MAX_ALTERNATIVES);
    let listed = names.join(", ") + more;
    match meant {
        None if names.is_empty() => format!("{unknown}; there are none"),
        None => format!("{unknown}; there are: {listed}"),
        Some(meant) if names.is_empty() => format!("{unknown}; did you mean `{meant}`?"),
        Some(meant) => format!("{unknown}; did you mean `{meant}`? The others are: {listed}"),
    }
}
