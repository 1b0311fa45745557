//! Keeps the digits and the limits of a decimal, which may come as a number or as a string.
//!
//! serde hands a number on as a float, so a decimal is given its number as a string.

use std::{collections::HashSet, ptr};

use super::{trial::Trial, values};
use crate::{
    message::arguments::{Numeral, Tree},
    schema::{
        constraint::Constraint,
        node::{Graph, Id},
        problem::{Problems, Step},
    },
};

/// The pattern that schemars gives a decimal. It lacks some spellings of a number, such as `1e-3`.
const USUAL_PATTERN: &str = r"^-?\d+(\.\d+)?([eE]\d+)?$";
/// Only a decimal type without a limit on its digits takes this.
const VERY_LARGE: &str = "10000000000000000000000000000000000000000";

/// What was expected instead, for each constraint that a decimal breaks in either of its forms.
pub(in crate::schema) fn broken_by<'a>(
    value: &Tree,
    constraints: impl Iterator<Item = &'a Constraint>,
) -> Vec<String> {
    let number = number_in(value).map(Tree::Number);
    let text = quoted(value);
    let text = text.as_ref().unwrap_or(value);
    let broken = constraints.filter_map(|constraint| match (constraint, &number) {
        (Constraint::Pattern(pattern), Some(_)) if pattern.source == USUAL_PATTERN => None,
        (_, Some(number)) if constraint.is_numeric() => constraint.broken_by(number),
        (_, None) if constraint.is_numeric() && !value.is_null() => {
            Some("a plain number such as 12.50".to_owned())
        }
        _ => constraint.broken_by(text),
    });
    let mut broken: Vec<String> = broken.collect();
    broken.dedup();
    broken
}

fn number_in(value: &Tree) -> Option<Numeral> {
    match value {
        Tree::Number(number) => Some(number.clone()),
        Tree::String(text) => Numeral::parse(text),
        _ => None,
    }
}

fn quoted(value: &Tree) -> Option<Tree> {
    match value {
        Tree::Number(number) => Some(Tree::String(number.to_string())),
        _ => None,
    }
}

/// The decimals in one value.
pub(super) struct Decimals<'a> {
    whole: &'a Tree,
    found: Vec<Found<'a>>,
}

struct Found<'a> {
    path: Vec<Step<'a>>,
    /// The node of its schema.
    node: Option<Id>,
    value: &'a Tree,
}

impl Found<'_> {
    fn is_number_that(&self, passes: fn(&Numeral) -> bool) -> bool {
        matches!(self.value, Tree::Number(number) if passes(number))
    }
}

impl<'a> Decimals<'a> {
    pub(super) fn within(graph: &'a Graph, whole: &'a Tree) -> Self {
        let mut found = Vec::new();
        values::for_each(graph, whole, &mut |path, shape, value| {
            if shape.is_decimal() {
                found.push(Found {
                    path: path.to_vec(),
                    node: shape.ids().last().copied(),
                    value,
                });
            }
        });
        Self { whole, found }
    }

    pub(super) fn count(&self) -> usize {
        self.found.len()
    }

    /// The whole value with the decimals in quotes whose number passes, if there are any.
    pub(super) fn quote(&self, passes: fn(&Numeral) -> bool) -> Option<Tree> {
        let chosen: HashSet<*const Tree> = self
            .found
            .iter()
            .filter(|found| found.is_number_that(passes))
            .map(|found| ptr::from_ref(found.value))
            .collect();
        if chosen.is_empty() {
            return None;
        }
        let is_chosen = |value: &Tree| chosen.contains(&ptr::from_ref(value));
        let replacement = |value: &Tree| quoted(Some(value).filter(|value| is_chosen(value))?);
        Some(self.whole.copy_with(&replacement))
    }

    /// Refuses a decimal that its type would round. The schema does not tell which type that is.
    pub(super) fn check_places(&self, trial: &Trial<'_>) -> Result<(), Problems> {
        let very_large = Tree::String(VERY_LARGE.to_owned());
        let mut nodes_tried = HashSet::new();
        self.refuse_any(|found| {
            number_in(found.value).is_some_and(|number| number.has_too_many_places())
                && nodes_tried.insert(found.node)
                && !trial.would_take(found.value, &very_large)
        })
    }

    /// Refuses a number that a float would round, where it cannot be given as a string.
    pub(super) fn check_unquoted(&self) -> Result<(), Problems> {
        self.refuse_any(|found| found.is_number_that(Numeral::is_rounded))
    }

    fn refuse_any(&self, is_rounded: impl FnMut(&&Found<'a>) -> bool) -> Result<(), Problems> {
        let advice = "this number has too many digits to be passed on exactly";
        match self.found.iter().find(is_rounded) {
            Some(found) => Err(Problems::one(&found.path, advice)),
            None => Ok(()),
        }
    }
}
