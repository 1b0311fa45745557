//! The keywords that limit a value of the right type.

use std::{cmp::Ordering, collections::HashSet};

use regex_lite::Regex;
use serde_json::{Number, Value};

pub(super) enum Constraint {
    Bound {
        of: Measure,
        side: Side,
        limit: Number,
    },
    Pattern(Regex),
    UniqueItems,
}

#[derive(Clone, Copy)]
pub(super) enum Measure {
    Magnitude,
    Characters,
    Items,
    Fields,
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    AtLeast,
    AtMost,
    MoreThan,
    LessThan,
}

impl Constraint {
    /// The constraint that a keyword sets, if it is one that we check.
    pub(super) fn parse(keyword: &str, value: &Value) -> Option<Self> {
        use {Measure::*, Side::*};
        let (of, side) = match keyword {
            "minimum" => (Magnitude, AtLeast),
            "maximum" => (Magnitude, AtMost),
            "exclusiveMinimum" => (Magnitude, MoreThan),
            "exclusiveMaximum" => (Magnitude, LessThan),
            "minLength" => (Characters, AtLeast),
            "maxLength" => (Characters, AtMost),
            "minItems" => (Items, AtLeast),
            "maxItems" => (Items, AtMost),
            "minProperties" => (Fields, AtLeast),
            "maxProperties" => (Fields, AtMost),
            "pattern" => return Regex::new(value.as_str()?).ok().map(Self::Pattern),
            "uniqueItems" => return value.as_bool()?.then_some(Self::UniqueItems),
            _ => return None,
        };
        Some(Self::Bound {
            of,
            side,
            limit: value.as_number()?.clone(),
        })
    }

    /// Whether repairs inside a value bear on it: they can make items equal, or leave fields out.
    pub(super) fn waits_for_repair(&self) -> bool {
        matches!(
            self,
            Self::UniqueItems
                | Self::Bound {
                    of: Measure::Fields,
                    ..
                }
        )
    }

    /// What was expected instead, if the value breaks the constraint.
    pub(super) fn broken_by(&self, value: &Value) -> Option<String> {
        match self {
            Self::Pattern(pattern) => (!pattern.is_match(value.as_str()?))
                .then(|| format!("a string that matches the pattern {pattern}")),
            Self::UniqueItems => {
                let (items, mut seen) = (value.as_array()?, HashSet::new());
                let repeats = items.len() > 1 && items.iter().any(|item| !seen.insert(item));
                repeats.then(|| "no item twice".to_owned())
            }
            Self::Bound { of, side, limit } => {
                let (measured, unit) = match of {
                    Measure::Magnitude => (value.as_number()?.clone(), ""),
                    Measure::Characters => (value.as_str()?.chars().count().into(), " characters"),
                    Measure::Items => (value.as_array()?.len().into(), " items"),
                    Measure::Fields => (value.as_object()?.len().into(), " fields"),
                };
                let order = compare(&measured, limit)?;
                let (holds, words) = match side {
                    Side::AtLeast => (order.is_ge(), "at least"),
                    Side::AtMost => (order.is_le(), "at most"),
                    Side::MoreThan => (order.is_gt(), "more than"),
                    Side::LessThan => (order.is_lt(), "less than"),
                };
                (!holds).then(|| format!("{words} {limit}{unit}"))
            }
        }
    }
}

fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

/// The members of an `enum` that a value may mean: the equal one, or else those in another case.
pub(super) fn members_like<'a>(members: &'a [Value], value: &Value) -> Vec<&'a Value> {
    let is_equal = |member: &&Value| match (member.as_number(), value.as_number()) {
        (Some(a), Some(b)) => compare(a, b) == Some(Ordering::Equal),
        _ => *member == value,
    };
    if let Some(equal) = members.iter().find(is_equal) {
        return vec![equal];
    }
    let in_other_case = |member: &&Value| match (member.as_str(), value.as_str()) {
        (Some(a), Some(b)) => a
            .chars()
            .flat_map(char::to_lowercase)
            .eq(b.chars().flat_map(char::to_lowercase)),
        _ => false,
    };
    members.iter().filter(in_other_case).collect()
}
