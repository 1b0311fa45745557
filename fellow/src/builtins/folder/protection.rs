//! The parts of the folder that the commands keep out of.

use std::{
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

pub(super) struct Protection {
    /// Protected at any depth.
    names: Vec<OsString>,
    /// From the root, resolved: where an entry is a link, these hold what it leads to.
    paths: Vec<PathBuf>,
}

impl Protection {
    pub(super) fn new(root: &Path, entries: &[PathBuf]) -> Self {
        let name = |entry: &PathBuf| match entry.components().collect::<Vec<_>>()[..] {
            [Component::Normal(name)] => Some(name.to_owned()),
            _ => None,
        };
        Self {
            names: entries.iter().filter_map(name).collect(),
            paths: entries
                .iter()
                .filter_map(|entry| super::resolve(root, entry).ok())
                .collect(),
        }
    }

    /// Letter case is ignored, since many file systems ignore it.
    pub(super) fn covers(&self, path: &Path) -> bool {
        let starts_with = |protected: &PathBuf| {
            let mut parts = path.iter();
            protected
                .iter()
                .all(|a| parts.next().is_some_and(|b| a.eq_ignore_ascii_case(b)))
        };
        path.iter().any(|part| {
            self.names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(part))
        }) || self.paths.iter().any(starts_with)
    }
}
