//! One pass over JSON text, before a parser sees it: the limits, and the slips of spelling.

use std::{borrow::Cow, fmt, ops::Range};

pub(super) const MAX_BYTES: usize = 8 << 20;
pub(crate) const MAX_DEPTH: usize = 64;
/// A parsed value takes about 80 bytes, so this keeps a parsed text within 20 times its size.
const BYTES_PER_VALUE: usize = 4;
/// An array or object takes as much memory as this many plain values.
const VALUES_PER_CONTAINER: usize = 5;
/// A shorter text may hold as many values as one of this length.
const LEAST_COUNTED_BYTES: usize = 1 << 20;

/// Why a text holds no JSON. It displays as advice to the model.
#[derive(Debug)]
pub(crate) enum Unreadable {
    TooLarge,
    TooDeep,
    TooManyValues,
    CutOff,
    Syntax(serde_json::Error),
    /// It is JSON, but says two things. The error tells how.
    Ambiguous(serde_json::Error),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => {
                let megabytes = MAX_BYTES >> 20;
                write!(f, "are larger than {megabytes} MB. Send smaller pieces.")
            }
            Self::TooDeep => write!(f, "are nested more than {MAX_DEPTH} levels deep."),
            Self::TooManyValues => f.write_str("hold too many values. Send smaller pieces."),
            Self::CutOff => f.write_str(
                "were cut off: the JSON is not complete. Send smaller pieces, in several calls.",
            ),
            Self::Syntax(error) => write!(f, "are not valid JSON: {error}. Send one JSON object."),
            Self::Ambiguous(error) => write!(
                f,
                "are not valid: {error}. Send one JSON object, and make one call for each."
            ),
        }
    }
}

/// How many more values may be parsed.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub(crate) fn for_text(text: &str) -> Self {
        Self(text.len().max(LEAST_COUNTED_BYTES) / BYTES_PER_VALUE)
    }

    fn spend(&mut self, token: Token) -> Result<(), Unreadable> {
        let values = match token {
            Token::Open => VALUES_PER_CONTAINER,
            Token::Text | Token::Number | Token::Word => 1,
            Token::Close | Token::Comma | Token::Other => 0,
        };
        self.0 = self
            .0
            .checked_sub(values)
            .ok_or(Unreadable::TooManyValues)?;
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Open,
    Close,
    Comma,
    Text,
    Number,
    Word,
    Other,
}

/// The tokens of a text that need not be valid, without the space between them.
fn tokens(text: &str) -> impl Iterator<Item = (Token, Range<usize>)> {
    let bytes = text.as_bytes();
    let end_of_run = move |from: usize, belongs: fn(&u8) -> bool| {
        from + bytes[from..].iter().take_while(|b| belongs(b)).count()
    };
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end_of_run(end, u8::is_ascii_whitespace);
        let token = match bytes.get(start)? {
            b'{' | b'[' => Token::Open,
            b'}' | b']' => Token::Close,
            b',' => Token::Comma,
            b'"' => Token::Text,
            b'-' | b'0'..=b'9' => Token::Number,
            b'a'..=b'z' => Token::Word,
            _ => Token::Other,
        };
        end = match token {
            Token::Text => end_of_string(bytes, start + 1),
            Token::Number => end_of_run(start, |b| b.is_ascii_digit() || b"+-.eE".contains(b)),
            Token::Word => end_of_run(start, u8::is_ascii_lowercase),
            _ => start + 1,
        };
        Some((token, start..end))
    })
}

fn end_of_string(bytes: &[u8], mut at: usize) -> usize {
    while let Some(&byte) = bytes.get(at) {
        at += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            return at;
        }
    }
    bytes.len()
}

/// The numbers of a text as they are spelled, in order.
pub(super) fn numerals(text: &str) -> impl Iterator<Item = &str> {
    tokens(text)
        .filter(|(token, _)| *token == Token::Number)
        .map(|(_, range)| &text[range])
}

/// Whether a text is too short to hold more values than are allowed.
pub(super) fn is_short(text: &str) -> bool {
    text.len() <= LEAST_COUNTED_BYTES / BYTES_PER_VALUE / VALUES_PER_CONTAINER
}

/// Whether a text can be parsed in memory that is in proportion to its length.
#[cfg(any(feature = "mcp", feature = "transport"))]
pub(crate) fn is_sparse_enough(text: &str) -> bool {
    let mut allowance = Allowance::for_text(text);
    is_short(text) || tokens(text).all(|(token, _)| allowance.spend(token).is_ok())
}

/// Checks the limits, drops trailing commas, and escapes the control characters in strings.
pub(super) fn tidy<'a>(
    text: &'a str,
    max_depth: usize,
    allowance: &mut Allowance,
) -> Result<Cow<'a, str>, Unreadable> {
    if text.len() > MAX_BYTES {
        return Err(Unreadable::TooLarge);
    }
    let mut edits = Edits::of(text);
    let mut depth = 0usize;
    let mut previous = Token::Other;
    let mut comma_after_value = None;
    for (token, range) in tokens(text) {
        allowance.spend(token)?;
        match token {
            Token::Open if depth == max_depth => return Err(Unreadable::TooDeep),
            Token::Open => depth += 1,
            Token::Close => {
                depth = depth.saturating_sub(1);
                if let Some(comma) = comma_after_value {
                    edits.replace_byte(comma, " ");
                }
            }
            Token::Text => edits.escape_control_characters(range.clone()),
            _ => {}
        }
        comma_after_value = match (previous, token) {
            (Token::Open | Token::Comma, _) => None,
            (_, Token::Comma) => Some(range.start),
            _ => None,
        };
        previous = token;
    }
    Ok(edits.finish())
}

/// A text that is copied only once something in it is replaced.
struct Edits<'a> {
    text: &'a str,
    edited: String,
    copied: usize,
}

impl<'a> Edits<'a> {
    fn of(text: &'a str) -> Self {
        Self {
            text,
            edited: String::new(),
            copied: 0,
        }
    }

    fn replace_byte(&mut self, at: usize, with: &str) {
        self.edited.extend([&self.text[self.copied..at], with]);
        self.copied = at + 1;
    }

    fn escape_control_characters(&mut self, string: Range<usize>) {
        let mut is_escaped = false;
        for at in string {
            let byte = self.text.as_bytes()[at];
            // After a backslash it has no one meaning, and stays an error.
            if byte < b' ' && !is_escaped {
                self.replace_byte(at, &format!("\\u{byte:04x}"));
            }
            is_escaped = byte == b'\\' && !is_escaped;
        }
    }

    fn finish(self) -> Cow<'a, str> {
        if self.copied == 0 {
            return Cow::Borrowed(self.text);
        }
        Cow::Owned(self.edited + &self.text[self.copied..])
    }
}
