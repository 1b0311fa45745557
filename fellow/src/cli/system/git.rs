//! Keeps the binary's files out of git.

use std::{fs, io::Write, path::Path};

use super::files::{self, cannot};
use crate::{Error, builtins::Tracked};

pub(in crate::cli) fn is_tracked(file: &Path) -> bool {
    let Some((folder, name)) = file.parent().zip(file.file_name()) else {
        return false;
    };
    Tracked::below(folder).holds(Path::new(name))
}

/// Adds the file to the `.gitignore` beside it.
pub(in crate::cli) fn ignore_file(file: &Path) -> Result<(), Error> {
    let mut pattern = String::new();
    for character in file
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .chars()
    {
        if r"\#!*?[ ".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    add_rule(&file.with_file_name(".gitignore"), &pattern)
}

/// Has git ignore all that is in the folder, and so the folder itself.
pub(in crate::cli) fn ignore_folder(folder: &Path) -> Result<(), Error> {
    add_rule(&folder.join(".gitignore"), "*")
}

fn add_rule(path: &Path, pattern: &str) -> Result<(), Error> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(Error::setup(format!(
            "cannot write {}: git reads it only if it is a regular file, and no link",
            path.display()
        )));
    }
    let old = fs::read(path).unwrap_or_default();
    let old = String::from_utf8_lossy(&old);
    // A later `!` rule may bring the file back.
    let mut in_force = old.lines().rev().take_while(|line| !line.starts_with('!'));
    if in_force.any(|line| line == pattern) {
        return Ok(());
    }
    let start = if old.is_empty() || old.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    files::make_parent(path)?;
    let mut file = fs::File::options()
        .create(true)
        .append(true)
        .open(path)
        .map_err(cannot("open", path))?;
    file.write_all(format!("{start}{pattern}\n").as_bytes())
        .map_err(cannot("write", path))
}
