//! What the protected files hold, so that it can be hidden wherever else it turns up.
//!
//! Most of such a file is ordinary, as `PORT=8080` is, and hiding that everywhere would garble the
//! project. So only a value that looks like a secret is hidden in every text. A whole line is
//! hidden only in a program's output, since a program is the one thing that can read the file.

use std::{collections::HashSet, fs::File, io::Read, path::Path, sync::LazyLock};

use regex_lite::Regex;

use crate::{
    builtins::folder::{Stamp, Survey},
    scrub::{HIDDEN, is_plain_word},
    text_file::decoding,
};

const MAX_READ_BYTES: u64 = 8 << 20;
/// Settings are short. What comes after this much, in the larger files, is data.
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
const MAX_VALUES: usize = 2000;
/// A shorter line, such as `return None`, is in many files.
const MIN_LINE_BYTES: usize = 16;
const MIN_ASSIGNMENT_BYTES: usize = 8;
/// How long the file's name and line number can be, which `grep` puts before a line.
const MAX_PREFIX_BYTES: usize = 300;
const MIN_RANDOM_CHARACTERS: usize = 16;
/// In these, a value without quotes is an expression.
const CODE_EXTENSIONS: [&str; 14] = [
    "c", "cpp", "cs", "go", "java", "js", "jsx", "kt", "php", "py", "rb", "rs", "ts", "tsx",
];

static NAMED_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?:secret\w*|key|token|pass(?:word|wd|phrase)?|pwd|auth(?:orization)?|cookie|"access|"refresh)"#;
    let value = r#"(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'][^\n"]*))"#;
    compile(&format!(r#"(?i){name}["']?[ \t]*[=:][ \t]*{value}"#))
});
static URL_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| compile(r"://(?:[^/\s:@]*:)?([^/\s]+)@"));
static NETRC_PASSWORD: LazyLock<Regex> = LazyLock::new(|| compile(r#"password\s+"?([^\s"]+)"#));
static LONG_VALUE: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"[=:][ \t"']*(?:\w+ )?([\w+/.-]{16,})"#));

#[derive(Default)]
pub(super) struct FileSecrets {
    pub(super) values: Vec<String>,
    /// Without the space around them.
    lines: HashSet<String>,
    pub(super) is_partial: bool,
}

impl FileSecrets {
    pub(super) fn read(survey: &Survey) -> Self {
        let mut found = Self {
            is_partial: survey.is_partial,
            ..Self::default()
        };
        // The URL of a remote may hold a token, which `git remote -v` prints.
        for config in survey.repositories.iter().map(|git| git.join("config")) {
            if Stamp::of(&config).is_some() {
                let text = text_of(&config, MAX_SETTINGS_BYTES).unwrap_or_default();
                let credentials = captured(&URL_CREDENTIAL, &text);
                found.add_values(credentials.filter(|value| looks_random(value)));
            }
        }
        let mut total = 0;
        for (path, stamp) in &survey.protected_files {
            let room = MAX_READ_BYTES.saturating_sub(total);
            let Some(text) = text_of(path, room) else {
                continue;
            };
            total += stamp.size;
            found.is_partial |= stamp.size > room;
            if total <= MAX_SETTINGS_BYTES {
                found.add_values(secret_values(path, &text).into_iter());
            }
            let lines = text.lines().map(str::trim).filter(|line| is_telling(line));
            found.lines.extend(lines.map(String::from));
        }
        found
    }

    fn add_values<'a>(&mut self, values: impl Iterator<Item = &'a str>) {
        let room = MAX_VALUES - self.values.len();
        let secrets = values.filter(|value| !is_plain_word(value)).take(room);
        self.values.extend(secrets.map(String::from));
    }

    /// The text with each line of a protected file hidden, if it has any.
    pub(super) fn hide_lines(&self, text: &str) -> Option<String> {
        if self.lines.is_empty() || text.lines().all(|line| self.start_in(line).is_none()) {
            return None;
        }
        let mut shown = String::with_capacity(text.len());
        for line in text.split_inclusive('\n') {
            let Some(start) = self.start_in(line) else {
                shown += line;
                continue;
            };
            let (prefix, secret) = line.split_at(start);
            let ending = &line[line.trim_end().len()..];
            shown.extend([prefix, name_in(secret), HIDDEN, ending]);
        }
        Some(shown)
    }

    /// Where a protected line starts in this one, after what `grep`, `cat -n` or `diff` puts before it.
    fn start_in(&self, line: &str) -> Option<usize> {
        let front = &line[..line.floor_char_boundary(MAX_PREFIX_BYTES)];
        let marks = front.match_indices([':', '\t', '-', '+', '<', '>']);
        let mut starts = [0].into_iter().chain(marks.map(|(mark, _)| mark + 1));
        starts.find(|&start| {
            let rest = line[start..].trim();
            is_telling(rest) && self.lines.contains(rest)
        })
    }
}

/// The start of a regular file. It is `None` for one that is binary or cannot be read.
fn text_of(path: &Path, limit: u64) -> Option<String> {
    let mut text = decoding(File::open(path).ok()?).take(limit);
    let mut bytes = Vec::new();
    text.by_ref().take(8000).read_to_end(&mut bytes).ok()?;
    if bytes.contains(&0) {
        return None;
    }
    text.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn secret_values<'a>(path: &Path, text: &'a str) -> Vec<&'a str> {
    let extension = path.extension().unwrap_or_default();
    let is_code = CODE_EXTENSIONS.iter().any(|code| extension == *code);
    let mut values = Vec::new();
    for found in NAMED_SECRET.captures_iter(text) {
        if let Some(quoted) = found.get(1).or(found.get(2)) {
            values.push(quoted.as_str());
        } else if let Some(bare) = found.get(3).filter(|_| !is_code) {
            values.extend(bare.as_str().split(" #").next());
        }
    }
    values.extend(captured(&URL_CREDENTIAL, text));
    values.extend(captured(&LONG_VALUE, text).filter(|value| looks_random(value)));
    if path.to_string_lossy().ends_with("netrc") {
        values.extend(captured(&NETRC_PASSWORD, text));
    }
    // Such a value only says where the secret is.
    values.retain(|value| !value.starts_with("${"));
    values
}

fn captured<'a>(pattern: &'static Regex, text: &'a str) -> impl Iterator<Item = &'a str> {
    let found = pattern.captures_iter(text);
    found.filter_map(|found| Some(found.get(1)?.as_str()))
}

/// Whether it holds a long run of letters and digits, as a generated token does.
fn looks_random(value: &str) -> bool {
    value
        .split(|c: char| !c.is_ascii_alphanumeric())
        .any(|run| {
            run.len() >= MIN_RANDOM_CHARACTERS
                && run.contains(|c: char| c.is_ascii_digit())
                && run.contains(|c: char| c.is_ascii_alphabetic())
        })
}

/// Whether a line in a program's output is likely to come from the file that has it.
fn is_telling(line: &str) -> bool {
    line.len() >= MIN_LINE_BYTES || line.len() >= MIN_ASSIGNMENT_BYTES && !name_in(line).is_empty()
}

/// The `NAME=` that a line starts with, which tells the model what is set and is no secret.
fn name_in(line: &str) -> &str {
    let Some((name, value)) = line.split_once('=') else {
        return "";
    };
    let bare = name.trim().trim_start_matches("export ");
    let is_variable = bare
        .chars()
        .all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'));
    // A line of Base64 can end in `=`.
    let has_value = !value.trim().trim_matches('=').is_empty();
    if is_variable && has_value {
        &line[..=name.len()]
    } else {
        ""
    }
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns of this file are valid")
}
