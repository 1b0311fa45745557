//! Finds the project's root, and its config, from the folder that the binary was started in.

use std::{
    env,
    path::{Path, PathBuf},
};

use super::layout::CONFIG_FILE;
use crate::cli::{
    args::{Action, Args},
    stored::{RunId, StoredRuns},
    system::paths,
};

/// Whoever wrote one of these expects it to be read.
const MISTAKEN_NAMES: [&str; 10] = [
    "fellow.yaml",
    "Fellow.yml",
    "fellow.yml.txt",
    "fellow.toml",
    ".fellow.yml",
    ".fellow.yaml",
    ".fellow/fellow.yml",
    ".fellow/fellow.yaml",
    ".fellow/config.yml",
    ".fellow/config.yaml",
];

/// The folder with the nearest config, unless the command line means the one that it was typed in.
pub(super) fn root_for(args: &Args, started_in: &Path) -> PathBuf {
    let nearest = nearest_project(started_in);
    let is_its_config = |named: &PathBuf| {
        paths::resolved(&started_in.join(named)) == paths::resolved(&nearest.join(CONFIG_FILE))
    };
    match &args.action {
        Some(Action::Init) => started_in.to_owned(),
        Some(Action::Trust {
            folder: Some(folder),
            ..
        }) => paths::resolved(&started_in.join(folder)),
        _ if args.config.as_ref().is_none_or(is_its_config)
            && !is_run_stored_under(started_in, nearest, args) =>
        {
            nearest.to_owned()
        }
        _ => started_in.to_owned(),
    }
}

/// The folder with the nearest `fellow.yml`, or else this one.
pub(super) fn nearest_project(folder: &Path) -> &Path {
    let mut folders = folders_of_project(folder);
    folders
        .find(|folder| is_there(&folder.join(CONFIG_FILE)))
        .unwrap_or(folder)
}

/// The nearest file that was meant as a config, under whichever name.
pub(super) fn nearest_config(folder: &Path) -> Option<PathBuf> {
    let names = || [CONFIG_FILE].into_iter().chain(MISTAKEN_NAMES);
    let mut files =
        folders_of_project(folder).flat_map(|folder| names().map(|name| folder.join(name)));
    files.find(|file| is_there(file))
}

/// This folder and those above it, up to the top of its repository. A submodule, whose `.git` is a
/// file, is a part of the project around it. The home folder is no project for what is beneath it.
fn folders_of_project(start: &Path) -> impl Iterator<Item = &Path> {
    let home = env::home_dir().map(|home| paths::resolved(&home));
    std::iter::successors(Some(start), move |folder| {
        if folder.join(".git").is_dir() {
            return None;
        }
        let holds_home = |parent: &Path| home.as_ref().is_some_and(|home| home.starts_with(parent));
        folder.parent().filter(|parent| !holds_home(parent))
    })
}

fn is_there(file: &Path) -> bool {
    file.symlink_metadata().is_ok()
}

/// A run that had a subfolder as its workspace, as with a `--config` there, goes on in it.
fn is_run_stored_under(subfolder: &Path, root: &Path, args: &Args) -> bool {
    if args.continues {
        let latest = |folder| {
            StoredRuns::of(folder)
                .all()
                .first()
                .map(|(_, record)| record.saved)
        };
        return latest(subfolder) > latest(root);
    }
    let runs = StoredRuns::of(subfolder);
    let id = args.task_id.as_deref().and_then(|id| RunId::parse(id).ok());
    id.is_some_and(|id| {
        runs.record(&id)
            .or_else(|| runs.record_in_project(&id))
            .is_some()
    })
}
