//! All that the binary prints goes through here, so that no text can send a terminal a command.

use std::{
    io::{self, Write},
    sync::{Mutex, OnceLock},
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use serde_json::Value;

use crate::{Error, sync::lock, text::harmless};

pub(in crate::cli) const PLAIN: Style = Style::new();
pub(in crate::cli) const DIM: Style = Style::new().dimmed();
pub(in crate::cli) const CALL: Style = AnsiColor::Cyan.on_default().bold();
pub(in crate::cli) const ATTENTION: Style = AnsiColor::Yellow.on_default();
pub(in crate::cli) const FAILURE: Style = AnsiColor::Red.on_default();

/// The first failure to write to stdout.
static OUTPUT_FAILURE: OnceLock<String> = OnceLock::new();
/// When each write that is under way began.
static WRITES: Mutex<Vec<Instant>> = Mutex::new(Vec::new());

fn write(mut to: impl Write, style: Style, text: &str, end: &str) -> io::Result<()> {
    let text = format!("{style}{}{style:#}{end}", harmless(text));
    let start = Instant::now();
    lock(&WRITES).push(start);
    let written = to.write_all(text.as_bytes()).and_then(|()| to.flush());
    lock(&WRITES).retain(|other| *other != start);
    written
}

fn write_to_stdout(style: Style, text: &str, end: &str) {
    // A reader that has closed the pipe wants no more, which is no reason to abandon a run.
    if let Err(error) = write(anstream::stdout().lock(), style, text, end)
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        OUTPUT_FAILURE.get_or_init(|| error.to_string());
    }
}

fn write_to_stderr(style: Style, text: &str, end: &str) {
    // There is nowhere left to report a failure.
    let _ = write(anstream::stderr().lock(), style, text, end);
}

/// Fails if any output was lost, as on a full disk.
pub(in crate::cli) fn check_output() -> Result<(), Error> {
    match OUTPUT_FAILURE.get() {
        Some(failure) => Err(Error::setup(format!("cannot write to stdout: {failure}"))),
        None => Ok(()),
    }
}

/// How long a write has been waiting for its reader.
pub(super) fn blocked_time() -> Duration {
    lock(&WRITES)
        .first()
        .map(Instant::elapsed)
        .unwrap_or_default()
}

pub(in crate::cli) fn print(style: Style, text: &str) {
    write_to_stdout(style, text, "");
}

pub(in crate::cli) fn print_line(style: Style, text: &str) {
    write_to_stdout(style, text, "\n");
}

pub(in crate::cli) fn print_json(value: &Value) {
    print_line(PLAIN, &value.to_string());
}

pub(in crate::cli) fn note(text: &str) {
    write_to_stderr(ATTENTION, text, "\n");
}

pub(super) fn prompt(text: &str) {
    write_to_stderr(ATTENTION, text, "");
}

pub(in crate::cli) fn error(text: &str) {
    write_to_stderr(FAILURE, &format!("error: {text}"), "\n");
}
