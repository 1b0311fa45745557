//! Finds the protected files and the repositories in the folder, which programs can read and change.

use std::{
    collections::VecDeque,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::protection::Protection;

/// A folder such as the user's home would otherwise hold up every program.
const MAX_ENTRIES: usize = 200_000;
/// These hold packages and what is built, whose keys are those of somebody's tests.
const GENERATED_FOLDERS: [&str; 3] = [".venv", "node_modules", "__pycache__"];
const MARKS_OF_GENERATED_FOLDERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// All paths are absolute.
#[derive(Default, PartialEq)]
pub(in crate::builtins) struct Survey {
    /// The smallest first.
    pub(in crate::builtins) protected_files: Vec<(PathBuf, Stamp)>,
    /// Each `.git`, be it a folder or a file.
    pub(in crate::builtins) repositories: Vec<PathBuf>,
    /// Whether deeper folders were left out, since there were too many entries.
    pub(in crate::builtins) is_partial: bool,
}

/// What tells that a file has changed.
#[derive(Clone, PartialEq)]
pub(in crate::builtins) struct Stamp {
    pub(in crate::builtins) size: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    /// `None` unless the path leads to a regular file.
    pub(in crate::builtins) fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self {
            size: file.len(),
            modified: file.modified().ok(),
        })
    }
}

impl Survey {
    /// It looks where git is told not to, since that is where secrets are kept.
    pub(super) fn of(root: &Path, protection: &Protection) -> Self {
        let mut survey = Self::default();
        let mut folders = VecDeque::from([(PathBuf::new(), false)]);
        let mut visited = 0;
        while let Some((folder, is_folder_protected)) = folders.pop_front() {
            if visited > MAX_ENTRIES {
                survey.is_partial = true;
                break;
            }
            let entries = entries_of(&root.join(&folder));
            visited += entries.len();
            let is_mark = |name| MARKS_OF_GENERATED_FOLDERS.iter().any(|mark| name == mark);
            if folder != *"" && entries.iter().any(|(name, _)| is_mark(name)) {
                continue;
            }
            for (name, is_dir) in entries {
                let path = folder.join(&name);
                if protection.reserves(&path) || GENERATED_FOLDERS.iter().any(|own| name == *own) {
                    continue;
                }
                let is_protected = is_folder_protected || protection.covers_itself(&path, is_dir);
                if name == ".git" {
                    survey.repositories.push(root.join(path));
                } else if name == ".fellow" {
                    survey.add_file(root.join(path).join(".secrets"));
                } else if is_dir {
                    folders.push_back((path, is_protected));
                } else if is_protected {
                    survey.add_file(root.join(path));
                }
            }
        }
        for folder in &protection.folders_of_secrets {
            for (name, _) in entries_of(folder) {
                survey.add_file(folder.join(name));
            }
        }
        survey.protected_files.sort_by_key(|(_, stamp)| stamp.size);
        survey
    }

    fn add_file(&mut self, path: PathBuf) {
        if let Some(stamp) = Stamp::of(&path) {
            self.protected_files.push((path, stamp));
        }
    }
}

/// Each name, with whether it is a folder. A link is none.
fn entries_of(folder: &Path) -> Vec<(OsString, bool)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_dir = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    entries
        .map(|entry| (entry.file_name(), is_dir(&entry)))
        .collect()
}
