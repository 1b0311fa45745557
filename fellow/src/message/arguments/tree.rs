//! Parsed JSON that loses nothing of what was written.

use std::{
    fmt,
    hash::{Hash, Hasher},
    mem,
};

use foldhash::fast::RandomState;
use indexmap::{IndexMap, map::Entry};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};

use super::{numeral::Numeral, scan};
use crate::text::excerpt;

/// serde_json reads the string under this key as more JSON, which no limit has seen.
pub(super) const RAW_VALUE_KEY: &str = "$serde_json::private::RawValue";
/// With its feature `arbitrary_precision`, serde_json gives a number as a map with this one key.
const NUMBER_KEY: &str = "$serde_json::private::Number";

pub(crate) type Fields = IndexMap<String, Tree, RandomState>;

/// Like `serde_json::Value`, but each number keeps its spelling. It displays as JSON.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Tree {
    Null,
    Bool(bool),
    Number(Numeral),
    String(String),
    Array(Vec<Tree>),
    Object(Box<Fields>),
}

/// A parsed text.
pub(super) struct Parse {
    pub(super) tree: Tree,
    /// Whether a key, or the whole value, came more than once.
    pub(super) had_repeats: bool,
}

/// What comes twice counts once, and is an error if the two differ.
pub(super) fn parse(text: &str, max_depth: usize) -> serde_json::Result<Parse> {
    let mut builder = Builder {
        numerals: scan::numerals(text),
        numerals_passed: 0,
        levels_left: max_depth,
        had_repeats: false,
    };
    let mut json = serde_json::Deserializer::from_str(text);
    let tree = builder.deserialize(&mut json)?;
    while let Err(trailing) = json.end() {
        if tree.as_object().is_none() {
            return Err(trailing);
        }
        match builder.deserialize(&mut json) {
            Ok(again) if again == tree => builder.had_repeats = true,
            Ok(Tree::Object(_)) => {
                return Err(de::Error::custom("two different objects were sent"));
            }
            _ => return Err(trailing),
        }
    }
    let had_repeats = builder.had_repeats;
    Ok(Parse { tree, had_repeats })
}

struct Builder<N> {
    /// serde shows no number's spelling, but meets the numbers in this order. The text is scanned
    /// for them only if one is no plain integer.
    numerals: N,
    /// How many plain integers have been read since the last of those.
    numerals_passed: usize,
    levels_left: usize,
    had_repeats: bool,
}

impl<'de, N: Iterator<Item = &'de str>> Builder<N> {
    fn next_spelling<E: de::Error>(&mut self) -> Result<Tree, E> {
        let spelling = self.numerals.nth(mem::take(&mut self.numerals_passed));
        let spelling = spelling.ok_or_else(|| E::custom("a number is malformed"))?;
        Ok(Tree::Number(Numeral::spelled(spelling)))
    }

    fn descend<E: de::Error>(&mut self) -> Result<(), E> {
        let left = self.levels_left.checked_sub(1);
        self.levels_left = left.ok_or_else(|| E::custom("it is nested too deeply"))?;
        Ok(())
    }
}

/// Whether some crate in the program has turned on serde_json's feature `arbitrary_precision`.
fn numbers_come_as_maps() -> bool {
    let number = "1.50".parse::<Number>();
    number.is_ok_and(|number| number.to_string() == "1.50")
}

