//! `add-secret`, `remove-secret` and `clear-secrets`.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use super::{
    layout::own_folder,
    open::Project,
    secrets::{is_address, read, user_file},
};
use crate::{
    Error,
    cli::{
        args::SecretsFile,
        system::{files, git, keyboard, paths},
    },
    yaml::assignment::{Assignment, is_key},
};

pub(in crate::cli) fn add(
    project: &Project,
    which: SecretsFile,
    key: &str,
    value: Option<&str>,
) -> Result<String, Error> {
    if !is_key(key) {
        return Err(Error::setup(
            "a secret's name has only letters, digits and `_`: write `add-secret KEY VALUE`",
        ));
    }
    let path = file_to_write(project, which)?;
    git::keep_out(&path, &project.root)?;
    let value = match value {
        Some(value) => value.to_owned(),
        None => keyboard::ask_secret(&format!("{key}:"))
            .map_err(files::cannot("read", Path::new("the value")))?,
    };
    let value = value.trim();
    let line = line_for(key, value)?;

    let _alone = lock(&path)?;
    let others = without(&read(&path)?, key);
    if is_address(key) && !which.user {
        project.trust().note_added_by_user(key, value)?;
    }
    files::write_private(&path, &format!("{others}{line}\n"))?;
    Ok(format!("[OK] Secret added: {key}"))
}

pub(in crate::cli) fn remove(
    project: &Project,
    which: SecretsFile,
    key: &str,
) -> Result<String, Error> {
    let path = file_to_write(project, which)?;
    let _alone = lock(&path)?;
    let text = read(&path)?;
    if !text.lines().any(|line| sets(line, key)) {
        let file = path.strip_prefix(&project.root).unwrap_or(&path).display();
        return Ok(format!("[INFO] {file} has no secret {key}."));
    }
    files::write_private(&path, &without(&text, key))?;
    Ok(format!("[OK] Secret removed: {key}"))
}

pub(in crate::cli) fn clear(project: &Project, which: SecretsFile) -> Result<String, Error> {
    let path = file_to_write(project, which)?;
    let _alone = lock(&path)?;
    if path.exists() {
        files::write_private(&path, "")?;
    }
    Ok("[OK] All secrets cleared.".to_owned())
}

/// The file behind any links, so that a link stays one. Unless the user has typed the path, only
/// a trusted project can have it lead out of the project, into git's folder, or to a file that
/// exists outside `.fellow`.
fn file_to_write(project: &Project, which: SecretsFile) -> Result<PathBuf, Error> {
    if which.user {
        let homeless =
            || Error::setup("there is no folder for your secrets: set FELLOW_CONFIG_DIR");
        return Ok(paths::resolved(&user_file().ok_or_else(homeless)?));
    }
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

fn sets(line: &str, key: &str) -> bool {
    Assignment::parse(line).is_some_and(|assignment| assignment.key == key)
}

fn without(text: &str, key: &str) -> String {
    let others = text.lines().filter(|line| !sets(line, key));
    others.flat_map(|line| [line, "\n"]).collect()
}
