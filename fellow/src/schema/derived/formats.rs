//! The forms in which dates, times and ids are written, so that a model can be told them.

use std::{collections::HashSet, sync::OnceLock};

use regex_lite::Regex;
use serde_json::Value;

use super::{marks, trial::Trial, values};
use crate::{
    message::arguments::{Failure, Tree},
    schema::{
        node::Id,
        problem::{Fault, MAX_REASON, Problems, Step, quote},
    },
    text::excerpt,
};

pub(in crate::schema) struct Format {
    /// Its name as a schema's `format`.
    pub(super) name: &'static str,
    /// The types that read it, each by its crate and its own name.
    types: &'static [(&'static str, &'static str)],
    words: &'static str,
    /// An id has none, since a model might use it.
    example: Option<&'static str>,
    /// What a text in this form looks like.
    usual: LazyRegex,
    /// What a text looks like that says more than the type can hold. jiff drops the rest.
    excess: Option<LazyRegex>,
}

static FORMATS: [Format; 10] = [
    Format {
        name: "date",
        types: &[("chrono", "NaiveDate"), ("jiff", "Date"), ("time", "Date")],
        words: "a date",
        example: Some("2027-03-24"),
        usual: LazyRegex::new(r"^\d{4}-\d\d-\d\d$"),
        excess: Some(LazyRegex::new(r"^\d{4}-?\d\d-?\d\d[Tt ]\d")),
    },
    Format {
        name: "date-time",
        types: &[("chrono", "DateTime"), ("jiff", "Timestamp")],
        words: "a date and time with its offset from UTC",
        example: Some("2027-03-24T09:30:00+01:00"),
        usual: LazyRegex::new(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:[\d.]+(Z|[+-]\d\d:\d\d)$"),
        excess: None,
    },
    Format {
        name: "partial-date-time",
        types: &[("chrono", "NaiveDateTime"), ("jiff", "DateTime")],
        words: "a date and time without an offset or a zone",
        example: Some("2027-03-24T09:30:00"),
        usual: LazyRegex::new(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:[\d.]+$"),
        excess: Some(LazyRegex::new(r"\d[Tt ][\d:.,]+[+\-\[]")),
    },
    Format {
        name: "partial-time",
        types: &[("chrono", "NaiveTime"), ("jiff", "Time")],
        words: "a time of day without an offset",
        example: Some("09:30:00"),
        usual: LazyRegex::new(r"^\d\d:\d\d(:[\d.]+)?$"),
        excess: Some(LazyRegex::new(r"\d([+\-\[]|[Tt ]\d)")),
    },
    Format {
        name: "zoned-date-time",
        types: &[("jiff", "Zoned")],
        words: "a date and time with its offset and its zone",
        example: Some("2027-03-24T09:30:00+01:00[Europe/Berlin]"),
        usual: LazyRegex::new(r"^\d{4}-\d\d-\d\dT.+\[.+\]$"),
        excess: None,
    },
    Format {
        name: "duration",
        types: &[("jiff", "SignedDuration"), ("jiff", "Span")],
        words: "a duration",
        example: Some("PT1H30M"),
        usual: LazyRegex::new(r"^-?P[\d.YMWDTHS]+$"),
        excess: None,
    },
    Format {
        name: "spaced-date-time",
        types: &[("time", "OffsetDateTime")],
        words: "a date and time with its offset from UTC",
        example: Some("2027-03-24 09:30:00.0 +01:00:00"),
        usual: LazyRegex::new(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+ [+-]\d\d:\d\d:\d\d$"),
        excess: None,
    },
    Format {
        name: "spaced-partial-date-time",
        types: &[("time", "PlainDateTime"), ("time", "PrimitiveDateTime")],
        words: "a date and time without an offset or a zone",
        example: Some("2027-03-24 09:30:00.0"),
        usual: LazyRegex::new(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+$"),
        excess: None,
    },
    Format {
        name: "fractional-time",
        types: &[("time", "Time")],
        words: "a time of day without an offset",
        example: Some("09:30:00.0"),
        usual: LazyRegex::new(r"^\d\d:\d\d:\d\d\.\d+$"),
        excess: None,
    },
    Format {
        name: "uuid",
        types: &[("uuid", "Uuid")],
        words: "a UUID, which is hexadecimal digits in groups of 8-4-4-4-12",
        example: None,
        usual: LazyRegex::new(r"(?i)^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$"),
        excess: None,
    },
];

impl Format {
    /// The format of a schema, unless its field is read by a fn of the program's own.
    pub(in crate::schema) fn of(schema: &Value) -> Option<&'static Self> {
        let name = schema.get("format")?;
        let format = FORMATS.iter().find(|format| name == format.name);
        format.filter(|_| schema.get(marks::OWN_FORMAT).is_none())
    }

    pub(super) fn of_type(crate_name: &str, type_name: &str) -> Option<&'static Self> {
        let is_read_by_it = |format: &&Self| format.types.contains(&(crate_name, type_name));
        FORMATS.iter().find(is_read_by_it)
    }

    /// The sentence for the field's description.
    pub(super) fn note(&self) -> Option<String> {
        self.example?;
        Some(format!("Write {}.", self.in_words()))
    }

    fn in_words(&self) -> String {
        match self.example {
            Some(example) => format!("{}, such as \"{example}\"", self.words),
            None => self.words.to_owned(),
        }
    }

    fn expected(&self, got: &Tree) -> String {
        format!("expected {}, got {}", self.in_words(), quote(got))
    }
}

struct LazyRegex(&'static str, OnceLock<Option<Regex>>);

impl LazyRegex {
    const fn new(pattern: &'static str) -> Self {
        Self(pattern, OnceLock::new())
    }

    fn is_match(&self, text: &str) -> bool {
        let regex = self.1.get_or_init(|| Regex::new(self.0).ok());
        regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

/// A string that has a format.
#[derive(Clone, Copy)]
struct Text<'a> {
    value: &'a Tree,
    text: &'a str,
    /// The node of its schema.
    node: Id,
}

type Visit<'v, 'a> = dyn FnMut(&[Step<'a>], &'static Format, Text<'a>) + 'v;

fn for_each_text<'a>(trial: &Trial<'a>, visit: &mut Visit<'_, 'a>) {
    values::for_each(trial.graph, trial.value, &mut |path, shape, value| {
        for &node in shape.ids() {
            if let (Some(format), Some(text)) = (trial.graph.nodes[node].format, value.as_str()) {
                visit(path, format, Text { value, text, node });
            }
        }
    });
}

/// Refuses a text of which a type might drop a part, such as the offset of a local time.
pub(super) fn check_for_excess(trial: &Trial<'_>) -> Result<(), Problems> {
    let mut problems = Problems::default();
    let mut nodes_tried = HashSet::new();
    for_each_text(trial, &mut |path, format, Text { value, text, node }| {
        // A field that is read in the program's own way may need that part.
        if format.excess.as_ref().is_some_and(|it| it.is_match(text))
            && nodes_tried.insert(node)
            && let Some(example) = format.example
            && trial.would_take(value, &Tree::String(example.to_owned()))
        {
            problems.add(path, || Fault::Other(format.expected(value)));
        }
    });
    if problems.is_empty() {
        return Ok(());
    }
    Err(problems)
}

/// Words what serde found, with the right form for each text there that has another.
pub(super) fn explain(trial: &Trial<'_>, failure: &Failure) -> Problems {
    let failed = Vec::from_iter(failure.steps_out.iter().rev().map(Step::from));
    let reason = excerpt(&failure.message, MAX_REASON);
    let mut advice = None;
    for_each_text(trial, &mut |path, format, Text { value, text, .. }| {
        if path != failed {
            return;
        }
        let expected = format.expected(value);
        // A date such as February 30 has the right form, so the reason matters more.
        advice = Some(if format.usual.is_match(text) {
            format!("{reason}; {expected}")
        } else {
            format!("{expected} ({reason})")
        });
    });
    match advice {
        Some(advice) => Problems::one(&failed, advice),
        // Within a flattened struct or a tagged enum, serde does not tell which value failed.
        None => with_hints(trial, &failed, Problems::from_serde(failure)),
    }
}

/// Adds the right form for each text beneath `outer` that has an unusual one.
pub(super) fn with_hints(
    trial: &Trial<'_>,
    outer: &[Step<'_>],
    mut problems: Problems,
) -> Problems {
    for_each_text(trial, &mut |path, format, Text { value, text, .. }| {
        if path.starts_with(outer) && !format.usual.is_match(text) {
            problems.add(path, || Fault::Other(format.expected(value)));
        }
    });
    problems
}
