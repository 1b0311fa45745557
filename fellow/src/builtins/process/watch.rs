//! Tells which protected files a program has changed.
//!
//! Landlock cannot keep a program from a part of a folder that it may write to. What it puts into
//! a hook or into git's config is later run by git, unconfined, and `git status` does not show it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use ignore::{DirEntry, WalkBuilder};

use super::confinement::git_folder;
use crate::{
    Context,
    builtins::folder::{Stamp, Survey},
    text::excerpt,
};

/// How the warning starts, in a log line and in a result.
pub(crate) const CHANGE_WARNING: &str = "[WARNING] The program changed protected files:";
const MAX_NAMED: usize = 8;
const MAX_NAME_BYTES: usize = 200;
const MAX_COMPARED_BYTES: u64 = 1 << 20;
const GIT_SETTINGS: [&str; 4] = [".git", "config", "config.worktree", "commondir"];
const GIT_DATA: [&str; 5] = ["objects", "refs", "logs", "lfs", "rr-cache"];

/// It reports when it is dropped too, as when the call is abandoned.
pub(super) struct Watch {
    ctx: Context,
    root: PathBuf,
    survey: Arc<Survey>,
    /// `None` once it has reported.
    git_files: Option<BTreeMap<PathBuf, GitFile>>,
}

/// Git rewrites its config with the same content, and a file's time can be set back.
#[derive(PartialEq)]
enum GitFile {
    Small(Vec<u8>, fs::Permissions),
    Large(Stamp),
    Other { link: Option<PathBuf> },
}

impl Watch {
    pub(super) fn start(root: &Path, survey: Arc<Survey>, ctx: Context) -> Self {
        Self {
            git_files: Some(git_files(root, &survey)),
            root: root.to_owned(),
            survey,
            ctx,
        }
    }

    /// Tells the host of any change, and gives the same words for the result.
    pub(super) fn report(&mut self) -> Option<String> {
        let before = self.git_files.take()?;
        let after = git_files(&self.root, &self.survey);
        let mut paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        paths.retain(|path| before.get(*path) != after.get(*path));
        let mut changed = Vec::from_iter(paths);
        let is_git_changed = !changed.is_empty();
        for (path, stamp) in &self.survey.protected_files {
            if Stamp::of(path).as_ref() != Some(stamp) {
                changed.push(path);
            }
        }
        if changed.is_empty() {
            return None;
        }
        let names: Vec<_> = changed
            .iter()
            .take(MAX_NAMED)
            .map(|path| self.name(path))
            .collect();
        let mut warning = format!("{CHANGE_WARNING} {}", names.join(", "));
        if changed.len() > names.len() {
            warning += &format!(" and {} more", changed.len() - names.len());
        }
        warning += ".";
        if is_git_changed {
            warning += " Git runs what its hooks and its config name, unconfined, so review them.";
        }
        tracing::warn!("{warning}");
        self.ctx.log(&warning);
        Some(warning)
    }

    fn name(&self, path: &Path) -> String {
        let name = path
            .strip_prefix(&self.root)
            .unwrap_or(path)
            .to_string_lossy();
        excerpt(&name, MAX_NAME_BYTES).replace(char::is_control, " ")
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.report();
    }
}

/// The hooks and the configs of the workspace's repository, of its submodules and of those within it.
fn git_files(root: &Path, survey: &Survey) -> BTreeMap<PathBuf, GitFile> {
    let mut repositories = BTreeSet::from([root.join(".git")]);
    repositories.extend(git_folder(root));
    repositories.extend(survey.repositories.iter().cloned());
    let mut files = BTreeMap::new();
    for repository in repositories {
        let mut walk = WalkBuilder::new(&repository);
        walk.standard_filters(false)
            .filter_entry(|entry| !is_data(entry));
        for entry in walk.build().flatten() {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            let inside = entry
                .path()
                .strip_prefix(&repository)
                .unwrap_or(entry.path());
            let is_hook = inside.iter().any(|part| part == "hooks")
                && inside.extension().is_none_or(|ending| ending != "sample");
            let is_setting = GIT_SETTINGS.iter().any(|name| entry.file_name() == *name);
            if !is_folder && (is_hook || is_setting) {
                files.insert(entry.path().to_owned(), GitFile::at(entry.path()));
            }
        }
        let hooks = hooks_elsewhere(&repository).and_then(|folder| fs::read_dir(folder).ok());
        for hook in hooks.into_iter().flatten().flatten() {
            files.insert(hook.path(), GitFile::at(&hook.path()));
        }
    }
    files
}

/// The folder that `core.hooksPath` names, or that the folder of hooks is a link to.
fn hooks_elsewhere(repository: &Path) -> Option<PathBuf> {
    let usual = repository.join("hooks");
    let GitFile::Small(config, _) = GitFile::at(&repository.join("config")) else {
        return None;
    };
    let config = String::from_utf8_lossy(&config);
    let mut settings = config.lines().rev().filter_map(|line| line.split_once('='));
    match settings.find(|(name, _)| name.trim().eq_ignore_ascii_case("hooksPath")) {
        Some((_, folder)) => Some(repository.with_file_name(folder.trim().trim_matches('"'))),
        None if usual.is_symlink() => Some(usual),
        None => None,
    }
}

/// A submodule can have such a name too, but is not directly in a repository's folder.
fn is_data(entry: &DirEntry) -> bool {
    GIT_DATA.iter().any(|name| entry.file_name() == *name)
        && entry.path().with_file_name("HEAD").is_file()
}

impl GitFile {
    fn at(path: &Path) -> Self {
        let Some(stamp) = Stamp::of(path) else {
            let link = fs::read_link(path).ok();
            return Self::Other { link };
        };
        if stamp.size <= MAX_COMPARED_BYTES
            && let Ok(content) = fs::read(path)
            && let Ok(metadata) = fs::metadata(path)
        {
            return Self::Small(content, metadata.permissions());
        }
        Self::Large(stamp)
    }
}
