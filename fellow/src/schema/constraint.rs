//! The keywords that limit a value of the right type.

use std::collections::HashSet;

use serde_json::Value;

use super::pattern::Pattern;
use crate::message::arguments::{Numeral, Tree};

pub(super) enum Constraint {
    Bound {
        of: Measure,
        side: Side,
        limit: Numeral,
    },
    MultipleOf(Numeral),
    Pattern(Pattern),
    UniqueItems,
    /// What a Rust integer type can hold.
    IntegerRange(i128, u128),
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
            "multipleOf" if value.as_f64()? > 0.0 => {
                return Some(Self::MultipleOf(value.as_number()?.into()));
            }
            "uniqueItems" if value == true => return Some(Self::UniqueItems),
            _ => return None,
        };
        let limit = value.as_number()?.into();
        Some(Self::Bound { of, side, limit })
    }

    /// The range of the integer type that schemars names with this `format`, such as `uint32`.
    pub(super) fn integer_range(format: &str) -> Option<Self> {
        let (sign, bits) = format.split_once("int")?;
        let bits = if bits.is_empty() {
            usize::BITS
        } else {
            bits.parse().ok()?
        };
        let unused_bits = u128::BITS.checked_sub(bits)?;
        let (least, most) = match sign {
            "u" => (0, u128::MAX.checked_shr(unused_bits)?),
            "" => (
                i128::MIN.checked_shr(unused_bits)?,
                u128::MAX.checked_shr(unused_bits + 1)?,
            ),
            _ => return None,
        };
        Some(Self::IntegerRange(least, most))
    }

    /// Whether it limits numbers, and so says nothing about a string.
    pub(super) fn is_numeric(&self) -> bool {
        matches!(
            self,
            Self::MultipleOf(_)
                | Self::Bound {
                    of: Measure::Magnitude,
                    ..
                }
        )
    }

    /// What was expected instead, if the value breaks the constraint.
    pub(super) fn broken_by(&self, value: &Tree) -> Option<String> {
        match (self, value) {
            (Self::Pattern(pattern), Tree::String(text)) if !pattern.is_match(text) => Some(
                format!("a string that matches the pattern {}", pattern.source),
            ),
            (Self::UniqueItems, Tree::Array(items)) if has_repeats(items) => {
                Some("no item twice".to_owned())
            }
            (Self::MultipleOf(divisor), Tree::Number(number))
                if !number.is_multiple_of(divisor) =>
            {
                Some(format!("a multiple of {divisor}"))
            }
            (Self::IntegerRange(least, most), Tree::Number(number))
                if !is_in_range(number, *least, *most) =>
            {
                Some(format!("an integer from {least} to {most}"))
            }
            (Self::Bound { of, side, limit }, _) => broken_bound(*of, *side, limit, value),
            _ => None,
        }
    }
}

fn is_in_range(number: &Numeral, least: i128, most: u128) -> bool {
    match number.as_i128() {
        Some(negative @ ..0) => negative >= least,
        Some(positive) => positive.unsigned_abs() <= most,
        None => number
            .spelling()
            .parse()
            .is_ok_and(|large: u128| large <= most),
    }
}

fn has_repeats(items: &[Tree]) -> bool {
    let mut seen = HashSet::new();
    items.len() > 1 && items.iter().any(|item| !seen.insert(item))
}

fn broken_bound(of: Measure, side: Side, limit: &Numeral, value: &Tree) -> Option<String> {
    let compare = |count: usize| Numeral::from(count).cmp(limit);
    let (order, unit) = match (of, value) {
        (Measure::Magnitude, Tree::Number(number)) => (number.cmp(limit), ""),
        (Measure::Characters, Tree::String(text)) => (compare(text.chars().count()), " characters"),
        (Measure::Items, Tree::Array(items)) => (compare(items.len()), " items"),
        (Measure::Fields, Tree::Object(fields)) => (compare(fields.len()), " fields"),
        _ => return None,
    };
    let (holds, words) = match side {
        Side::AtLeast => (order.is_ge(), "at least"),
        Side::AtMost => (order.is_le(), "at most"),
        Side::MoreThan => (order.is_gt(), "more than"),
        Side::LessThan => (order.is_lt(), "less than"),
    };
    if holds {
        return None;
    }
    Some(format!("{words} {limit}{unit}"))
}
