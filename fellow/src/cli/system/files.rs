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

/// Where trust and runs are recorded.
pub(in crate::cli) fn data_folder() -> Option<PathBuf> {
    own_folder("FELLOW_DATA_DIR", dirs::data_local_dir())
}

/// The place in the data folder for this kind of record about this path.
pub(in crate::cli) fn data_of_project(kind: &str, path: &Path) -> Option<PathBuf> {
    let name = digest([path.as_os_str().as_encoded_bytes()]);
    Some(data_folder()?.join(kind).join(&name[..32]))
}

/// Where the user's own config and secrets are.
pub(in crate::cli) fn config_folder() -> Option<PathBuf> {
    own_folder("FELLOW_CONFIG_DIR", dirs::config_dir())
}

/// Where custom code is built.
pub(in crate::cli) fn cache_folder() -> Option<PathBuf> {
    own_folder("FELLOW_CACHE_DIR", dirs::cache_dir())
}

fn own_folder(variable: &str, standard: Option<PathBuf>) -> Option<PathBuf> {
    let chosen = env::var_os(variable).and_then(|folder| std::path::absolute(folder).ok());
    chosen.or_else(|| Some(standard?.join("fellow")))
}

pub(in crate::cli) fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::setup(format!("cannot {verb} {}: {error}", path.display()))
}

/// Makes the folder that a file is to be in.
pub(in crate::cli) fn make_parent(file: &Path) -> Result<&Path, Error> {
    let parent = file
        .parent()
        .filter(|parent| *parent != "")
        .unwrap_or(Path::new("."));
    fs::create_dir_all(parent).map_err(cannot("make the folder", parent))?;
    Ok(parent)
}

pub(in crate::cli) fn make_private_folder(path: &Path) -> Result<(), Error> {
    os::make_private_folder(path).map_err(cannot("make the folder", path))
}

/// Writes a file where there is nothing yet, not even a link.
pub(in crate::cli) fn write_new(path: &Path, text: &str) -> Result<(), Error> {
    make_parent(path)?;
    match File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(Error::setup(format!(
            "{} already exists, and is left as it is",
            path.display()
        ))),
        written => written.map_err(cannot("write", path)),
    }
}

/// Replaces a file in one step, so that a crash leaves the old one or the new one.
pub(in crate::cli) fn write(path: &Path, text: &str) -> Result<(), Error> {
    let mut file = tempfile::Builder::new();
    os::share(&mut file);
    replace(&file, path, text)
}

/// Like [`write`], for the owner's eyes alone.
pub(in crate::cli) fn write_private(path: &Path, text: &str) -> Result<(), Error> {
    replace(&tempfile::Builder::new(), path, text)
}

fn replace(file: &tempfile::Builder<'_, '_>, path: &Path, text: &str) -> Result<(), Error> {
    let failed = cannot("write", path);
    // Renaming would put a file in the place of a device, such as /dev/null.
    if fs::metadata(path).is_ok_and(|there| !there.is_file()) {
        return fs::write(path, text).map_err(failed);
    }
    let folder = make_parent(path)?;
    let mut file = file.tempfile_in(folder).map_err(&failed)?;
    file.write_all(text.as_bytes()).map_err(&failed)?;
    file.as_file().sync_all().map_err(&failed)?;
    file.persist(path).map_err(|error| failed(error.error))?;
    os::sync_folder(folder).map_err(failed)
}

/// Leaves a file that already has this text alone, since cargo and editors go by its time.
pub(in crate::cli) fn write_if_changed(path: &Path, text: &str) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        Ok(())
    } else {
        write(path, text)
    }
}

/// For the owner's eyes alone.
pub(in crate::cli) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::from);
    write_private(path, &(text.map_err(cannot("write", path))? + "\n"))
}

/// One of the binary's own records. One that is damaged counts as missing.
pub(in crate::cli) fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Opens a private file to add to it, or to lock it.
pub(in crate::cli) fn open_to_append(path: &Path) -> Result<File, Error> {
    make_parent(path)?;
    let mut options = File::options();
    os::create_private(&mut options)
        .create(true)
        .read(true)
        .append(true);
    let file = options.open(path).map_err(cannot("open", path))?;
    os::make_private(&file).map_err(cannot("set the mode of", path))?;
    Ok(file)
}

/// Waits for this lock, which is held until the file is dropped.
pub(in crate::cli) fn lock(path: &Path) -> Result<File, Error> {
    let file = open_to_append(path)?;
    file.lock().map_err(cannot("lock", path))?;
    Ok(file)
}

pub(in crate::cli) fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let add = |all: Sha256, part| all.chain_update(Sha256::digest(part));
    let hash = parts.into_iter().fold(Sha256::new(), add).finalize();
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The files at or under a path. Hidden ones, such as an editor's, are never built.
pub(in crate::cli) fn files_under(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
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
pub(in crate::cli) fn fingerprint<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let files = paths.into_iter().flat_map(|path| files_under(path));
    digest(files.flat_map(|file| {
        let content = content_or_stamp(&file);
        [file.into_os_string().into_encoded_bytes(), content]
    }))
}

fn content_or_stamp(file: &Path) -> Vec<u8> {
    match fs::metadata(file) {
        Ok(large) if large.len() > MAX_HASHED_BYTES => {
            format!("{} {:?}", large.len(), large.modified().ok()).into_bytes()
        }
        _ => fs::read(file).unwrap_or_else(|error| error.to_string().into_bytes()),
    }
}
