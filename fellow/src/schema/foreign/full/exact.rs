//! The assertions that boon gets wrong, which it is made to ask us about.
//!
//! boon divides and compares in floats, has no look-around in patterns, and never gives up. Its one
//! hook is a custom `format`, which is a plain fn. So each such assertion becomes a numbered format,
//! whose fn finds the assertion of its number among those of the validation that is under way.

use std::{cell::RefCell, error::Error, sync::Arc};

use boon::{Compiler, Format};
use serde_json::{Map, Value};

use crate::{
    message::arguments::Tree,
    schema::{
        constraint::Constraint,
        pattern::{Pattern, respell},
        problem::quote,
        shape::Fuel,
    },
};

/// From here on, a float cannot tell neighbouring integers apart.
const EXACT_FLOAT_LIMIT: f64 = (1u64 << 53) as f64;
const BOUNDS: [&str; 4] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
/// The keywords that make boon look at one value more than once.
const BRANCHING: [&str; 5] = ["allOf", "anyOf", "oneOf", "if", "not"];

macro_rules! formats {
    ($($number:literal)*) => {
        [$(Format { name: concat!("exact-", $number), func: check::<$number> }),*]
    };
}
const FORMATS: [Format; 32] = formats!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
);

thread_local! {
    static UNDER_WAY: RefCell<Option<(ExactChecks, Fuel)>> = const { RefCell::new(None) };
}

/// The assertions that were taken out of one schema, by the number of their format.
#[derive(Clone, Default)]
pub(super) struct ExactChecks(Vec<Arc<Check>>);

struct Check {
    keywords: Map<String, Value>,
    constraints: Vec<Constraint>,
}

pub(super) fn register(compiler: &mut Compiler) {
    compiler.enable_format_assertions();
    for format in FORMATS {
        compiler.register_format(format);
    }
}

impl ExactChecks {
    /// Replaces the keywords that boon gets wrong by a format. One with nothing to assert still
    /// counts the work.
    pub(super) fn take_over(&mut self, schema: &mut Map<String, Value>) -> Result<(), String> {
        let mut keywords = Map::new();
        schema.retain(|keyword, value| {
            let is_ours = needs_exact_check(keyword, value);
            if is_ours {
                keywords.insert(keyword.clone(), value.take());
            }
            !is_ours
        });
        let branches = BRANCHING.iter().any(|name| schema.contains_key(*name));
        if keywords.is_empty() && !branches {
            return Ok(());
        }
        let known = self.0.iter().position(|check| check.keywords == keywords);
        let number = known.unwrap_or(self.0.len());
        let format = FORMATS.get(number).ok_or_else(|| {
            format!(
                "it has more than {} different `multipleOf` values and patterns with look-around",
                FORMATS.len()
            )
        })?;
        if known.is_none() {
            self.0.push(Arc::new(Check::new(keywords)?));
        }
        schema.insert("format".to_owned(), format.name.into());
        Ok(())
    }

    /// Runs a validation with these checks. `None` if the fuel did not last.
    pub(super) fn during<T>(&self, fuel: Fuel, validation: impl FnOnce() -> T) -> Option<T> {
        UNDER_WAY.set(Some((self.clone(), fuel)));
        let result = validation();
        let (_, fuel) = UNDER_WAY.take()?;
        if fuel.is_used_up() {
            return None;
        }
        Some(result)
    }
}

fn needs_exact_check(keyword: &str, value: &Value) -> bool {
    match value {
        Value::String(pattern) => keyword == "pattern" && respell(pattern).backtracks,
        Value::Number(number) => {
            let is_large = number.as_f64().is_none_or(|n| n.abs() >= EXACT_FLOAT_LIMIT);
            keyword == "multipleOf" || BOUNDS.contains(&keyword) && is_large
        }
        _ => false,
    }
}

impl Check {
    fn new(keywords: Map<String, Value>) -> Result<Self, String> {
        let mut constraints = Vec::new();
        for (keyword, value) in &keywords {
            constraints.extend(match value {
                Value::String(source) => Some(Constraint::Pattern(Pattern::new(source)?)),
                number => Constraint::parse(keyword, number),
            });
        }
        Ok(Self {
            keywords,
            constraints,
        })
    }
}

fn check<const NUMBER: usize>(value: &Value) -> Result<(), Box<dyn Error>> {
    check_numbered(NUMBER, value).map_err(Box::from)
}

fn check_numbered(number: usize, value: &Value) -> Result<(), String> {
    UNDER_WAY.with_borrow(|under_way| {
        let (checks, fuel) = under_way.as_ref().ok_or("no validation is under way")?;
        if !fuel.spend(0) {
            return Err("too much work".to_owned());
        }
        let constraints = checks.0.get(number).map_or(&[][..], |c| &c.constraints);
        if constraints.is_empty() || !(value.is_string() || value.is_number()) {
            return Ok(());
        }
        let value = Tree::from(value);
        match constraints.iter().find_map(|c| c.broken_by(&value)) {
            Some(expected) => Err(format!("expected {expected}, got {}", quote(&value))),
            None => Ok(()),
        }
    })
}
