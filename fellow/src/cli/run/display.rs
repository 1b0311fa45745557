//! Shows a run on stdout, as text or as JSON lines.

use std::collections::{BTreeSet, HashSet};

use anstyle::Style;
use serde_json::{Value, json};

use crate::{
    Command, Conversation, Event, Outcome, Registry, Stop, Usage,
    builtins::CHANGE_WARNING,
    cli::{
        exit::Ending,
        project::Redactor,
        stored::RunId,
        system::terminal::{self, ATTENTION, CALL, DIM, FAILURE, PLAIN},
    },
    text::excerpt,
};

const MAX_LINES: usize = 20;
const MAX_LINE_BYTES: usize = 400;

/// What the runs for one task have used.
#[derive(Default)]
pub(super) struct Spent {
    pub(super) usage: Usage,
    pub(super) steps: usize,
    /// In dollars, if the model has a price.
    cost: Option<f64>,
}

/// The two kinds of text that a model streams.
#[derive(Clone, Copy, PartialEq)]
enum Voice {
    Text,
    Reasoning,
}

pub(super) struct Display {
    is_json: bool,
    redactor: Redactor,
    voice: Voice,
    /// Streamed text that may turn out to be the start of a secret.
    held_back: String,
    is_line_open: bool,
    /// The calls that have logged something, as a program's output is while it runs.
    logging_calls: HashSet<String>,
    /// They are repeated at the end, by when they have long scrolled away.
    warnings: BTreeSet<String>,
}

impl Spent {
    pub(super) fn add(&mut self, outcome: &Outcome) {
        self.usage += outcome.usage();
        self.steps += outcome.steps();
        self.cost = self
            .cost
            .into_iter()
            .chain(outcome.cost())
            .reduce(|sum, cost| sum + cost);
    }

    fn describe(&self) -> String {
        let input = self.usage.input_tokens();
        let cached = self.usage.cached_tokens();
        let output = self.usage.output_tokens();
        let cost = self.cost.map(|dollars| format!(" Cost: ${dollars:.4}."));
        format!(
            "Tokens: {input} in ({cached} cached), {output} out.{}",
            cost.unwrap_or_default()
        )
    }
}

/// Whether the command's result repeats, after its first line, what it has logged.
pub(super) fn streams_output(command: &str) -> bool {
    ["run_command", "run_python", "run_pytest", "pip_install"].contains(&command)
}

impl Display {
    pub(super) fn new(is_json: bool, redactor: Redactor) -> Self {
        Self {
            is_json,
            redactor,
            voice: Voice::Text,
            held_back: String::new(),
            is_line_open: false,
            logging_calls: HashSet::new(),
            warnings: BTreeSet::new(),
        }
    }

