//! Where a program may write, and what it is told when that gets in its way.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::{Error, ErrorKind};

/// Shared memory and pseudo-terminals are what process pools and test runners are made of.
const DEVICES: [&str; 7] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/shm",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/tty",
];
const REFUSED_WRITE: [&str; 4] = [
    "permission denied",
    "eacces",
    "permissionerror",
    "not writable",
];
const REFUSED_SIGNAL: [&str; 2] = ["operation not permitted", "eperm"];
const REFUSED_MOVE: [&str; 2] = ["cross-device link", "exdev"];

/// The defaults, and the paths that the host adds.
pub(super) fn writable_paths(root: &Path, added: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut writable = vec![root.to_owned(), env::temp_dir()];
    writable.extend(DEVICES.map(PathBuf::from));
    writable.extend(git_folder(root));
    for path in added {
        writable.push(root.join(path).canonicalize().map_err(|cause| {
            let message = format!("cannot make `{}` writable: {cause}", path.display());
            Error::new(ErrorKind::Setup, message).with_source(cause)
        })?);
    }
    Ok(writable)
}

/// Where git keeps the repository that the workspace is in.
///
/// A `.git` file can name any folder, and a program can write that file. So it is believed only if
/// what it names is outside the workspace's say: a worktree that points back, or a submodule.
pub(super) fn git_folder(root: &Path) -> Option<PathBuf> {
    let top = root.ancestors().find(|dir| dir.join(".git").exists())?;
    let marker = top.join(".git");
    let kind = marker.symlink_metadata().ok()?;
    if kind.is_dir() {
        return Some(marker);
    }
    let own = path_in(&marker, "gitdir:")?;
    if path_in(&own.join("gitdir"), "") == Some(marker) {
        let worktrees = own.parent()?;
        let common = worktrees.parent()?;
        if worktrees.ends_with("worktrees") && common.join("objects").is_dir() {
            return Some(common.to_owned());
        }
    }
    let is_module_of = |outer: &Path| own.starts_with(outer.join(".git/modules"));
    if top.ancestors().skip(1).any(is_module_of) {
        return Some(own);
    }
    None
}

/// The path that one of git's one-line files holds, which counts from that file's folder.
fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    if !file.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let text = fs::read_to_string(file).ok()?;
    let path = text.strip_prefix(prefix)?.trim();
    file.parent()?.join(path).canonicalize().ok()
}

/// The setting that would let a confined program do what its output complains of.
pub(super) fn advice(output: &str) -> Option<&'static str> {
    let output = output.to_lowercase();
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    if mentions(&REFUSED_SIGNAL) && mentions(&["kill", "signal"]) {
        Some(
            "Programs can signal only the processes that they have started. The user can turn \
             confinement off with the setting `workspace.confine: false`.",
        )
    } else if mentions(&REFUSED_WRITE) {
        Some(
            "Programs can write only to the workspace, its repository and the temporary folder. \
             If this one needs another path, the user can add it to the setting `workspace.writable`.",
        )
    } else if mentions(&REFUSED_MOVE) {
        Some(
            "Before Linux 5.19, confinement refuses every move or link between folders. Use \
             move_file, or the user can turn it off with the setting `workspace.confine: false`.",
        )
    } else {
        None
    }
}
