//! Shows a run's calls and results on stderr as they happen.

use fellow::{Error, Event, Outcome, Run};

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
        Event::Call { name, arguments, .. } => format!("-> {name} {arguments}"),
        Event::Result { output, .. } => format!("<- {}", output.text()),
        Event::Log { text, .. } => format!("   {text}"),
        Event::Retry { error, .. } => format!("   trying again: {error}"),
        Event::Nested { event, .. } => return print(event, &format!("{indent}    ")),
        _ => return,
    };
    eprintln!("{indent}{}", plain(&line));
}

/// Text from a model or a command, without anything that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}
