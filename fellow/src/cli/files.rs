//! How the binary keeps files: where its own folders are, writing whole, locking and comparing.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::os;
use crate::error::Error;

/// A larger file is no source text, so its size and time stand for its content.
const MAX_HASHED_BYTES: u64 = 4 << 20;

/// Where trust is recorded.
pub(super) fn data_folder() -> Option<PathBuf> {
    own_folder("FELLOW_DATA_DIR", dirs::data_local_dir())
}

/// Where custom code is built.
pub(super) fn cache_folder() -> Option<PathBuf> {
    own_folder("FELLOW_CACHE_DIR", dirs::cache_dir())
}

fn own_folder(variable: &str, standard: Option<PathBuf>) -> Option<PathBuf> {
    let chosen = env::var_os(variable).and_then(|folder| std::path::absolute(folder).ok());
    chosen.or_else(|| Some(standard?.join("fellow")))
}

pub(super) fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::setup(format!("cannot {verb} {}: {error}", path.display()))
}

/// Makes the folder that a file is to be in.
pub(super) fn make_parent(file: &Path) -> Result<&Path, Error> {
    let parent = file
        .parent()
        .filter(|parent| *parent != "")
        .unwrap_or(Path::new("."));
    fs::create_dir_all(parent).map_err(cannot("make the folder", parent))?;
    Ok(parent)
}

/// Replaces a file in one step, so that a crash leaves the old one or the new one.
pub(super) fn write(path: &Path, text: &str) -> Result<(), Error> {
    let mut file = tempfile::Builder::new();
    os::share(&mut file);
    replace(&file, path, text)
}

/// Like [`write`], for the owner's eyes alone.
pub(super) fn write_private(path: &Path, text: &str) -> Result<(), Error> {
    replace(&tempfile::Builder::new(), path, text)
}

fn replace(file: &tempfile::Builder<'_, '_>, path: &Path, text: &str) -> Result<(), Error> {
    let failed = cannot("write", path);
    // Renaming would put a file in the place of a device, such as /dev/null.
    if fs::metadata(path).is_ok_and(|there| !there.is_file()) {
        return fs::write(path, text).map_err(failed);
    }
    let mut file = file.tempfile_in(make_parent(path)?).map_err(&failed)?;
    file.write_all(text.as_bytes()).map_err(&failed)?;
    file.persist(path)
        .map(drop)
        .map_err(|error| failed(error.error))
}

/// Leaves a file that already has this text alone, since cargo and editors go by its time.
pub(super) fn write_if_changed(path: &Path, text: &str) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        Ok(())
    } else {
        write(path, text)
    }
}

pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::from);
    write(path, &(text.map_err(cannot("write", path))? + "\n"))
}

/// One of the binary's own records. One that is damaged counts as missing.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Opens a file to add to it, or to lock it.
pub(super) fn open_to_append(path: &Path) -> Result<File, Error> {
    make_parent(path)?;
    File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(path)
        .map_err(cannot("open", path))
}

/// Waits for this lock, which is held until the file is dropped.
pub(super) fn lock(path: &Path) -> Result<File, Error> {
    let file = open_to_append(path)?;
    file.lock().map_err(cannot("lock", path))?;
    Ok(file)
}

pub(super) fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let add = |all: Sha256, part| all.chain_update(Sha256::digest(part));
    let hash = parts.into_iter().fold(Sha256::new(), add).finalize();
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The files at or under a path. Hidden ones, such as an editor's, are never built.
pub(super) fn files_under(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false)
        .hidden(true)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp);
    walk.build()
        .flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.is_file())
}

/// A value that changes whenever a file at or under these paths is added, changed or removed.
pub(super) fn fingerprint<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    digest(
        paths
            .into_iter()
            .flat_map(|path| files_under(path))
            .flat_map(|file| {
                let content = match fs::metadata(&file) {
                    Ok(large) if large.len() > MAX_HASHED_BYTES => {
                        format!("{} {:?}", large.len(), large.modified().ok()).into_bytes()
                    }
                    _ => fs::read(&file).unwrap_or_else(|error| error.to_string().into_bytes()),
                };
                [file.into_os_string().into_encoded_bytes(), content]
            }),
    )
}
