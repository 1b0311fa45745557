//! The terminal: shows a run's calls and results as they happen, and asks the user.

use fellow::{Error, Event, Outcome, PendingCall, Run};

/// Carries out the run, showing all but its answer.
pub async fn show(run: Run) -> Result<Outcome, Error> {
    let mut events = run.stream();
    while let Some(event) = events.next().await {
        match event? {
            Event::End { outcome, .. } => return Ok(*outcome),
            event => print(&event, ""),
        }
    }
    unreachable!("a run's events end with its outcome or its error")
}

fn print(event: &Event, indent: &str) {
    let line = match event {
        Event::Call {
            name, arguments, ..
        } => format!("-> {name} {arguments}"),
        Event::Result { output, .. } => format!("<- {}", output.text()),
        Event::Log { text, .. } => format!("   {text}"),
        Event::Retry { error, .. } => format!("   trying again: {error}"),
        Event::LeftOut { input, .. } => {
            format!("   the provider refused input, now left out: {input:?}")
        }
        Event::Nested { event, .. } => return print(event, &format!("{indent}    ")),
        _ => return,
    };
    eprintln!("{indent}{}", plain(&line));
}

/// An approver that asks the user. Anything but yes is no.
pub async fn confirm(call: PendingCall) -> bool {
    let answer = read_line(&format!("{} [y/N] ", plain(call.reason()))).await;
    answer.is_some_and(|answer| matches!(&*answer.to_lowercase(), "y" | "yes"))
}

/// The user's next line, or `None` at the end of the input.
pub async fn read_line(prompt: &str) -> Option<String> {
    eprint!("{prompt}");
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    Some(line.ok()??.ok()?.trim().to_owned())
}

/// Text from a model or a command, without anything that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}
