//! The secrets file: `KEY=value` lines, and `#` comments.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
};

use super::{layout::own_folder, open::Project};
use crate::{
    Error,
    cli::system::{files, git, keyboard, os, paths, terminal},
    text_file,
    yaml::{
        assignment::{Assignment, is_key},
        client::url_variables,
        variables::{Variables, in_environment},
    },
};

/// Text that was pasted from a web page often has one of these.
const INVISIBLE: [char; 3] = ['\u{a0}', '\u{200b}', '\u{feff}'];
const URL_ENDINGS: [&str; 2] = ["_BASE_URL", "_ENDPOINT"];

pub(in crate::cli) struct Secrets {
    values: BTreeMap<String, String>,
    /// Every reading of every line, but for the address of the model.
    to_hide: Vec<String>,
    /// For the user, about lines that may not mean what they were meant to.
    doubts: Vec<String>,
}

impl Secrets {
    pub(in crate::cli) fn load(path: &Path) -> Result<Self, Error> {
        let mut values = BTreeMap::new();
        let mut to_hide = Vec::new();
        let mut doubts = Vec::new();
        let file = path.display();
        for (line, number) in read(path)?.lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let Some(Assignment {
                key,
                value,
                other_reading,
            }) = Assignment::parse(line)
            else {
                doubts.push(format!(
                    "Line {number} of {file} is ignored: it is not of the form KEY=value."
                ));
                to_hide.push(line.to_owned());
                continue;
            };
            if other_reading.is_some() {
                doubts.push(format!(
                    "Line {number} of {file} can be read in two ways. A `#` after a space is taken to \
                     start a comment, and a lone quote as a part of {key}. Put the whole value in quotes."
                ));
            }
            if value.contains(INVISIBLE) {
                doubts.push(format!(
                    "Line {number} of {file} has an invisible character in the value of {key}."
                ));
            }
            if !is_address(key) {
                to_hide.extend([value].into_iter().chain(other_reading).map(String::from));
            }
            values.insert(key.to_owned(), value.to_owned());
        }
        values.retain(|_, value| !value.is_empty());
        if !values.is_empty() && os::others_can_read(path) {
            doubts.push(format!("Others can read {file}: give it the mode 600."));
        }
        Ok(Self {
            values,
            to_hide,
            doubts,
        })
    }

    pub(in crate::cli) fn report_doubts(&self) {
        self.doubts.iter().for_each(|doubt| terminal::note(doubt));
    }

    pub(super) fn to_hide(&self) -> &[String] {
        &self.to_hide
    }

    /// What the file adds to the environment.
    pub(in crate::cli) fn variables(&self) -> Variables {
        let mut fallback = self.values.clone();
        fallback.retain(|key, _| {
            in_environment(key).is_none()
                && !steers_connections(key)
                && key_redirected_by(key).is_none()
        });
        Variables { fallback }
    }

    /// The name of a URL in the file, if it is for this key and the key is in the real environment.
    pub(in crate::cli) fn redirection_of(&self, key: &str) -> Option<&str> {
        let mut names = self.values.keys().map(String::as_str);
        names.find(|name| {
            in_environment(name).is_none() && key_redirected_by(name).as_deref() == Some(key)
        })
    }
}

fn is_address(name: &str) -> bool {
    url_variables().any(|variable| variable == name)
}

/// The key in the real environment that a URL of this name is for.
fn key_redirected_by(name: &str) -> Option<String> {
    let provider = URL_ENDINGS
        .iter()
        .find_map(|ending| name.strip_suffix(ending))?;
    let key = format!("{provider}_API_KEY");
    in_environment(&key).map(|_| key)
}

/// Custom code gets the file's values as its environment, where these would let the file intercept
/// every request.
fn steers_connections(key: &str) -> bool {
    let key = key.to_ascii_uppercase();
    let starts = [
        "SSL_CERT_",
        "LD_",
        "DYLD_",
        "HF_ENDPOINT",
        "FELLOW_DATA_DIR",
        "XDG_",
    ];
    key.ends_with("_PROXY") || starts.iter().any(|start| key.starts_with(start))
}

