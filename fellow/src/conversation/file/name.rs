//! Maps ids to file names, one to one, on every file system.

use crate::error::Error;

const EXTENSION: &str = ".jsonl";
const MAX_STEM_LENGTH: usize = 240;

/// Percent-encodes all but `a-z`, `0-9`, `_` and `-`. Capitals are encoded too, since some file
/// systems ignore case.
pub(super) fn file_name(id: &str) -> Result<String, Error> {
    let mut stem = String::new();
    for (index, byte) in id.bytes().enumerate().take(MAX_STEM_LENGTH + 1) {
        let plain = matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
        if plain && !(index == 0 && is_windows_device(id)) {
            stem.push(byte.into());
        } else {
            stem += &format!("%{byte:02X}");
        }
    }
    if !(1..=MAX_STEM_LENGTH).contains(&stem.len()) {
        return Err(Error::setup(format!(
            "a conversation's id must have 1 to {MAX_STEM_LENGTH} bytes, where each byte other \
             than a-z, 0-9, _ and - counts as three"
        )));
    }
    Ok(stem + EXTENSION)
}

/// The id that is stored under this name, unless the file is somebody else's.
pub(super) fn id_of(name: &str) -> Option<String> {
    let mut pieces = name.strip_suffix(EXTENSION)?.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (hex, plain) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend(plain.bytes());
    }
    String::from_utf8(bytes)
        .ok()
        .filter(|id| file_name(id).is_ok_and(|own| own == name))
}

fn is_windows_device(id: &str) -> bool {
    let numbered = id.strip_suffix(|last: char| last.is_ascii_digit());
    matches!(id, "con" | "prn" | "aux" | "nul") || matches!(numbered, Some("com" | "lpt"))
}
