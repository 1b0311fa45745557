//! Sets of JSON types.

use std::ops::{BitAnd, BitOr};

use serde_json::Value;

use crate::message::arguments::Tree;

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
    pub(super) const BOOLEAN: Self = Self(2);
    pub(super) const INTEGER: Self = Self(4);
    pub(super) const FRACTION: Self = Self(8);
    const NUMBER: Self = Self(4 | 8);
    pub(super) const STRING: Self = Self(16);
    pub(super) const ARRAY: Self = Self(32);
    pub(super) const OBJECT: Self = Self(64);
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

    pub(super) fn of(value: &Tree) -> Self {
        match value {
            Tree::Null => Self::NULL,
            Tree::Bool(_) => Self::BOOLEAN,
            Tree::Number(number) if number.is_spelled_as_integer() => Self::INTEGER,
            Tree::Number(_) => Self::FRACTION,
            Tree::String(_) => Self::STRING,
            Tree::Array(_) => Self::ARRAY,
            Tree::Object(_) => Self::OBJECT,
        }
    }

    /// The types of an `enum`'s members. Any number stands for all numbers, since `2.0` equals `2`.
    pub(super) fn of_members<'a>(members: impl IntoIterator<Item = &'a Tree>) -> Self {
        let like = |member: &Tree| match member {
            Tree::Number(_) => Self::NUMBER,
            other => Self::of(other),
        };
        members.into_iter().map(like).fold(Self::NONE, BitOr::bitor)
    }

    pub(super) fn admits(self, value: &Tree) -> bool {
        self.has(Self::of(value))
    }

    pub(super) fn has(self, other: Self) -> bool {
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
