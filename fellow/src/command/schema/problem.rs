//! What is wrong with a call's arguments, in words from which a model can correct them.

use std::fmt::{self, Write};

use serde_json::Value;

use crate::text::excerpt;

const MAX_LISTED: usize = 30;
const MAX_QUOTED: usize = 80;

/// One step into a value.
pub(super) enum Step {
    Field(String),
    Item(usize),
}

#[derive(Clone, PartialEq)]
pub(super) struct Problem {
    pub(super) path: String,
    pub(super) depth: usize,
    pub(super) fault: Fault,
}

#[derive(Clone, PartialEq)]
pub(super) enum Fault {
    /// The value is missing, or is not of the right kind at all.
    Mismatch {
        expected: Vec<String>,
        got: Option<String>,
    },
    Other(String),
}

#[derive(Default)]
pub(crate) struct Problems {
    pub(super) listed: Vec<Problem>,
    pub(super) unlisted: usize,
}

impl Problems {
    pub(super) fn add(&mut self, path: &[Step], fault: impl FnOnce() -> Fault) {
        if self.listed.len() < MAX_LISTED {
            self.listed.push(Problem {
                path: render(path),
                depth: path.len(),
                fault: fault(),
            });
        } else {
            self.unlisted += 1;
        }
    }

    pub(super) fn append(&mut self, mut other: Self) {
        let room = MAX_LISTED.saturating_sub(self.listed.len());
        self.unlisted += other.unlisted + other.listed.len().saturating_sub(room);
        other.listed.truncate(room);
        self.listed.append(&mut other.listed);
    }

    pub(super) fn count(&self) -> usize {
        self.listed.len() + self.unlisted
    }

    /// What serde found after the schema had passed the arguments.
    pub(crate) fn from_serde(error: &serde_path_to_error::Error<serde_json::Error>) -> Self {
        let depth = error.path().iter().len();
        let path = if depth == 0 {
            String::new()
        } else {
            error.path().to_string()
        };
        let fault = Fault::Other(excerpt(&error.inner().to_string(), 4 * MAX_QUOTED).into_owned());
        Self {
            listed: vec![Problem { path, depth, fault }],
            unlisted: 0,
        }
    }
}

pub(super) fn quote(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("an array of {} items", items.len()),
        Value::Object(_) => "an object".to_owned(),
        Value::String(text) => Value::from(excerpt(text, MAX_QUOTED)).to_string(),
        value => value.to_string(),
    }
}

pub(super) fn field(name: &str) -> Step {
    Step::Field(excerpt(name, MAX_QUOTED).into_owned())
}

fn render(path: &[Step]) -> String {
    let mut text = String::new();
    for step in path {
        let _ = match step {
            Step::Field(name) if text.is_empty() => write!(text, "{name}"),
            Step::Field(name) => write!(text, ".{name}"),
            Step::Item(index) => write!(text, "[{index}]"),
        };
    }
    text
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Problem { path, fault, .. } in &self.listed {
            match path.as_str() {
                "" => f.write_str("\n- the arguments: ")?,
                path => write!(f, "\n- `{path}`: ")?,
            }
            match fault {
                Fault::Mismatch { expected, got } => {
                    let expected = match expected.as_slice() {
                        [] => "no value".to_owned(),
                        [first @ .., last] if !first.is_empty() => {
                            format!("{} or {last}", first.join(", "))
                        }
                        only => only.concat(),
                    };
                    match got {
                        Some(got) => write!(f, "expected {expected}, got {got}")?,
                        None => write!(f, "missing required field, expected {expected}")?,
                    }
                }
                Fault::Other(text) => f.write_str(text)?,
            }
        }
        if self.unlisted > 0 {
            write!(f, "\n- and {} more problems", self.unlisted)?;
        }
        Ok(())
    }
}
