//! The workspace's folder: what a path in it means, and whether it may be used.

mod file;
mod problem;
mod protection;
mod walk;

use std::{
    fmt, io,
    path::{Component, Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use cap_std::{ambient_authority, fs::Dir};

#[cfg(feature = "code")]
pub(super) use file::decoding;
pub(super) use problem::{PathError, Problem};
use protection::Protection;
pub(super) use walk::Entry;

/// No system takes a longer path, and resolving one takes a look-up for each of its parts.
const MAX_PATH_BYTES: usize = 4096;

pub(super) struct Folder {
    /// Every file is opened through this, so a link that appears after a check leads nowhere either.
    dir: Dir,
    root: PathBuf,
    protection: Protection,
    editing: Mutex<()>,
}

/// A path that is inside the folder and not protected. Nothing need be there.
pub(super) struct Place<'a> {
    folder: &'a Folder,
    /// From the root, and empty for the root itself.
    path: PathBuf,
}

impl Folder {
    pub(super) fn open(dir: &Path, protected: &[PathBuf]) -> io::Result<Self> {
        let root = dir.canonicalize()?;
        Ok(Self {
            dir: Dir::open_ambient_dir(&root, ambient_authority())?,
            protection: Protection::new(&root, protected),
            editing: Mutex::default(),
            root,
        })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Where a model's path leads, through any links.
    pub(super) fn place(&self, given: &str) -> Result<Place<'_>, PathError> {
        self.admit(given, resolve(&self.root, Path::new(given)))
    }

    /// As [`place`](Self::place), but a link at the end stands for itself.
    pub(super) fn place_of_name(&self, given: &str) -> Result<Place<'_>, PathError> {
        let path = Path::new(given);
        match path.parent().zip(path.file_name()) {
            // The root's own parent is outside.
            Some((parent, name)) if resolve(&self.root, path).ok() != Some(PathBuf::new()) => self
                .admit(
                    given,
                    resolve(&self.root, parent).map(|parent| parent.join(name)),
                ),
            _ => self.place(given),
        }
    }

    fn admit(&self, given: &str, path: Result<PathBuf, Problem>) -> Result<Place<'_>, PathError> {
        match path {
            Ok(path) if self.protection.covers(&path) => Err(Problem::Protected.at(given)),
            Ok(path) => Ok(Place { folder: self, path }),
            Err(problem) => Err(problem.at(given)),
        }
    }

    /// Held from reading a file to writing it, so that of two edits at once neither is lost.
    pub(super) fn lock_for_editing(&self) -> MutexGuard<'_, ()> {
        self.editing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The path from the root, without links or `..`. Its last parts may not exist yet.
fn resolve(root: &Path, given: &Path) -> Result<PathBuf, Problem> {
    if given.as_os_str().len() > MAX_PATH_BYTES {
        return Err(Problem::LongPath(MAX_PATH_BYTES));
    }
    let whole = root.join(given);
    let (existing, missing) = whole
        .ancestors()
        .find_map(|start| Some((start.canonicalize().ok()?, whole.strip_prefix(start).ok()?)))
        .ok_or(Problem::Outside)?;
    let inside = existing.strip_prefix(root).map_err(|_| Problem::Outside)?;
    if missing
        .components()
        .any(|part| part == Component::ParentDir)
    {
        return Err(Problem::Missing);
    }
    // What did not resolve must be truly absent, or it could be a link to somewhere unchecked.
    match missing
        .iter()
        .next()
        .map(|first| existing.join(first).symlink_metadata())
    {
        Some(Ok(_)) => return Err(Problem::BrokenLink),
        Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    let mut path = inside.to_owned();
    path.extend(missing);
    Ok(path)
}

impl Place<'_> {
    /// The path from the root. It starts with `.`, so no program takes it for an option.
    pub(super) fn path(&self) -> PathBuf {
        Path::new(".").join(&self.path)
    }

    pub(super) fn name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub(super) fn error(&self, problem: impl Into<Problem>) -> PathError {
        problem.into().at(&self.to_string())
    }
}

/// The path from the root, on one line, with `/` on every system.
impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.as_os_str().is_empty() {
            return f.write_str(".");
        }
        self.path
            .to_string_lossy()
            .chars()
            .try_for_each(|c| match c {
                std::path::MAIN_SEPARATOR => f.write_str("/"),
                c if c.is_control() => write!(f, "{}", c.escape_default()),
                c => write!(f, "{c}"),
            })
    }
}
