//! What is wrong with a call's arguments, in words from which a model can correct them.

use std::fmt::{self, Write};

use indexmap::IndexSet;
use serde_json::Value;

use crate::{
    message::arguments::{Failure, OwnedStep, Tree},
    text::excerpt,
};

const MAX_LISTED: usize = 30;
const MAX_QUOTED: usize = 80;
/// The most that is quoted of a rule, or of another crate's message.
pub(super) const MAX_REASON: usize = 320;

/// One step into a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step<'a> {
    Field(&'a str),
    Item(usize),
}

impl<'a> From<&'a OwnedStep> for Step<'a> {
    fn from(step: &'a OwnedStep) -> Self {
        match step {
            OwnedStep::Field(name) => Self::Field(name),
            OwnedStep::Item(index) => Self::Item(*index),
        }
    }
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
    pub(super) fn one(path: &[Step<'_>], text: impl Into<String>) -> Self {
        let mut problems = Self::default();
        problems.add(path, || Fault::Other(text.into()));
        problems
    }

    pub(super) fn too_much_work() -> Self {
        Self::one(&[], "too deeply nested to check; send a simpler value")
    }

    pub(crate) fn not_an_object(value: &Tree) -> Self {
        Self::one(&[], format!("expected an object, got {}", quote(value)))
    }

    pub(super) fn add(&mut self, path: &[Step<'_>], fault: impl FnOnce() -> Fault) {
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

    pub(super) fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub(super) fn count(&self) -> usize {
        self.listed.len() + self.unlisted
    }

    /// What serde found after the schema had passed the arguments.
    pub(crate) fn from_serde(failure: &Failure) -> Self {
        let path = Vec::from_iter(failure.steps_out.iter().rev().map(Step::from));
        Self::one(&path, excerpt(&failure.message, MAX_REASON))
    }

    /// For a command whose schema cannot be enforced, and which is called all the same.
    pub(super) fn broken(flaw: &str) -> Self {
        Self::one(&[], format!("the command is broken: {flaw}"))
    }
}

/// What every branch objects to, or else the problems of the branch that the value got furthest in.
pub(super) fn most_helpful(mut failed: Vec<Problems>) -> Problems {
    let candidates = failed.first().into_iter().flat_map(|first| &first.listed);
    let listed: Vec<_> = candidates
        .filter_map(|problem| shared(problem, &failed))
        .collect();
    if !listed.is_empty() {
        return Problems {
            listed,
            unlisted: 0,
        };
    }
    let depth = |problems: &Problems| problems.listed.iter().map(|problem| problem.depth).min();
    failed.sort_by_key(|problems| (std::cmp::Reverse(depth(problems)), problems.count()));
    failed.into_iter().next().unwrap_or_default()
}

/// The problem, if every branch has it too. For a mismatch, it then lists what each would take.
fn shared(problem: &Problem, failed: &[Problems]) -> Option<Problem> {
    let mut takes: IndexSet<&String> = IndexSet::new();
    for problems in failed {
        let theirs = problems
            .listed
            .iter()
            .find(|theirs| theirs.path == problem.path)?;
        match (&problem.fault, &theirs.fault) {
            (Fault::Mismatch { .. }, Fault::Mismatch { expected, .. }) => takes.extend(expected),
            (ours, theirs) if ours == theirs => {}
            _ => return None,
        }
    }
    let mut merged = problem.clone();
    if let Fault::Mismatch { expected, .. } = &mut merged.fault {
        *expected = takes.into_iter().cloned().collect();
    }
    Some(merged)
}

pub(super) fn quote(value: &Tree) -> String {
    match value {
        Tree::Array(items) => format!("an array of {} items", items.len()),
        Tree::Object(_) => "an object".to_owned(),
        Tree::String(text) => Value::from(excerpt(text, MAX_QUOTED)).to_string(),
        value => excerpt(&value.to_string(), MAX_QUOTED).into_owned(),
    }
}

pub(super) fn render(path: &[Step<'_>]) -> String {
    let mut text = String::new();
    for step in path {
        let _ = match step {
            Step::Field(name) if text.is_empty() => write!(text, "{}", excerpt(name, MAX_QUOTED)),
            Step::Field(name) => write!(text, ".{}", excerpt(name, MAX_QUOTED)),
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
