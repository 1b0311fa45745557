//! Maps ids to file names, one to one, on every file system.

use std::path::Path;

use percent_encoding::{
    AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode, percent_encode_byte,
};

use crate::error::Error;

const EXTENSION: &str = ".jsonl";
const MAX_STEM_LENGTH: usize = 240;

/// All but `a-z`, `0-9`, `_` and `-`. Capitals are encoded too, since some file systems ignore case.
const ENCODED: &AsciiSet = &{
    let mut set = NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    let mut capital = b'A';
    while capital <= b'Z' {
        set = set.add(capital);
        capital += 1;
    }
    set
};

pub(super) fn file_name(id: &str) -> Result<String, Error> {
    // Of an id that is too long, no more is encoded than shows that.
    let start = &id.as_bytes()[..id.len().min(MAX_STEM_LENGTH + 1)];
    let mut stem = percent_encode(start, ENCODED).to_string();
    if is_windows_device(id) {
        stem.replace_range(..1, percent_encode_byte(id.as_bytes()[0]));
    }
    if !(1..=MAX_STEM_LENGTH).contains(&stem.len()) {
        return Err(Error::setup(format!(
            "a conversation's id must have 1 to {MAX_STEM_LENGTH} bytes, where each byte other \
             than a-z, 0-9, _ and - counts as three"
        )));
    }
    Ok(stem + EXTENSION)
}

/// The id that is stored under this file's name, unless the file is somebody else's.
pub(super) fn id_of_path(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?;
    let stem = name.strip_suffix(EXTENSION)?;
    let id = percent_decode_str(stem).decode_utf8().ok()?;
    if file_name(&id).ok()? != name {
        return None;
    }
    Some(id.into_owned())
}

fn is_windows_device(id: &str) -> bool {
    let numbered = id.strip_suffix(|last: char| last.is_ascii_digit());
    matches!(id, "con" | "prn" | "aux" | "nul") || matches!(numbered, Some("com" | "lpt"))
}
