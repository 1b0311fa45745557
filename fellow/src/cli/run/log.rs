//! A run's `log.md`.

use std::{collections::HashSet, fs::File, io::Write};

use super::display::streams_output;
use crate::{
    Config, Event,
    cli::{project::Redactor, system::terminal},
    text::harmless,
};

pub(super) struct Log {
    /// `None` if there is no log, or it has failed.
    file: Option<File>,
    is_folded: bool,
    redactor: Redactor,
    /// The programs that are running. Their output is logged once, with their result.
    programs: HashSet<String>,
}

impl Log {
    pub(super) fn new(file: Option<File>, config: &Config, redactor: Redactor) -> Self {
        Self {
            file,
            is_folded: config.log.spoiler,
            redactor,
            programs: HashSet::new(),
        }
    }

    pub(super) fn event(&mut self, event: &Event) {
        match event {
            Event::Replied { text, .. } if !text.is_empty() => self.block("Model", text),
            Event::Call {
                id,
                name,
                arguments,
                ..
            } => {
                if streams_output(name) {
                    self.programs.insert(id.clone());
                }
                self.block(&format!("Call: {name}"), &format!("{arguments:#}"));
            }
            Event::Result {
                id, name, output, ..
            } => {
                self.programs.remove(id);
                self.block(&format!("Result: {name}"), output.text())
            }
            Event::Pending { call, .. } => self.block("Question", call.reason()),
            Event::Log { id, text, .. } if !self.programs.contains(id) => self.block("Note", text),
            Event::Retry { error, .. } => self.block("Retry", error),
            Event::Notice { text, .. } => self.block("Notice", text),
            Event::Compacted { summary, .. } => self.block("Summary", summary),
            Event::Nested { event, .. } => self.event(event),
            _ => {}
        }
    }

    /// The title has only our own words and a call's name, which is always a plain word. The text
    /// goes between fences that are longer than any in it.
    pub(super) fn block(&mut self, title: &str, text: &str) {
        if self.file.is_none() {
            return;
        }
        let title = self.redactor.text(title);
        let text = harmless(&self.redactor.text(text));
        let longest = text
            .split(|character| character != '`')
            .map(str::len)
            .max()
            .unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        let body = format!("{fence}text\n{}\n{fence}", text.trim_end_matches('\n'));
        self.write(&if self.is_folded {
            format!("<details>\n<summary>{title}</summary>\n\n{body}\n\n</details>\n\n")
        } else {
            format!("## {title}\n\n{body}\n\n")
        });
    }

    fn write(&mut self, text: &str) {
        if let Some(Err(error)) = self
            .file
            .as_mut()
            .map(|file| file.write_all(text.as_bytes()))
        {
            terminal::error(&format!("the run goes on without its log: {error}"));
            self.file = None;
        }
    }
}
