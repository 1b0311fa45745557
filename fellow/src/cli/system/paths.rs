//! Where a path leads, whether or not anything is there yet.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The absolute path without `.` and `..`, by its text alone.
pub(in crate::cli) fn as_written(path: &Path) -> PathBuf {
    follow(path, &mut 0)
}

/// The absolute path through every link, even one whose target is missing.
pub(in crate::cli) fn resolved(path: &Path) -> PathBuf {
    let mut links_left = MAX_LINKS;
    follow(path, &mut links_left)
}

fn follow(path: &Path, links_left: &mut usize) -> PathBuf {
    let mut reached = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(reached.pop()),
            part => reached.push(part),
        }
        if *links_left > 0
            && let Ok(target) = fs::read_link(&reached)
        {
            *links_left -= 1;
            reached.pop();
            reached = follow(&reached.join(target), links_left);
        }
    }
    reached
}
