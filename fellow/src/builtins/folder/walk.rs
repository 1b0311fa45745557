//! Goes through a folder in the order of its names, and says what is to be left out.
//!
//! The `ignore` crate's own walker would read folders past cap-std, and would open a `.gitignore`
//! that is a link or a FIFO. So only its rules are used.

use std::{cell::OnceCell, collections::VecDeque, ffi::OsString, fmt, io, path::Path, vec};

use cap_std::fs::FileType;

use super::{
    ignored::{Rules, Tracked},
    place::Place,
    problem::PathError,
};

/// A name that only a rule for every name matches.
const ANY_NAME: &str = "\u{1}";

pub(in crate::builtins) struct Entry<'a> {
    pub(in crate::builtins) place: Place<'a>,
    pub(in crate::builtins) kind: FileType,
    /// If there is one, nothing below the entry is visited either.
    pub(in crate::builtins) omission: Option<Omission>,
}

/// Why an entry is left out of a result.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::builtins) enum Omission {
    Ignored,
    Binary,
    Link,
    Special,
    Protected,
    Blacklisted,
    /// Only the secrets in it are left out.
    Secret,
    /// Only its text beyond ASCII is left out.
    Encoding,
}

struct Walk<'a> {
    max_depth: usize,
    /// The rules of the folders above the start, outermost first.
    inherited: Vec<Rules>,
    levels: Vec<Level<'a>>,
    /// The start, if it is no folder.
    only_file: Option<Entry<'a>>,
    problems: VecDeque<PathError>,
}

struct Level<'a> {
    place: Place<'a>,
    entries: vec::IntoIter<(OsString, FileType)>,
    rules: Rules,
    /// Whether the folder is ignored, and entered only for its tracked files.
    is_ignored: bool,
    /// For the top of a repository, or the start within one. Git is asked at the first need.
    tracked: Option<OnceCell<Tracked>>,
}

impl<'a> Place<'a> {
    /// All that is below this folder, or this one file. What cannot be read is an item too.
    pub(in crate::builtins) fn walk(
        self,
        max_depth: usize,
    ) -> Result<impl Iterator<Item = Result<Entry<'a>, PathError>>, PathError> {
        let mut walk = Walk {
            max_depth,
            inherited: Vec::new(),
            levels: Vec::new(),
            only_file: None,
            problems: VecDeque::new(),
        };
        if self.metadata()?.is_dir() {
            walk.start(self)?;
        } else {
            walk.only_file = Some(Entry {
                kind: self.regular_file()?.file_type(),
                place: self,
                omission: None,
            });
        }
        Ok(walk)
    }

    fn entries(&self) -> io::Result<Vec<(OsString, FileType)>> {
        let mut entries = Vec::new();
        for entry in self.folder.dir.read_dir(self.path())? {
            let entry = entry?;
            let kind = match entry.file_type()? {
                // Some file systems do not store it with the name.
                kind if kind == FileType::unknown() => entry.metadata()?.file_type(),
                kind => kind,
            };
            entries.push((entry.file_name(), kind));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }
}

impl<'a> Walk<'a> {
    fn start(&mut self, place: Place<'a>) -> Result<(), PathError> {
        let root = &place.folder.root;
        let start = place.absolute();
        let repository = start.ancestors().find(|dir| dir.join(".git").exists());
        let top = repository.unwrap_or(root);
        for dir in start
            .ancestors()
            .skip(1)
            .take_while(|dir| dir.starts_with(top))
        {
            self.inherited
                .insert(0, Rules::of(dir, root, &mut self.problems));
        }
        let mut level = self.read(place)?;
        if repository.is_some() {
            level.tracked = Some(OnceCell::new());
        }
        self.levels.push(level);
        // Whoever names a folder whose content is ignored as a whole, as by `gen/*`, wants it.
        if start != *root && self.rules_ignore(&start.join(ANY_NAME), false) {
            self.inherited.clear();
            self.levels[0].rules = Rules::default();
        }
        Ok(())
    }

    fn read(&mut self, place: Place<'a>) -> Result<Level<'a>, PathError> {
        let entries = place.entries().map_err(|error| place.error(error))?;
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        let rules = if has(".gitignore") || has(".git") {
            Rules::of(&place.absolute(), &place.folder.root, &mut self.problems)
        } else {
            Rules::default()
        };
        Ok(Level {
            tracked: if has(".git") {
                Some(OnceCell::new())
            } else {
                None
            },
            place,
            entries: entries.into_iter(),
            rules,
            is_ignored: false,
        })
    }

    /// As for git, the innermost folder with a rule for the path decides.
    fn rules_ignore(&self, path: &Path, is_dir: bool) -> bool {
        let own = self.levels.iter().map(|level| &level.rules);
        let mut innermost_first = self.inherited.iter().chain(own).rev();
        innermost_first.find_map(|rules| rules.ignore(path, is_dir)) == Some(true)
    }

    fn is_tracked(&self, place: &Place<'a>) -> bool {
        for level in self.levels.iter().rev() {
            if let Some(tracked) = &level.tracked {
                let tracked = tracked.get_or_init(|| Tracked::below(&level.place.absolute()));
                return tracked.holds(place.path_from(&level.place));
            }
        }
        false
    }

    /// Judges an entry of the innermost level, and enters it if it is a folder to go through.
    fn visit(&mut self, place: &Place<'a>, is_dir: bool) -> Option<Omission> {
        if place.folder.protection.covers_itself(&place.path, is_dir) {
            return Some(Omission::Protected);
        }
        if place.is_blacklisted("directory") {
            return Some(Omission::Blacklisted);
        }
        let is_ignored = self.levels.last().is_some_and(|level| level.is_ignored)
            || self.rules_ignore(&place.absolute(), is_dir);
        if is_ignored && !self.is_tracked(place) {
            return Some(Omission::Ignored);
        }
        if is_dir && self.levels.len() < self.max_depth {
            match self.read(place.clone()) {
                Ok(level) => self.levels.push(Level {
                    is_ignored,
                    ..level
                }),
                Err(error) => self.problems.push_back(error),
            }
        }
        None
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Result<Entry<'a>, PathError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(problem) = self.problems.pop_front() {
            return Some(Err(problem));
        }
        if let Some(file) = self.only_file.take() {
            return Some(Ok(file));
        }
        loop {
            let level = self.levels.last_mut()?;
            let Some((name, kind)) = level.entries.next() else {
                self.levels.pop();
                continue;
            };
            let place = Place {
                path: level.place.path.join(&name),
                ..level.place
            };
            let omission = self.visit(&place, kind.is_dir());
            // Git's own folder holds nothing of the project, so nobody misses it.
            if omission.is_none() || name != ".git" {
                return Some(Ok(Entry {
                    place,
                    kind,
                    omission,
                }));
            }
        }
    }
}

/// A folder ends in `/`.
impl fmt::Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if self.kind.is_dir() { "/" } else { "" };
        write!(f, "{}{end}", self.place)
    }
}
