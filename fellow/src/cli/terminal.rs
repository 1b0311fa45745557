//! All that the binary prints goes through here, so that no text can send a terminal a command.

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
};

use anstyle::{AnsiColor, Style};
use serde_json::Value;

pub(super) const PLAIN: Style = Style::new();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const CALL: Style = AnsiColor::Cyan.on_default().bold();
pub(super) const ATTENTION: Style = AnsiColor::Yellow.on_default();
pub(super) const FAILURE: Style = AnsiColor::Red.on_default();

/// A closed pipe is no reason to abandon a run, so failures to write are ignored.
fn write(mut to: impl Write, style: Style, text: &str, end: &str) {
    let _ = write!(to, "{style}{}{style:#}{end}", harmless(text)).and_then(|()| to.flush());
}

pub(super) fn print(style: Style, text: &str) {
    write(anstream::stdout().lock(), style, text, "");
}

pub(super) fn print_line(style: Style, text: &str) {
    write(anstream::stdout().lock(), style, text, "\n");
}

pub(super) fn print_json(value: &Value) {
    print_line(PLAIN, &value.to_string());
}

pub(super) fn note(text: &str) {
    write(anstream::stderr().lock(), ATTENTION, text, "\n");
}

pub(super) fn error(text: &str) {
    write(
        anstream::stderr().lock(),
        FAILURE,
        &format!("error: {text}"),
        "\n",
    );
}

pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks, and waits for a line. The end of the input is an empty answer.
pub(super) fn ask(question: &str) -> String {
    write(anstream::stderr().lock(), ATTENTION, question, " ");
    io::stdin()
        .lines()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default()
        .trim()
        .to_owned()
}

pub(super) fn is_yes(answer: &str) -> bool {
    ["y", "yes"]
        .iter()
        .any(|yes| answer.eq_ignore_ascii_case(yes))
}

/// Writes control characters, and those that reorder text, as JSON's escapes. JSON stays valid.
pub(super) fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            '\r' => {}
            '\n' | '\t' => shown.push(character),
            _ if reorders || character.is_control() => {
                let _ = write!(shown, "\\u{:04x}", u32::from(character));
            }
            _ => shown.push(character),
        }
    }
    shown
}

/// The word as a POSIX shell must be given it.
pub(super) fn shell_word(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte);
    match !word.is_empty() && word.bytes().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
