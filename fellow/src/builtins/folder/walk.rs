//! Goes through a folder in the order of its names, without what is ignored or protected.
//!
//! The `ignore` crate's own walker would read folders past cap-std, and would open a `.gitignore`
//! that is a link or a FIFO. So only its rules are used.

use std::{ffi::OsString, io, path::Path, vec};

use cap_std::fs::FileType;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{PathError, Place};

const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

pub(in crate::builtins) struct Entry<'a> {
    pub(in crate::builtins) place: Place<'a>,
    pub(in crate::builtins) kind: FileType,
}

struct Walk<'a> {
    max_depth: usize,
    /// The rules of the folders above the start, outermost first.
    inherited: Vec<Gitignore>,
    levels: Vec<Level<'a>>,
    /// What to give before going on: the start if it is no folder, or a folder's failure to open.
    queued: Option<Result<Entry<'a>, PathError>>,
}

struct Level<'a> {
    place: Place<'a>,
    rules: Gitignore,
    entries: vec::IntoIter<(OsString, FileType)>,
}

impl<'a> Place<'a> {
    /// All that is below this folder, or this one file. A folder that cannot be read is an item.
    pub(in crate::builtins) fn walk(
        self,
        max_depth: usize,
    ) -> Result<impl Iterator<Item = Result<Entry<'a>, PathError>>, PathError> {
        let mut walk = Walk {
            max_depth,
            inherited: Vec::new(),
            levels: Vec::new(),
            queued: None,
        };
        if self.metadata()?.is_dir() {
            walk.inherited = rules_above(&self);
            walk.levels.push(Level::read(self)?);
        } else {
            walk.queued = Some(Ok(Entry {
                kind: self.regular_file()?.file_type(),
                place: self,
            }));
        }
        Ok(walk)
    }
}

impl<'a> Level<'a> {
    fn read(place: Place<'a>) -> Result<Self, PathError> {
        let list = || -> io::Result<Vec<_>> {
            let entries = place.folder.dir.read_dir(place.path())?.map(|entry| {
                let entry = entry?;
                let kind = match entry.file_type()? {
                    // Some file systems do not store it with the name.
                    kind if kind == FileType::unknown() => entry.metadata()?.file_type(),
                    kind => kind,
                };
                Ok((entry.file_name(), kind))
            });
            entries.collect()
        };
        let mut entries = list().map_err(|error| place.error(error))?;
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let rules = match entries
            .iter()
            .any(|(name, _)| name == ".gitignore" || name == ".git")
        {
            true => rules_of(&place.folder.root.join(&place.path)),
            false => Gitignore::empty(),
        };
        Ok(Self {
            place,
            rules,
            entries: entries.into_iter(),
        })
    }
}

impl Walk<'_> {
    /// As for git, the innermost folder with a rule for the path decides.
    fn ignores(&self, place: &Place<'_>, is_dir: bool) -> bool {
        let all = self
            .inherited
            .iter()
            .chain(self.levels.iter().map(|level| &level.rules));
        all.rev()
            .filter(|rules| !rules.is_empty())
            .map(|rules| rules.matched(place.folder.root.join(&place.path), is_dir))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Result<Entry<'a>, PathError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.queued.is_some() {
            return self.queued.take();
        }
        loop {
            let level = self.levels.last_mut()?;
            let Some((name, kind)) = level.entries.next() else {
                self.levels.pop();
                continue;
            };
            let folder = level.place.folder;
            let place = Place {
                folder,
                path: level.place.path.join(name),
            };
            if folder.protection.covers(&place.path) || self.ignores(&place, kind.is_dir()) {
                continue;
            }
            if kind.is_dir() && self.levels.len() < self.max_depth {
                match Level::read(Place {
                    folder,
                    path: place.path.clone(),
                }) {
                    Ok(level) => self.levels.push(level),
                    Err(error) => self.queued = Some(Err(error)),
                }
            }
            return Some(Ok(Entry { place, kind }));
        }
    }
}

/// From the top of the repository that the workspace is in, or else from the workspace.
fn rules_above(start: &Place<'_>) -> Vec<Gitignore> {
    let root = &start.folder.root;
    let top = root
        .ancestors()
        .find(|dir| dir.join(".git").exists())
        .unwrap_or(root);
    let start = root.join(&start.path);
    let above = start
        .ancestors()
        .skip(1)
        .take_while(|dir| dir.starts_with(top));
    let mut rules: Vec<_> = above.map(rules_of).collect();
    rules.reverse();
    rules
}

fn rules_of(dir: &Path) -> Gitignore {
    let mut rules = GitignoreBuilder::new(dir);
    for file in [".git/info/exclude", ".gitignore"].map(|name| dir.join(name)) {
        let found = file.symlink_metadata();
        if found.is_ok_and(|found| found.is_file() && found.len() <= MAX_IGNORE_FILE_BYTES) {
            // As git does, this skips a line that makes no sense and keeps the others.
            rules.add(file);
        }
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}