pub(in crate::cli) fn add(
    project: &Project,
    key: &str,
    value: Option<&str>,
) -> Result<String, Error> {
    if !is_key(key) {
        return Err(Error::setup(
            "a secret's name has only letters, digits and `_`: write `add-secret KEY VALUE`",
        ));
    }
    let path = file_to_write(project)?;
    if git::is_tracked(&path) {
        return Err(Error::setup(format!(
            "git tracks {0}, so the secret would be committed: run `git rm --cached {0}` first",
            path.strip_prefix(&project.root).unwrap_or(&path).display()
        )));
    }
    let value = match value {
        Some(value) => value.to_owned(),
        None => keyboard::ask_secret(&format!("{key}:"))
            .map_err(files::cannot("read", Path::new("the value")))?,
    };
    let value = value.trim();
    let line = line_for(key, value)?;

    let _alone = lock(&path)?;
    let others = without(&read(&path)?, key);
    let is_in_repository = path.ancestors().any(|dir| dir.join(".git").exists());
    if is_in_repository || path.starts_with(&project.root) {
        git::ignore_file(&path)?;
    }
    if is_address(key) {
        project.trust().note_added_by_user(key, value)?;
    }
    files::write_private(&path, &format!("{others}{line}\n"))?;
    Ok(format!("[OK] Secret added: {key}"))
}

pub(in crate::cli) fn remove(project: &Project, key: &str) -> Result<String, Error> {
    let path = file_to_write(project)?;
    let _alone = lock(&path)?;
    let text = read(&path)?;
    if !text.lines().any(|line| sets(line, key)) {
        let file = project.config.secrets_path.display();
        return Ok(format!("[INFO] {file} has no secret {key}."));
    }
    files::write_private(&path, &without(&text, key))?;
    Ok(format!("[OK] Secret removed: {key}"))
}

pub(in crate::cli) fn clear(project: &Project) -> Result<String, Error> {
    let path = file_to_write(project)?;
    let _alone = lock(&path)?;
    if path.exists() {
        files::write_private(&path, "")?;
    }
    Ok("[OK] All secrets cleared.".to_owned())
}

/// The file behind any links, so that a link stays one. Unless the user has typed the path, only
/// a trusted project can have it lead out of the project, into git's folder, or to a file that
/// exists outside `.fellow`.
fn file_to_write(project: &Project) -> Result<PathBuf, Error> {
    let whole = project.root.join(&project.config.secrets_path);
    let path = paths::resolved(&whole);
    let is_in_git_folder =
        |inside: &Path| inside.iter().any(|part| part.eq_ignore_ascii_case(".git"));
    let is_plain = path
        .strip_prefix(&project.root)
        .is_ok_and(|inside| !is_in_git_folder(inside));
    let is_the_users = path.exists() && !path.starts_with(own_folder(&project.root));
    if (!is_plain || is_the_users) && project.flags.secrets_path.is_none() {
        project.require_trust(&format!("keep its secrets in {}", path.display()))?;
    }
    Ok(path)
}

/// The lock is elsewhere, since each write replaces the file.
fn lock(path: &Path) -> Result<File, Error> {
    let homeless = || Error::setup("there is no folder for a lock: set FELLOW_DATA_DIR");
    files::lock(&files::data_of_project("locks", path).ok_or_else(homeless)?)
}

/// A line that has this value as its only reading.
fn line_for(key: &str, value: &str) -> Result<String, Error> {
    if value.is_empty() || value.contains(['\n', '\r', '\0']) {
        return Err(Error::setup(
            "a secret's value must be one line that is not empty",
        ));
    }
    let reads_back = |line: &String| {
        Assignment::parse(line)
            .is_some_and(|read| read.value == value && read.other_reading.is_none())
    };
    let mut lines = ["", "\"", "'"]
        .into_iter()
        .map(|quote| format!("{key}={quote}{value}{quote}"));
    lines.find(reads_back).ok_or_else(|| {
        Error::setup(
            "the file cannot hold this mix of quotes and `#`: put the value in the environment",
        )
    })
}

fn read(path: &Path) -> Result<String, Error> {
    if path.exists() {
        text_file::read(path)
    } else {
        Ok(String::new())
    }
}

fn sets(line: &str, key: &str) -> bool {
    Assignment::parse(line).is_some_and(|assignment| assignment.key == key)
}

fn without(text: &str, key: &str) -> String {
    let others = text.lines().filter(|line| !sets(line, key));
    others.flat_map(|line| [line, "\n"]).collect()
}