    pub(super) fn start(&mut self, id: &RunId, is_new: bool, model: &str, enabled: &Registry) {
        let names: Vec<_> = enabled.iter().map(Command::name).collect();
        if self.is_json {
            let id = id.to_string();
            return self.json(
                json!({"type": "start", "task_id": id, "resumed": !is_new, "model": model, "commands": names}),
            );
        }
        self.line(PLAIN, &format!("Starting task with id: {id}"));
        if !is_new {
            self.line(DIM, "Going on from where it stopped.");
        }
        self.line(DIM, &format!("Model: {model}"));
        let names = if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(", ")
        };
        self.line(DIM, &format!("Commands: {names}\n"));
    }

    pub(super) fn event(&mut self, event: &Event) {
        if let Event::Log { text, .. } = event
            && text.starts_with(CHANGE_WARNING)
        {
            self.warnings.insert(self.redactor.text(text));
        }
        match event {
            Event::Text { text, .. } => self.stream(Voice::Text, text),
            Event::Reasoning { text, .. } => self.stream(Voice::Reasoning, text),
            // The call follows whole, where no secret can be cut in two.
            Event::Arguments { .. } => {}
            _ if self.is_json => self.json(json!(event)),
            Event::Replied { .. } => self.end_stream(),
            Event::Call {
                name, arguments, ..
            } => {
                let arguments = self.redactor.text(&arguments.to_string());
                self.line(
                    CALL,
                    &format!("> {name} {}", excerpt(&arguments, MAX_LINE_BYTES)),
                );
            }
            Event::Log { id, text, .. } => {
                self.logging_calls.insert(id.clone());
                self.indented(DIM, text, usize::MAX);
            }
            Event::Result {
                id, name, output, ..
            } => {
                let style = if output.is_error() { FAILURE } else { DIM };
                let mut text = output.text();
                if self.logging_calls.remove(id) && streams_output(name) {
                    text = text.lines().next().unwrap_or_default();
                }
                self.indented(style, text, MAX_LINES);
            }
            Event::Retry { error, delay, .. } => {
                let seconds = delay.as_secs_f64();
                self.line(
                    ATTENTION,
                    &format!("Trying again in {seconds:.1} s: {error}"),
                );
            }
            Event::Notice { text, .. } => self.notice(text),
            Event::Compacted { .. } => self.line(DIM, "The earlier turns were summarized."),
            Event::Shortened { .. } => self.line(
                DIM,
                "Long results were shortened to fit the model's window.",
            ),
            Event::Progress { progress, .. } => {
                let total = progress
                    .total
                    .map(|total| format!(" of {total}"))
                    .unwrap_or_default();
                self.line(
                    DIM,
                    &format!("  {}{total} {}", progress.done, progress.message),
                );
            }
            Event::Lagged { missed, .. } => {
                self.line(DIM, &format!("  ... {missed} pieces came too fast to show"))
            }
            Event::Nested { event, .. } => self.event(event),
            _ => {}
        }
    }

    pub(super) fn notice(&mut self, text: &str) {
        if self.is_json {
            self.json(json!({"type": "notice", "text": text}));
        } else {
            self.line(ATTENTION, &format!("To the model: {text}"));
        }
    }

    /// `stop` is the outcome's, unless the binary knows better.
    pub(super) fn end(&mut self, outcome: &Outcome, stop: Ending, spent: &Spent) {
        if self.is_json {
            let mut outcome = json!(outcome);
            outcome["stop"] = json!(stop.name());
            outcome["usage"] = json!(spent.usage);
            outcome["steps"] = json!(spent.steps);
            if let Some(cost) = spent.cost {
                outcome["cost"] = json!(cost);
            }
            return self.json(json!({"type": "end", "outcome": outcome}));
        }
        if spent.steps == 0 && outcome.stop() == Stop::Finished {
            self.line(PLAIN, outcome.text());
        }
        self.line(
            DIM,
            &format!(
                "\nStopped: {stop}. Steps: {}. {}",
                spent.steps,
                spent.describe()
            ),
        );
    }

    pub(super) fn failure(&mut self, spent: &Spent) {
        self.end_stream();
        if !self.is_json {
            self.line(DIM, &format!("\nStopped: an error. {}", spent.describe()));
        }
    }

    pub(super) fn repeat_warnings(&mut self) {
        for warning in std::mem::take(&mut self.warnings) {
            terminal::note(&warning);
        }
    }

    /// What the whole conversation has used.
    pub(super) fn total(&mut self, chat: &Conversation, max_cost: Option<f64>) {
        let spent = Spent {
            usage: chat.usage(),
            steps: 0,
            cost: chat.cost(),
        };
        if self.is_json {
            return self.json(json!({"type": "cost", "usage": spent.usage, "cost": spent.cost}));
        }
        let mut text = spent.describe();
        if spent.cost.is_none() && spent.usage.total_tokens() > 0 {
            text += " The cost is not known: give the model a price under `prices`.";
        }
        if let Some(dollars) = max_cost {
            text += &format!(" Limit: ${dollars:.2}.");
        }
        self.line(PLAIN, &text);
    }

    pub(super) fn advise(&mut self, text: &str) {
        if self.is_json {
            terminal::note(&self.redactor.text(text));
        } else {
            self.line(ATTENTION, text);
        }
    }

    fn stream(&mut self, voice: Voice, text: &str) {
        if voice != self.voice {
            self.end_stream();
            self.voice = voice;
        }
        self.held_back += text;
        let settled = self.redactor.take_settled(&mut self.held_back);
        self.print_piece(&settled);
    }

    fn end_stream(&mut self) {
        let rest = self.redactor.text(&std::mem::take(&mut self.held_back));
        self.print_piece(&rest);
        if std::mem::take(&mut self.is_line_open) {
            terminal::print_line(PLAIN, "");
        }
    }

    fn print_piece(&mut self, text: &str) {
        let (kind, style) = match self.voice {
            Voice::Text => ("text", PLAIN),
            Voice::Reasoning => ("reasoning", DIM),
        };
        if text.is_empty() {
            return;
        }
        if self.is_json {
            terminal::print_json(&json!({"type": kind, "text": text}));
        } else {
            terminal::print(style, text);
            self.is_line_open = !text.ends_with('\n');
        }
    }

    fn json(&mut self, mut value: Value) {
        self.end_stream();
        self.redactor.value(&mut value);
        terminal::print_json(&value);
    }

    fn line(&mut self, style: Style, text: &str) {
        self.end_stream();
        terminal::print_line(style, &self.redactor.text(text));
    }

    fn indented(&mut self, style: Style, text: &str, max_lines: usize) {
        let text = self.redactor.text(text);
        let mut lines = text.lines();
        let mut shown: Vec<_> = lines
            .by_ref()
            .take(max_lines)
            .map(|line| format!("  {}", excerpt(line, MAX_LINE_BYTES)))
            .collect();
        if let more @ 1.. = lines.count() {
            shown.push(format!("  ... and {more} more lines"));
        }
        self.line(style, &shown.join("\n"));
    }
}
