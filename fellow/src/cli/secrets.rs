//! The secrets file: `KEY=value` lines, taken literally, and `#` comments.

use std::{collections::BTreeMap, fs, io::Write, path::Path};

use super::{
    files::{self, cannot},
    os, terminal,
};
use crate::{
    error::Error,
    providers::Provider,
    yaml::{
        client::BASE_URL_VARIABLE,
        text_file,
        variables::{Variables, in_environment},
    },
};

pub(super) struct Secrets(BTreeMap<String, String>);

impl Secrets {
    pub(super) fn load(path: &Path) -> Result<Self, Error> {
        let mut values = BTreeMap::new();
        for (line, number) in read(path)?.lines().map(str::trim).zip(1..) {
            match entry(line) {
                Some((key, value)) => drop(values.insert(key.to_owned(), value.to_owned())),
                None if line.is_empty() || line.starts_with('#') => {}
                None => terminal::note(&format!(
                    "Line {number} of {} is ignored: it is not of the form KEY=value.",
                    path.display()
                )),
            }
        }
        values.retain(|_, value| !value.is_empty());
        if !values.is_empty() && os::others_can_read(path) {
            terminal::note(&format!(
                "Others can read {}: give it the mode 600.",
                path.display()
            ));
        }
        Ok(Self(values))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(|(key, _)| *key != BASE_URL_VARIABLE)
            .map(|(_, value)| &**value)
    }

    /// What the file adds to the environment.
    pub(super) fn variables(&self) -> Variables {
        let mut fallback = self.0.clone();
        fallback.retain(|key, _| in_environment(key).is_none() && !steers_connections(key));
        if self.would_redirect_key() {
            fallback.remove(BASE_URL_VARIABLE);
        }
        Variables { fallback }
    }

    /// Whether the file has the base URL for a key that is in the real environment.
    pub(super) fn would_redirect_key(&self) -> bool {
        self.0.contains_key(BASE_URL_VARIABLE)
            && in_environment(BASE_URL_VARIABLE).is_none()
            && Provider::OpenAi
                .key_variable()
                .and_then(in_environment)
                .is_some()
    }
}

/// Custom code gets the file's values as its environment, where these would let the file intercept
/// every request.
fn steers_connections(key: &str) -> bool {
    let key = key.to_ascii_uppercase();
    key.ends_with("_PROXY")
        || [
            "SSL_CERT_",
            "LD_",
            "DYLD_",
            "HF_ENDPOINT",
            "FELLOW_DATA_DIR",
            "XDG_",
        ]
        .iter()
        .any(|start| key.starts_with(start))
}

pub(super) fn add(path: &Path, key: &str, value: Option<&str>) -> Result<String, Error> {
    if !is_key(key) {
        return Err(Error::setup(
            "a secret's name has only letters, digits and `_`: write `add-secret KEY VALUE`",
        ));
    }
    let value = value.map_or_else(
        || terminal::ask(&format!("{key}:")),
        |value| value.trim().into(),
    );
    if value.is_empty() || value.contains(['\n', '\r', '\0']) {
        return Err(Error::setup(
            "a secret's value must be one line that is not empty",
        ));
    }
    let others = without(&read(path)?, key);
    ignore_in_git(path)?;
    files::write_private(path, &format!("{others}{key}={value}\n"))?;
    Ok(format!("[OK] Secret added: {key}"))
}

pub(super) fn remove(path: &Path, key: &str) -> Result<String, Error> {
    let text = read(path)?;
    if !text.lines().any(|line| sets(line, key)) {
        return Ok(format!("[INFO] {} has no secret {key}.", path.display()));
    }
    files::write_private(path, &without(&text, key))?;
    Ok(format!("[OK] Secret removed: {key}"))
}

pub(super) fn clear(path: &Path) -> Result<String, Error> {
    if path.exists() {
        files::write_private(path, "")?;
    }
    Ok("[OK] All secrets cleared.".to_owned())
}

fn read(path: &Path) -> Result<String, Error> {
    if path.exists() {
        text_file::read(path)
    } else {
        Ok(String::new())
    }
}

fn entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once('=')?;
    is_key(key.trim()).then(|| (key.trim(), value.trim()))
}

fn is_key(key: &str) -> bool {
    !key.is_empty()
        && key
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn sets(line: &str, key: &str) -> bool {
    entry(line).is_some_and(|(own, _)| own == key)
}

fn without(text: &str, key: &str) -> String {
    text.lines()
        .filter(|line| !sets(line, key))
        .flat_map(|line| [line, "\n"])
        .collect()
}

fn ignore_in_git(secrets: &Path) -> Result<(), Error> {
    let mut pattern = String::new();
    for character in secrets
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .chars()
    {
        pattern.extend(
            r"\#!*?[ "
                .contains(character)
                .then_some('\\')
                .into_iter()
                .chain([character]),
        );
    }
    let path = secrets.with_file_name(".gitignore");
    let old = fs::read(&path).unwrap_or_default();
    if String::from_utf8_lossy(&old)
        .lines()
        .any(|line| line == pattern)
    {
        return Ok(());
    }
    let start = if old.last().is_none_or(|last| *last == b'\n') {
        ""
    } else {
        "\n"
    };
    writeln!(files::open_to_append(&path)?, "{start}{pattern}").map_err(cannot("write", &path))
}
