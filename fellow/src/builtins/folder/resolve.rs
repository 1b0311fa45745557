//! Where a path leads.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Component, Path, PathBuf},
};

use unicode_normalization::UnicodeNormalization;

use super::problem::Problem;

/// No system takes a longer path, and resolving one takes a look-up for each of its parts.
const MAX_PATH_BYTES: usize = 4096;

/// The path from the root, without links or `..`. Its last parts may not exist yet.
pub(super) fn resolve(root: &Path, given: &Path) -> Result<PathBuf, Problem> {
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
    if let Some(first) = missing.iter().next() {
        match existing.join(first).symlink_metadata() {
            Ok(_) => return Err(Problem::BrokenLink),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            Err(_) => {}
        }
    }
    let mut path = inside.to_owned();
    path.extend(missing);
    Ok(path)
}

/// Refuses a resolved path whose first missing part is likely not meant as a new name: a shell's
/// word for a home folder, or a name that is there in another Unicode form.
pub(super) fn check_new_part(root: &Path, path: &Path) -> Result<(), Problem> {
    let is_missing = |part: &&Path| root.join(part).symlink_metadata().is_err();
    let Some(first) = path.ancestors().take_while(is_missing).last() else {
        return Ok(());
    };
    let name = first.file_name().unwrap_or_default();
    let parent = first.parent().unwrap_or(first);
    let starts_like_home = parent == "" && name.as_encoded_bytes().starts_with(b"~");
    if starts_like_home && (name == "~" || first != path) {
        return Err(Problem::Home);
    }
    let normal = |name: &OsStr| name.to_string_lossy().nfkc().collect::<String>();
    let wanted = normal(name);
    let twin = fs::read_dir(root.join(parent))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name())
        .find(|other| other != name && normal(other) == wanted);
    match twin {
        Some(twin) => Err(Problem::LookAlike(parent.join(twin))),
        None => Ok(()),
    }
}
