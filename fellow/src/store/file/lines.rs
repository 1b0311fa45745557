//! Finds the records in a JSON Lines file.

use std::{
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Seek, SeekFrom},
};

use serde::de::IgnoredAny;

/// Where a record was last seen, so that a later scan need not start at the top.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bookmark {
    pub(super) position: u64,
    offset: u64,
    hash: u64,
}

impl Bookmark {
    pub(super) fn new(position: u64, offset: u64, record: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        record.hash(&mut hasher);
        Self {
            position,
            offset,
            hash: hasher.finish(),
        }
    }
}

/// Where the records of a file end.
#[derive(Default)]
pub(super) struct End {
    pub(super) count: u64,
    pub(super) offset: u64,
    pub(super) lacks_newline: bool,
    pub(super) last: Option<Bookmark>,
}

/// Shows each record with its position, from `bookmark` if that still holds and else from the top.
pub(super) fn scan(
    file: &File,
    bookmark: Option<Bookmark>,
    mut visit: impl FnMut(u64, &[u8]),
) -> io::Result<End> {
    let mut reader = BufReader::with_capacity(64 << 10, file);
    let mut line = Vec::new();
    let mut last_line = Vec::new();
    let mut end = End::default();
    let mut last_offset = None;
    if let Some(Bookmark {
        position,
        offset,
        hash,
    }) = bookmark
    {
        reader.seek(SeekFrom::Start(offset))?;
        reader.read_until(b'\n', &mut line)?;
        if Bookmark::new(position, offset, record(&line)).hash == hash {
            end.count = position;
            end.offset = offset;
        }
    }
    reader.seek(SeekFrom::Start(end.offset))?;
    while !end.lacks_newline {
        line.clear();
        let length = reader.read_until(b'\n', &mut line)? as u64;
        let is_ended = line.ends_with(b"\n");
        if !is_ended && is_torn(record(&line)) {
            break;
        }
        if !record(&line).is_empty() {
            visit(end.count, record(&line));
            end.count += 1;
            last_offset = Some(end.offset);
            std::mem::swap(&mut line, &mut last_line);
        }
        end.offset += length;
        end.lacks_newline = !is_ended;
    }
    end.last = last_offset.map(|offset| Bookmark::new(end.count - 1, offset, record(&last_line)));
    Ok(end)
}

/// Whether a last line without its line end is a write that was cut short. One that starts with a
/// whole record may tell of a side effect, unless the zeros after it show that it was never synced.
fn is_torn(line: &[u8]) -> bool {
    let mut records = serde_json::Deserializer::from_slice(line).into_iter::<IgnoredAny>();
    !matches!(records.next(), Some(Ok(_))) || line.get(records.byte_offset()) == Some(&0)
}

/// A line without what editors add to it.
fn record(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(line)
        .trim_ascii()
}