impl<'de, N: Iterator<Item = &'de str>> DeserializeSeed<'de> for &mut Builder<N> {
    type Value = Tree;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Tree, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de, N: Iterator<Item = &'de str>> Visitor<'de> for &mut Builder<N> {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        Ok(Tree::Bool(value))
    }

    fn visit_i64<E>(self, integer: i64) -> Result<Tree, E> {
        self.numerals_passed += 1;
        Ok(Tree::Number(integer.into()))
    }

    fn visit_u64<E: de::Error>(self, integer: u64) -> Result<Tree, E> {
        self.numerals_passed += 1;
        Ok(Tree::Number((&Number::from(integer)).into()))
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Tree, E> {
        self.next_spelling()
    }

    fn visit_str<E>(self, text: &str) -> Result<Tree, E> {
        Ok(Tree::String(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut written: A) -> Result<Tree, A::Error> {
        self.descend()?;
        let mut items = Vec::new();
        while let Some(item) = written.next_element_seed(&mut *self)? {
            items.push(item);
        }
        self.levels_left += 1;
        Ok(Tree::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut written: A) -> Result<Tree, A::Error> {
        let mut next_key = written.next_key::<String>()?;
        if next_key.as_deref() == Some(NUMBER_KEY) && numbers_come_as_maps() {
            let number = Numeral::parse(&written.next_value::<String>()?);
            let number = number.ok_or_else(|| de::Error::custom("a number is malformed"))?;
            return Ok(Tree::Number(number));
        }
        self.descend()?;
        let mut fields = Fields::default();
        while let Some(key) = next_key {
            if key == RAW_VALUE_KEY {
                return Err(de::Error::custom(format!("the key `{key}` is reserved")));
            }
            let value = written.next_value_seed(&mut *self)?;
            match fields.entry(key) {
                Entry::Vacant(free) => drop(free.insert(value)),
                Entry::Occupied(first) if *first.get() == value => self.had_repeats = true,
                Entry::Occupied(first) => {
                    return Err(de::Error::custom(format!(
                        "the key `{}` comes twice, with different values",
                        excerpt(first.key(), 80)
                    )));
                }
            }
            next_key = written.next_key()?;
        }
        self.levels_left += 1;
        Ok(Tree::Object(Box::new(fields)))
    }
}

impl Tree {
    pub(crate) fn empty_object() -> Self {
        Self::Object(Box::default())
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn as_object(&self) -> Option<&Fields> {
        match self {
            Self::Object(fields) => Some(fields),
            _ => None,
        }
    }

    /// The items of an array, or the values of an object.
    pub(crate) fn children(&self) -> impl Iterator<Item = &Self> {
        let items = match self {
            Self::Array(items) => items.as_slice(),
            _ => &[],
        };
        let values = self.as_object().into_iter().flat_map(Fields::values);
        items.iter().chain(values)
    }

    /// A copy in which each value that `replacement` gives another for is replaced.
    pub(crate) fn copy_with(&self, replacement: &dyn Fn(&Self) -> Option<Self>) -> Self {
        replacement(self).unwrap_or_else(|| match self {
            Self::Array(items) => {
                let copies = items.iter().map(|item| item.copy_with(replacement));
                Self::Array(copies.collect())
            }
            Self::Object(fields) => {
                let copies = fields
                    .iter()
                    .map(|(name, value)| (name.clone(), value.copy_with(replacement)));
                Self::Object(Box::new(copies.collect()))
            }
            plain => plain.clone(),
        })
    }

    /// Roughly the bytes of memory that it takes.
    pub(crate) fn footprint(&self) -> usize {
        let own = match self {
            Self::String(text) => text.len(),
            Self::Object(fields) => fields.keys().map(|key| 64 + key.len()).sum::<usize>() + 256,
            Self::Array(_) => 128,
            _ => 0,
        };
        64 + own + self.children().map(Self::footprint).sum::<usize>()
    }
}

impl Hash for Tree {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => {}
            Self::Bool(value) => value.hash(state),
            Self::Number(numeral) => numeral.hash(state),
            Self::String(text) => text.hash(state),
            Self::Array(items) => items.hash(state),
            Self::Object(fields) => {
                let mut sorted = Vec::from_iter(fields.iter());
                sorted.sort_unstable_by_key(|(name, _)| *name);
                sorted.hash(state);
            }
        }
    }
}

impl From<&Value> for Tree {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => Self::Number(number.into()),
            Value::String(text) => Self::String(text.clone()),
            Value::Array(items) => Self::Array(items.iter().map(Self::from).collect()),
            Value::Object(fields) => {
                let fields = fields
                    .iter()
                    .map(|(name, value)| (name.clone(), value.into()));
                Self::Object(Box::new(fields.collect()))
            }
        }
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::to_string(text).map_err(|_| fmt::Error);
        let comma_before = |index: usize| if index == 0 { "" } else { "," };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Number(numeral) => write!(f, "{numeral}"),
            Self::String(text) => f.write_str(&quoted(text)?),
            Self::Array(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma_before(index))?;
                }
                f.write_str("]")
            }
            Self::Object(fields) => {
                f.write_str("{")?;
                for (index, (name, value)) in fields.iter().enumerate() {
                    write!(f, "{}{}:{value}", comma_before(index), quoted(name)?)?;
                }
                f.write_str("}")
            }
        }
    }
}
