//! Questions to the user. Only what is typed after a question answers it.

use std::{
    io::{self, IsTerminal},
    sync::{Mutex, MutexGuard},
    thread,
};

use tokio::sync::oneshot;

use super::{os, terminal};
use crate::sync::lock;

static READING: Mutex<()> = Mutex::new(());

pub(in crate::cli) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Waits until no question, not even one that was abandoned, still reads the keyboard.
pub(in crate::cli) fn take() -> MutexGuard<'static, ()> {
    lock(&READING)
}

/// Asks on the terminal, and waits for a line. The end of the input is an empty answer.
pub(in crate::cli) fn ask_blocking(question: &str) -> String {
    ask_while(question, || true)
}

/// As [`ask_blocking`]. If this is dropped, the question takes no later line.
pub(in crate::cli) async fn ask(question: String) -> String {
    let (sender, answer) = oneshot::channel();
    // Not the runtime's own blocking pool, which would wait for the keyboard when it shuts down.
    thread::spawn(move || {
        let line = ask_while(&question, || !sender.is_closed());
        sender.send(line)
    });
    answer.await.unwrap_or_default()
}

fn ask_while(question: &str, is_wanted: impl Fn() -> bool) -> String {
    let _keyboard = take();
    // A long diff takes time to write, and what is typed meanwhile is no answer either.
    let (start, end) = question.split_at(question.rfind('\n').map_or(0, |end| end + 1));
    terminal::prompt(start);
    os::discard_typed_input();
    terminal::prompt(&format!("{end} "));
    let line = os::read_typed_line(is_wanted).unwrap_or_default();
    line.trim().to_owned()
}

/// Reads a line from stdin, which a terminal does not show.
pub(in crate::cli) fn ask_secret(question: &str) -> io::Result<String> {
    if !io::stdin().is_terminal() {
        return io::stdin().lines().next().unwrap_or(Ok(String::new()));
    }
    let mode = os::TerminalMode::save()?;
    mode.turn_echo_off()?;
    terminal::prompt(&format!("{question} "));
    let line = os::read_typed_line(|| true);
    terminal::note("");
    Ok(line.unwrap_or_default())
}

pub(in crate::cli) fn is_yes(answer: &str) -> bool {
    ["y", "yes"]
        .iter()
        .any(|yes| answer.eq_ignore_ascii_case(yes))
}
