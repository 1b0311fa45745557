//! Reads a small text file, however an editor saved it.

use std::{fs::File, io::Read, path::Path};

use crate::error::Error;

pub(crate) const MAX_BYTES: usize = 1 << 20;

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark.
pub(crate) fn read(path: &Path) -> Result<String, Error> {
    let unreadable = |why: &str| Error::setup(format!("cannot read {}: {why}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&error.to_string()))?;
    if bytes.len() > MAX_BYTES {
        return Err(unreadable("it is larger than the limit of 1 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(unreadable(
            "it is not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8",
        )),
    }
}
