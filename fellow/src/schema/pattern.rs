//! Respells a schema's pattern, which is in ECMAScript's dialect, for Rust's regex engines.

const DIGIT: &str = "0-9";
const NOT_DIGIT: &str = r"\x00-/:-\x{10FFFF}";
const WORD: &str = "0-9A-Z_a-z";
const NOT_WORD: &str = r"\x00-/:-@\[-\^`\{-\x{10FFFF}";
const SPACE: &str =
    r"\t-\r\x20\xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}";
const NOT_SPACE: &str = concat!(
    r"\x00-\x08\x0E-\x1F!-\x9F\xA1-\x{167F}\x{1681}-\x{1FFF}\x{200B}-\x{2027}\x{202A}-\x{202E}",
    r"\x{2030}-\x{205E}\x{2060}-\x{2FFF}\x{3001}-\x{FEFE}\x{FF00}-\x{10FFFF}",
);
const LOOK_AROUNDS: [&str; 4] = ["?=", "?!", "?<=", "?<!"];

/// A pattern in Rust's dialect.
pub(super) struct Respelled {
    pub(super) text: String,
    /// Whether it has look-around or a backreference, which only a backtracking engine takes.
    pub(super) backtracks: bool,
}

pub(super) fn respell(pattern: &str) -> Respelled {
    let mut speller = Speller {
        rest: pattern,
        dot_takes_all: pattern.contains("(?s"),
        done: Respelled {
            text: String::new(),
            backtracks: false,
        },
    };
    while let Some(character) = speller.next() {
        speller.outside_class(character);
    }
    speller.done
}

struct Speller<'a> {
    rest: &'a str,
    dot_takes_all: bool,
    done: Respelled,
}

impl Speller<'_> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn write(&mut self, text: &str) {
        self.done.text.push_str(text);
    }

    fn write_code(&mut self, code: u32) {
        self.write(&format!(r"\x{{{code:X}}}"));
    }

    fn copy_through(&mut self, end: char) {
        while let Some(character) = self.next() {
            self.done.text.push(character);
            if character == end {
                return;
            }
        }
    }

    fn outside_class(&mut self, character: char) {
        match character {
            '\\' => match self.take_class_escape() {
                Some(ranges) => self.write(&format!("[{ranges}]")),
                None => self.escape(),
            },
            '[' if self.skip("^]") => self.write(r"[\x00-\x{10FFFF}]"),
            '[' if self.skip("]") => self.write(r"[^\x00-\x{10FFFF}]"),
            '[' => self.class(),
            '.' if !self.dot_takes_all => self.write(r"[^\n\r\x{2028}\x{2029}]"),
            '{' if !self.is_at_repetition() => self.write(r"\{"),
            '(' => {
                self.done.backtracks |= LOOK_AROUNDS.iter().any(|open| self.rest.starts_with(open));
                self.write("(");
            }
            plain => self.done.text.push(plain),
        }
    }

    fn is_at_repetition(&self) -> bool {
        let is_count = |character: char| character.is_ascii_digit() || character == ',';
        self.rest.starts_with(|first: char| first.is_ascii_digit())
            && self.rest.trim_start_matches(is_count).starts_with('}')
    }

    fn class(&mut self) {
        self.write("[");
        while let Some(character) = self.next() {
            match character {
                ']' => return self.write("]"),
                '\\' if self.skip("b") => self.write_code(8),
                '\\' => match self.take_class_escape() {
                    Some(ranges) => {
                        self.write(ranges);
                        if self.skip("-") {
                            self.write(r"\-");
                        }
                    }
                    None => self.escape(),
                },
                '-' if self.is_at_class_escape() => self.write(r"\-"),
                '[' if self.is_at_named_class() => {
                    self.write("[");
                    self.copy_through(']');
                }
                // Rust reads these as operations on classes.
                '[' | '&' | '~' => self.write_code(character.into()),
                plain => self.done.text.push(plain),
            }
        }
    }

    fn is_at_named_class(&self) -> bool {
        let name = self.rest.strip_prefix(':').and_then(|r| r.split_once(":]"));
        name.is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_lowercase()))
    }

    fn is_at_class_escape(&self) -> bool {
        self.rest.strip_prefix('\\').and_then(ranges_of).is_some()
    }

    fn take_class_escape(&mut self) -> Option<&'static str> {
        let ranges = ranges_of(self.rest)?;
        self.next();
        Some(ranges)
    }

    /// What follows a backslash, where it stands for no class.
    fn escape(&mut self) {
        let Some(character) = self.next() else {
            return self.write("\\");
        };
        match character {
            '0' => self.write_code(0),
            'c' if self.rest.starts_with(|c: char| c.is_ascii_alphabetic()) => {
                let letter = self.next().map_or(0, u32::from);
                self.write_code(letter % 32);
            }
            'p' | 'P' | 'u' | 'x' if self.rest.starts_with('{') => {
                self.write(&format!("\\{character}"));
                self.copy_through('}');
            }
            // Python's name for the end of the text.
            'Z' => self.write(r"\z"),
            letter if letter.is_ascii_alphanumeric() => {
                self.done.backtracks |= letter == 'k' || letter.is_ascii_digit();
                self.write(&format!("\\{letter}"));
            }
            literal => self.write_code(literal.into()),
        }
    }
}

/// The ranges of the class that the text after a backslash starts with.
fn ranges_of(escaped: &str) -> Option<&'static str> {
    Some(match escaped.bytes().next()? {
        b'd' => DIGIT,
        b'D' => NOT_DIGIT,
        b'w' => WORD,
        b'W' => NOT_WORD,
        b's' => SPACE,
        b'S' => NOT_SPACE,
        _ => return None,
    })
}

/// A compiled pattern.
pub(super) struct Pattern {
    pub(super) source: String,
    regex: Regex,
}

enum Regex {
    /// It is quick to compile and takes long repetitions, but has no look-around, backreferences or
    /// Unicode classes.
    Small(regex_lite::Regex),
    #[cfg(feature = "json-schema")]
    Full(fancy_regex::Regex),
}

impl Pattern {
    pub(super) fn new(source: &str) -> Result<Self, String> {
        let respelled = respell(source).text;
        let regex = match regex_lite::Regex::new(&respelled) {
            Ok(small) => Ok(Regex::Small(small)),
            #[cfg(feature = "json-schema")]
            Err(_) => fancy_regex::Regex::new(&respelled).map(Regex::Full),
            #[cfg(not(feature = "json-schema"))]
            Err(error) => Err(format!(
                "{error}. Look-around, backreferences and Unicode classes need fellow's feature \
                 `json-schema`"
            )),
        };
        Ok(Self {
            regex: regex.map_err(|why| format!("the pattern {source} cannot be read: {why}"))?,
            source: source.to_owned(),
        })
    }

    /// A text that takes too many steps of backtracking does not match.
    pub(super) fn is_match(&self, text: &str) -> bool {
        match &self.regex {
            Regex::Small(regex) => regex.is_match(text),
            #[cfg(feature = "json-schema")]
            Regex::Full(regex) => regex.is_match(text).unwrap_or(false),
        }
    }
}
