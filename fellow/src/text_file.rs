//! Reads a file as text, however an editor saved it.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memchr;

/// The limit of [`read`].
#[cfg(feature = "yaml")]
pub(crate) const MAX_BYTES: usize = 1 << 20;

/// Drops a byte order mark, turns UTF-16 into UTF-8 if the mark says that it is, and ends every
/// line in LF. Bytes that are not UTF-8 stay as they are.
pub(crate) fn decoding(bytes: impl Read) -> impl Read {
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    LineFeeds {
        text,
        is_after_cr: false,
    }
}

/// The text of a small file, which must be valid.
#[cfg(feature = "yaml")]
pub(crate) fn read(path: &std::path::Path) -> Result<String, crate::Error> {
    let unreadable =
        |why: &str| crate::Error::setup(format!("cannot read {}: {why}", path.display()));
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&error.to_string()))?;
    if bytes.len() > MAX_BYTES {
        return Err(unreadable("it is larger than the limit of 1 MiB"));
    }
    match io::read_to_string(decoding(&bytes[..])) {
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => Err(unreadable(
            "it is not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8",
        )),
    }
}

/// Gives LF for CRLF, and for a CR alone.
struct LineFeeds<R> {
    text: R,
    is_after_cr: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(buffer)?;
            let needs_change = self.is_after_cr || memchr(b'\r', &buffer[..count]).is_some();
            if count == 0 || !needs_change {
                return Ok(count);
            }
            let mut kept = 0;
            for index in 0..count {
                let byte = buffer[index];
                let completes_crlf = byte == b'\n' && self.is_after_cr;
                self.is_after_cr = byte == b'\r';
                if !completes_crlf {
                    buffer[kept] = if self.is_after_cr { b'\n' } else { byte };
                    kept += 1;
                }
            }
            // To give nothing would mean the end.
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}
