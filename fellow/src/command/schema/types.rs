//! Sets of JSON types, and the readings of a value as another type that have only one meaning.

use std::ops::{BitAnd, BitOr};

use serde_json::{Number, Value};

use crate::message::arguments::{self, EXACT_FLOAT_LIMIT, MAX_QUOTINGS, Unreadable, exact_integer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Types(u8);

const NAMED: [(Types, &str, &str); 7] = [
    (Types::STRING, "string", "a string"),
    (Types::NUMBER, "number", "a number"),
    (Types::INTEGER, "integer", "an integer"),
    (Types::BOOLEAN, "boolean", "a boolean"),
    (Types::ARRAY, "array", "an array"),
    (Types::OBJECT, "object", "an object"),
    (Types::NULL, "null", "null"),
];

impl Types {
    pub(super) const NONE: Self = Self(0);
    pub(super) const NULL: Self = Self(1);
    const BOOLEAN: Self = Self(2);
    const INTEGER: Self = Self(4);
    const FRACTION: Self = Self(8);
    const NUMBER: Self = Self(4 | 8);
    const STRING: Self = Self(16);
    const ARRAY: Self = Self(32);
    const OBJECT: Self = Self(64);
    pub(super) const ANY: Self = Self(127);

    /// The set that a schema's `type` names. A name that we do not know passes everything.
    pub(super) fn declared(keyword: &Value) -> Self {
        match keyword {
            Value::Array(names) => names
                .iter()
                .map(Self::declared)
                .fold(Self::NONE, BitOr::bitor),
            name => NAMED
                .iter()
                .find(|named| name == named.1)
                .map_or(Self::ANY, |named| named.0),
        }
    }

    /// Whether a schema's `type` is one or more names, all of which we know.
    pub(super) fn are_known(keyword: &Value) -> bool {
        let is_known = |name: &Value| NAMED.iter().any(|named| name == named.1);
        match keyword {
            Value::Array(names) => !names.is_empty() && names.iter().all(is_known),
            name => is_known(name),
        }
    }

    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if number.is_f64() => Self::FRACTION,
            Value::Number(_) => Self::INTEGER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    /// Like [`Self::of`], but any number stands for all numbers, since `2.0` equals `2`.
    pub(super) fn like(value: &Value) -> Self {
        if value.is_number() {
            Self::NUMBER
        } else {
            Self::of(value)
        }
    }

    pub(super) fn admits(self, value: &Value) -> bool {
        self.has(Self::of(value))
    }

    fn has(self, other: Self) -> bool {
        self & other == other
    }

    /// The types' names in a schema, each with the words for it.
    pub(super) fn names(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_implied = move |types| types == Self::INTEGER && self.has(Self::NUMBER);
        let named = NAMED
            .into_iter()
            .filter(move |&(types, ..)| self.has(types) && !is_implied(types));
        named.map(|(_, name, words)| (name, words))
    }

    /// Reads a value that is of none of these types as one of them.
    pub(super) fn reread(
        self,
        value: &Value,
        max_depth: usize,
    ) -> Result<Value, Option<Unreadable>> {
        self.reread_quoted(value, max_depth, MAX_QUOTINGS)
    }

    fn reread_quoted(
        self,
        value: &Value,
        max_depth: usize,
        quotings: usize,
    ) -> Result<Value, Option<Unreadable>> {
        let reread = match value {
            Value::Number(number) => whole(number).map(Value::from),
            Value::String(text) => match text.trim() {
                text if text.eq_ignore_ascii_case("true") => Some(true.into()),
                text if text.eq_ignore_ascii_case("false") => Some(false.into()),
                text if !text.starts_with(['[', '{', '"', '`']) => exact_integer(text)
                    .or_else(|| text.parse().ok())
                    .map(Value::Number),
                text if quotings > 0 && self & (Self::ARRAY | Self::OBJECT) != Self::NONE => {
                    match arguments::parse(text, max_depth)? {
                        inner @ Value::String(_) => {
                            Some(self.reread_quoted(&inner, max_depth, quotings - 1)?)
                        }
                        parsed => Some(parsed),
                    }
                }
                _ => None,
            },
            _ => None,
        };
        reread.filter(|value| self.admits(value)).ok_or(None)
    }
}

fn whole(number: &Number) -> Option<i64> {
    let float = number.as_f64()?;
    (float.fract() == 0.0 && float.abs() < EXACT_FLOAT_LIMIT as f64).then_some(float as i64)
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
