//! Why a type could not be decoded, and which such failures serde kept to itself.
//!
//! serde reads a flattened `Option` as `None` if anything in it fails, and an untagged enum goes on
//! to its next variant. It drops those errors, but first makes them as values of this module's type,
//! which is how Fellow learns of them.

use std::{cell::RefCell, fmt};

use serde::de::{self, Expected, Unexpected};

const MAX_REASONS: usize = 3;
/// How serde itself says that no variant of an untagged or a flattened enum fits.
const NO_VARIANT: [&str; 2] = ["data did not match any variant", "no variant of enum"];

thread_local! {
    static SEEN: RefCell<Failures> = RefCell::default();
}

/// One step into a value.
#[derive(Debug)]
pub(crate) enum OwnedStep {
    Field(String),
    Item(usize),
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) message: String,
    /// The way to the value that failed, from the inside out.
    pub(crate) steps_out: Vec<OwnedStep>,
}

/// The failures that arose in one decoding. If that succeeded, serde has dropped them all.
#[derive(Default)]
pub(crate) struct Failures {
    /// How many fields were missing.
    pub(crate) missing: usize,
    /// The names of those fields, each once.
    pub(crate) missing_names: Vec<&'static str>,
    /// How many fields came twice.
    pub(crate) repeated: usize,
    /// How many values had a form that the type does not take, as a schema would show too.
    pub(crate) mismatched: usize,
    /// How many values a type's own code refused, such as a date that does not exist.
    pub(crate) refused: usize,
    /// The first few messages for those.
    pub(crate) reasons: Vec<String>,
}

impl Failures {
    /// Runs a decoding on this thread, and tells what failed in it.
    pub(crate) fn during<T>(decoding: impl FnOnce() -> T) -> (T, Self) {
        let outer = SEEN.take();
        let result = decoding();
        (result, SEEN.replace(outer))
    }

    pub(crate) fn count(&self) -> usize {
        self.missing + self.repeated + self.mismatched + self.refused
    }
}

impl Failure {
    fn noted(message: String, note: impl FnOnce(&mut Failures)) -> Self {
        SEEN.with_borrow_mut(note);
        Self {
            message,
            steps_out: Vec::new(),
        }
    }

    fn mismatch(message: impl fmt::Display) -> Self {
        Self::noted(message.to_string(), |seen| seen.mismatched += 1)
    }

    pub(super) fn within(mut self, step: OwnedStep) -> Self {
        self.steps_out.push(step);
        self
    }
}

/// It words each kind of failure as serde does.
type Worded = de::value::Error;

impl de::Error for Failure {
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        if NO_VARIANT.iter().any(|start| message.starts_with(start)) {
            return Self::mismatch(message);
        }
        Self::noted(message.clone(), |seen| {
            seen.refused += 1;
            if seen.reasons.len() < MAX_REASONS && !seen.reasons.contains(&message) {
                seen.reasons.push(message);
            }
        })
    }

    fn invalid_type(got: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let got = match got {
            Unexpected::Unit => Unexpected::Other("null"),
            other => other,
        };
        Self::mismatch(Worded::invalid_type(got, expected))
    }

    fn invalid_length(length: usize, expected: &dyn Expected) -> Self {
        Self::mismatch(Worded::invalid_length(length, expected))
    }

    fn unknown_variant(name: &str, expected: &'static [&'static str]) -> Self {
        Self::mismatch(Worded::unknown_variant(name, expected))
    }

    fn unknown_field(name: &str, expected: &'static [&'static str]) -> Self {
        Self::mismatch(Worded::unknown_field(name, expected))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::noted(Worded::missing_field(name).to_string(), |seen| {
            seen.missing += 1;
            if !seen.missing_names.contains(&name) {
                seen.missing_names.push(name);
            }
        })
    }

    fn duplicate_field(name: &'static str) -> Self {
        let message = Worded::duplicate_field(name).to_string();
        Self::noted(message, |seen| seen.repeated += 1)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
