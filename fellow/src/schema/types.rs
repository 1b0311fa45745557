//! Sets of JSON types.

use bitflags::bitflags;
use serde_json::Value;

use crate::message::arguments::Tree;

bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub(super) struct Types: u8 {
        const NULL = 1;
        const BOOLEAN = 1 << 1;
        const INTEGER = 1 << 2;
        const FRACTION = 1 << 3;
        const NUMBER = Self::INTEGER.bits() | Self::FRACTION.bits();
        const STRING = 1 << 4;
        const ARRAY = 1 << 5;
        const OBJECT = 1 << 6;
    }
}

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
    /// The set that a schema's `type` names. A name that we do not know passes everything.
    pub(super) fn declared(keyword: &Value) -> Self {
        match keyword {
            Value::Array(names) => names.iter().map(Self::declared).collect(),
            name => NAMED
                .iter()
                .find(|named| name == named.1)
                .map_or(Self::all(), |named| named.0),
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
        members.into_iter().map(like).collect()
    }

    pub(super) fn admits(self, value: &Tree) -> bool {
        self.contains(Self::of(value))
    }

    /// The types' names in a schema, each with the words for it.
    pub(super) fn names(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_implied = move |types| types == Self::INTEGER && self.contains(Self::NUMBER);
        let named = NAMED
            .into_iter()
            .filter(move |&(types, ..)| self.contains(types) && !is_implied(types));
        named.map(|(_, name, words)| (name, words))
    }
}
