//! Asks git about the project, and keeps the binary's files out of it.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use super::files::{self, cannot};
use crate::{
    Error,
    builtins::{Tracked, escaped},
};

/// `None` outside a repository, where no branch is checked out, and without git.
pub(in crate::cli) fn branch(folder: &Path) -> Option<String> {
    let mut git = Command::new("git");
    git.args(["symbolic-ref", "--quiet", "--short", "HEAD"]);
    let output = git.current_dir(folder).stdin(Stdio::null()).output().ok()?;
    let name = String::from_utf8_lossy(output.stdout.trim_ascii());
    Some(name.into_owned()).filter(|_| output.status.success())
}

fn is_in_repository(path: &Path) -> bool {
    path.ancestors().any(|dir| dir.join(".git").exists())
}

fn is_tracked(file: &Path) -> bool {
    let Some((folder, name)) = file.parent().zip(file.file_name()) else {
        return false;
    };
    Tracked::below(folder).holds(Path::new(name))
}

/// Adds the file to the `.gitignore` beside it.
pub(in crate::cli) fn ignore_file(file: &Path) -> Result<(), Error> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    add_rule(&file.with_file_name(".gitignore"), &escaped(&name))
}

/// Makes sure that git would not commit a file of the project or of a repository.
pub(in crate::cli) fn keep_out(file: &Path, project: &Path) -> Result<(), Error> {
    if is_tracked(file) {
        return Err(Error::setup(format!(
            "git tracks {0}, so it would be committed: run `git rm --cached {0}` first",
            file.strip_prefix(project).unwrap_or(file).display()
        )));
    }
    if is_in_repository(file) || file.starts_with(project) {
        ignore_file(file)?;
    }
    Ok(())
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
    if in_force.any(|line| line == pattern || line == "*") {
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
