//! A text file's bytes, searched and changed without being decoded.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use memchr::{memchr2_iter, memmem::Finder};

use super::rewrite::{Line, Rewrite};

/// Positions count in `plain`, so they mean the same whatever the line ends are.
pub(super) struct Document<'a> {
    bom: &'a [u8],
    body: &'a [u8],
    encoding: &'static Encoding,
    /// The body, with LF for each CRLF and each CR.
    plain: Vec<u8>,
    /// Where each LF is.
    line_ends: Vec<usize>,
    /// Those of them that were a CRLF.
    crlfs: Vec<usize>,
}

impl<'a> Document<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (bom, body) = bytes.split_at(bom_length);
        let cr = encode("\r", encoding);
        let lf = encode("\n", encoding);
        let unit = lf.len();
        let mut plain = Vec::with_capacity(body.len());
        let mut line_ends = Vec::new();
        let mut crlfs = Vec::new();
        let mut start = 0;
        for found in memchr2_iter(b'\r', b'\n', body) {
            let end = found - found % unit;
            let rest = &body[end..];
            if end < start || !(rest.starts_with(&cr) || rest.starts_with(&lf)) {
                continue;
            }
            plain.extend_from_slice(&body[start..end]);
            start = end + unit;
            if rest.starts_with(&cr) && rest[unit..].starts_with(&lf) {
                crlfs.push(plain.len());
                start += unit;
            }
            line_ends.push(plain.len());
            plain.extend_from_slice(&lf);
        }
        plain.extend_from_slice(&body[start..]);
        Self {
            bom,
            body,
            encoding,
            plain,
            line_ends,
            crlfs,
        }
    }

    pub(super) fn has_invalid_bytes(&self) -> bool {
        self.encoding.decode_without_bom_handling(self.body).1
    }

    /// The text, with LF line ends and with its secrets.
    pub(super) fn text(&self) -> std::borrow::Cow<'_, str> {
        self.encoding.decode_without_bom_handling(&self.plain).0
    }

    pub(super) fn whole(&self) -> Range<usize> {
        0..self.plain.len()
    }

    /// Where a text with LF line ends is, without overlaps.
    pub(super) fn matches(&self, text: &str) -> Vec<Range<usize>> {
        let wanted = encode(text, self.encoding);
        let starts = occurrences(&self.plain, &wanted, self.unit(), wanted.len());
        starts.map(|start| start..start + wanted.len()).collect()
    }

    /// The line of each match, if there is more than one. One that overlaps the first counts too.
    pub(super) fn lines_if_ambiguous(
        &self,
        matches: &[Range<usize>],
        text: &str,
    ) -> Option<Vec<usize>> {
        let wanted = encode(text, self.encoding);
        let starts: Vec<_> = match matches {
            [_] => occurrences(&self.plain, &wanted, self.unit(), self.unit())
                .take(2)
                .collect(),
            _ => matches.iter().map(|found| found.start).collect(),
        };
        if starts.len() < 2 {
            return None;
        }
        Some(starts.into_iter().map(|at| self.line_at(at) + 1).collect())
    }

    /// The file's bytes, with the same change made in each of these ranges.
    pub(super) fn edited(&self, ranges: &[Range<usize>], rewrite: &Rewrite<'_>) -> Vec<u8> {
        let mut bytes = self.bom.to_vec();
        let mut done = 0;
        for range in ranges {
            bytes.extend_from_slice(self.original(done..range.start));
            let first = self.line_at(range.start);
            let start_of = |line: usize| match line.checked_sub(1) {
                None => range.start,
                Some(before) => self
                    .line_ends
                    .get(first + before)
                    .map_or(range.end, |end| range.end.min(end + self.unit())),
            };
            for line in &rewrite.lines {
                match *line {
                    Line::Kept(old) => {
                        bytes.extend_from_slice(self.original(start_of(old)..start_of(old + 1)));
                    }
                    Line::New { text, near } => {
                        let text = if bytes == self.bom && !self.bom.is_empty() {
                            text.trim_start_matches('\u{feff}')
                        } else {
                            text
                        };
                        bytes.extend(self.styled(text, first + near));
                    }
                }
            }
            done = range.end;
        }
        bytes.extend_from_slice(self.original(done..self.plain.len()));
        bytes
    }

    /// A new line, ending as the line with this index does. A file of one line has no style yet.
    fn styled(&self, line: &str, like: usize) -> Vec<u8> {
        let model = self.line_ends.get(like).or(self.line_ends.last());
        let Some((content, model)) = line.strip_suffix('\n').zip(model) else {
            return encode(line, self.encoding);
        };
        let mut bytes = encode(content.strip_suffix('\r').unwrap_or(content), self.encoding);
        bytes.extend_from_slice(self.original(*model..model + self.unit()));
        bytes
    }

    /// A CR goes with its LF.
    fn original(&self, range: Range<usize>) -> &[u8] {
        let in_body = |at| at + self.unit() * self.crlfs.partition_point(|end| *end < at);
        &self.body[in_body(range.start)..in_body(range.end)]
    }

    fn line_at(&self, position: usize) -> usize {
        self.line_ends.partition_point(|end| *end < position)
    }

    fn unit(&self) -> usize {
        if self.encoding == UTF_8 { 1 } else { 2 }
    }
}

/// encoding_rs reads UTF-16, but does not write it.
fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.as_bytes().to_vec(),
    }
}

/// Where `wanted` starts on a multiple of `unit`, each at least `step` after the one before.
fn occurrences<'a>(
    bytes: &'a [u8],
    wanted: &'a [u8],
    unit: usize,
    step: usize,
) -> impl Iterator<Item = usize> + 'a {
    let finder = Finder::new(wanted);
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let at = from + finder.find(bytes.get(from..)?)?;
            from = at + 1;
            if at % unit == 0 {
                from = from.max(at + step);
                return Some(at);
            }
        }
    })
}
