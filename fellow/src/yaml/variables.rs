//! The environment variables that a config reads, and `${NAME}` in its values.

use std::{collections::BTreeMap, env};

/// The environment, and behind it the values of a secrets file.
#[derive(Clone, Default)]
pub(crate) struct Variables {
    pub(crate) fallback: BTreeMap<String, String>,
}

impl Variables {
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        in_environment(name).or_else(|| self.fallback.get(name).cloned())
    }

    /// Replaces each `${NAME}`. What it puts in is not looked at again.
    pub(crate) fn expand(&self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, name, after)) = next_reference(text) {
            let value = self
                .get(name)
                .ok_or_else(|| format!("the variable {name} is not set"))?;
            expanded.extend([before, &value]);
            text = after;
        }
        Ok(expanded + text)
    }
}

/// A variable that is blank counts as not set.
pub(crate) fn in_environment(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The text before the first `${NAME}`, the name, and the text after.
pub(crate) fn next_reference(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let (name, after) = rest.split_once('}')?;
    Some((before, name, after))
}
