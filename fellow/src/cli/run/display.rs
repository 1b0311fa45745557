//! Shows a run on stdout, as text or as JSON lines.

use anstyle::Style;
use serde_json::{Value, json};

use super::Task;
use crate::{
    agent::{Event, Outcome, Stop},
    cli::{
        approval,
        redact::Redactor,
        terminal::{self, ATTENTION, CALL, DIM, FAILURE, PLAIN, shell_word},
    },
    client::Usage,
    command::{Command, Registry},
    text::excerpt,
};

const MAX_LINES: usize = 20;
const MAX_LINE_BYTES: usize = 400;

pub(super) struct Display {
    is_json: bool,
    redactor: Redactor,
    /// The style of streamed text whose line is not finished.
    open_line: Option<Style>,
}

impl Display {
    pub(super) fn new(is_json: bool, redactor: Redactor) -> Self {
        Self {
            is_json,
            redactor,
            open_line: None,
        }
    }

    pub(super) fn start(&mut self, task: &Task, is_resumed: bool, enabled: &Registry) {
        let (id, names) = (
            task.id(),
            enabled.iter().map(Command::name).collect::<Vec<_>>(),
        );
        if self.is_json {
            return self.json(
                json!({"type": "start", "task_id": id, "resumed": is_resumed, "commands": names}),
            );
        }
        self.line(PLAIN, &format!("Starting task with id: {id}"));
        if is_resumed {
            self.line(DIM, "Going on from where it stopped.");
        }
        let names = if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(", ")
        };
        self.line(DIM, &format!("Commands: {names}\n"));
    }

    pub(super) fn event(&mut self, event: &Event) {
        match event {
            _ if self.is_json => self.json(json!(event)),
            Event::Text { text } => self.stream(PLAIN, text),
            Event::Reasoning { text } => self.stream(DIM, text),
            Event::Replied { .. } => self.close_line(),
            Event::Call {
                name, arguments, ..
            } => {
                let arguments = self.redactor.text(arguments.to_string());
                self.line(
                    CALL,
                    &format!("> {name} {}", excerpt(&arguments, MAX_LINE_BYTES)),
                );
            }
            Event::Result { output, .. } => {
                self.indented(if output.is_error() { FAILURE } else { DIM }, output.text());
            }
            Event::Log { text, .. } => self.indented(DIM, text),
            Event::Retry { error, delay, .. } => {
                self.line(
                    ATTENTION,
                    &format!("Trying again in {:.1} s: {error}", delay.as_secs_f64()),
                );
            }
            Event::Notice { text } => self.line(ATTENTION, &format!("To the model: {text}")),
            Event::Compacted { .. } => self.line(DIM, "The earlier turns were summarized."),
            Event::Nested { event, .. } => self.event(event),
            _ => {}
        }
    }

    /// `usage` and `steps` are those of the whole command line.
    pub(super) fn end(&mut self, outcome: &Outcome, usage: Usage, steps: usize, go_on: &str) {
        if self.is_json {
            let mut outcome = json!(outcome);
            (outcome["usage"], outcome["steps"]) = (json!(usage), json!(steps));
            self.json(json!({"type": "end", "outcome": outcome}));
        } else {
            if steps == 0 && outcome.stop() == Stop::Finished {
                self.line(PLAIN, outcome.text());
            }
            let stop = outcome.stop();
            self.line(
                DIM,
                &format!("\nStopped: {stop}. Steps: {steps}. {}", tokens(usage)),
            );
        }
        match outcome.stop() {
            Stop::Finished => {}
            Stop::Waiting => {
                for call in outcome.pending() {
                    let (question, id) = (approval::question(call), shell_word(call.id()));
                    self.advise(&format!(
                        "{question}\n  To approve: {go_on} --approve {id}\n  To deny:    {go_on} --deny {id}"
                    ));
                }
            }
            _ => self.advise(&format!("To go on: {go_on}")),
        }
    }

    pub(super) fn failure(&mut self, usage: Usage, go_on: &str) {
        if !self.is_json {
            self.line(DIM, &format!("\nStopped: an error. {}", tokens(usage)));
        }
        self.advise(&format!("To go on: {go_on}"));
    }

    fn advise(&mut self, text: &str) {
        if self.is_json {
            terminal::note(&self.redactor.text(text))
        } else {
            self.line(ATTENTION, text)
        }
    }

    fn json(&self, mut value: Value) {
        self.redactor.value(&mut value);
        terminal::print_json(&value);
    }

    fn stream(&mut self, style: Style, text: &str) {
        if self.open_line != Some(style) {
            self.close_line();
        }
        terminal::print(style, &self.redactor.text(text));
        self.open_line = (!text.ends_with('\n')).then_some(style);
    }

    fn close_line(&mut self) {
        if self.open_line.take().is_some() {
            terminal::print_line(PLAIN, "");
        }
    }

    fn line(&mut self, style: Style, text: &str) {
        self.close_line();
        terminal::print_line(style, &self.redactor.text(text));
    }

    fn indented(&mut self, style: Style, text: &str) {
        let text = self.redactor.text(text);
        let mut lines = text.lines();
        for line in lines.by_ref().take(MAX_LINES) {
            self.line(style, &format!("  {}", excerpt(line, MAX_LINE_BYTES)));
        }
        if let more @ 1.. = lines.count() {
            self.line(style, &format!("  ... and {more} more lines"));
        }
    }
}

fn tokens(usage: Usage) -> String {
    let (input, cached, output) = (
        usage.input_tokens(),
        usage.cached_tokens(),
        usage.output_tokens(),
    );
    format!("Tokens: {input} in ({cached} cached), {output} out.")
}
