//! A run's `log.md`.

use std::{fs::File, io::Write};

use super::Task;
use crate::{
    agent::Event,
    cli::{files, redact::Redactor, terminal},
    config::Config,
    error::Error,
};

pub(super) struct Log {
    /// `None` if there is no log, or it has failed.
    file: Option<File>,
    is_folded: bool,
    redactor: Redactor,
}

impl Log {
    pub(super) fn open(config: &Config, task: &Task, redactor: Redactor) -> Result<Self, Error> {
        let open = || files::open_to_append(&task.path(&config.log.filepath));
        let file = config.log.active.then(open).transpose()?;
        let mut log = Self {
            file,
            is_folded: config.log.spoiler,
            redactor,
        };
        log.write(&format!("# Task {}\n\n", task.id()));
        Ok(log)
    }

    pub(super) fn event(&mut self, event: &Event) {
        match event {
            Event::Replied { text, .. } if !text.is_empty() => self.block("Model", text),
            Event::Call {
                name, arguments, ..
            } => {
                self.block(&format!("Call: {name}"), &format!("{arguments:#}"));
            }
            Event::Result { name, output, .. } => {
                self.block(&format!("Result: {name}"), output.text())
            }
            Event::Pending { call } => self.block("Question", call.reason()),
            Event::Log { text, .. } => self.block("Note", text),
            Event::Retry { error, .. } => self.block("Retry", error),
            Event::Notice { text } => self.block("Notice", text),
            Event::Compacted { summary } => self.block("Summary", summary),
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
        let (title, text) = (
            self.redactor.text(title),
            self.redactor.text(terminal::harmless(text)),
        );
        let longest = text
            .split(|character| character != '`')
            .map(str::len)
            .max()
            .unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        let body = format!("{fence}text\n{}\n{fence}", text.trim_end_matches('\n'));
        self.write(&match self.is_folded {
            true => format!("<details>\n<summary>{title}</summary>\n\n{body}\n\n</details>\n\n"),
            false => format!("## {title}\n\n{body}\n\n"),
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
