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
/// word for a home folder or a variable, or a name that is there in another Unicode form.
pub(super) fn check_new_part(root: &Path, path: &Path) -> Result<(), Problem> {
    let is_missing = |part: &&Path| root.join(part).symlink_metadata().is_err();
    let Some(first) = path.ancestors().take_while(is_missing).last() else {
        return Ok(());
    };
    let name = first.file_name().unwrap_or_default();
    let parent = first.parent().unwrap_or(first);
    let starts_like_home = parent == "" && name.as_encoded_bytes().starts_with(b"~");
    let goes_on = first != path || name.as_encoded_bytes().contains(&b'\\');
    if starts_like_home && (name == "~" || goes_on) {
        return Err(Problem::Home);
    }
    let mut new_names = path.iter().skip(parent.iter().count());
    if parent == "" && goes_on && is_start_elsewhere(&name.to_string_lossy())
        || new_names.any(|name| has_variable(&name.to_string_lossy()))
    {
        return Err(Problem::Unexpanded);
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

/// Whether a path that starts with this name would be absolute to a shell, to Windows or to a browser.
fn is_start_elsewhere(name: &str) -> bool {
    name.starts_with(['$', '%', '`', '\\']) || name.ends_with(':') || name.contains(":\\")
}

/// Whether a name holds `${x}` or `$(x)`, or is `$X` or `%X%`. Web frameworks have names such as `$id`.
fn has_variable(name: &str) -> bool {
    let is_in_capitals = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_uppercase())
            && word
                .chars()
                .all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
    };
    let as_on_windows = name
        .strip_prefix('%')
        .and_then(|rest| rest.strip_suffix('%'));
    name.contains("${")
        || name.contains("$(")
        || name
            .strip_prefix('$')
            .or(as_on_windows)
            .is_some_and(is_in_capitals)
}
