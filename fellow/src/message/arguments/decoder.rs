//! Lets serde read a [`Tree`] as it would read the tree's text, which is then not parsed again.

use std::{collections::HashSet, iter, ptr, slice, str::FromStr};

use indexmap::map;
use serde::{
    de::{
        DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess, Unexpected,
        Visitor,
        value::{BorrowedStrDeserializer, MapAccessDeserializer, MapDeserializer},
    },
    forward_to_deserialize_any,
};

use super::{
    failure::{Failure, OwnedStep},
    numeral::Numeral,
    tree::{Fields, RAW_VALUE_KEY, Tree},
};

/// A value that is about to be decoded.
#[derive(Clone, Copy)]
pub(crate) struct Decoder<'a> {
    value: &'a Tree,
    probe: Option<&'a Probe<'a>>,
}

/// A change to one field of some objects, made to see what the type does with that field.
pub(crate) struct Probe<'a> {
    pub(crate) objects: HashSet<*const Fields>,
    pub(crate) name: &'a str,
    pub(crate) change: Change<'a>,
}

/// With either change, the field comes after all others.
#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Twice,
    Replaced(&'a Tree),
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(value: &'a Tree, probe: Option<&'a Probe<'a>>) -> Self {
        Self { value, probe }
    }

    fn entries(self, fields: &'a Fields) -> Entries<'a> {
        let is_probed = |probe: &&Probe<'_>| probe.objects.contains(&ptr::from_ref(fields));
        let changed = self.probe.filter(is_probed).map(|probe| {
            let (value, times) = match probe.change {
                Change::Twice => (fields.get(probe.name).unwrap_or(&Tree::Null), 2),
                Change::Replaced(value) => (value, 1),
            };
            (probe.name, iter::repeat_n(value, times))
        });
        Entries {
            fields: fields.iter(),
            changed,
            current: ("", &Tree::Null),
            probe: self.probe,
        }
    }
}

/// Reads an integer straight as this type, since a 64-bit float in between would round it.
macro_rules! wide_integers {
    ($($method:ident => $visit:ident,)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
            match self.value {
                Tree::Number(number) if let Ok(read) = number.spelling().parse() => {
                    visitor.$visit(read)
                }
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for Decoder<'a> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.value {
            Tree::Null => visitor.visit_unit(),
            Tree::Bool(value) => visitor.visit_bool(*value),
            Tree::Number(number) => visit_number(number, visitor),
            Tree::String(text) => visitor.visit_borrowed_str(text),
            Tree::Array(all) => {
                let mut items = Items {
                    items: all.iter().enumerate(),
                    probe: self.probe,
                };
                let read = visitor.visit_seq(&mut items)?;
                if items.items.len() > 0 {
                    return Err(Error::invalid_length(all.len(), &"fewer items"));
                }
                Ok(read)
            }
            Tree::Object(fields) => {
                let mut entries = self.entries(fields);
                let read = visitor.visit_map(&mut entries)?;
                if entries.advance().is_some() {
                    return Err(Error::invalid_length(fields.len(), &"fewer fields"));
                }
                Ok(read)
            }
        }
    }

    wide_integers! {
        deserialize_i128 => visit_i128,
        deserialize_u128 => visit_u128,
    }

    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.value {
            Tree::Number(number) => match number.spelling().parse::<f32>() {
                Ok(read) if read.is_finite() => visitor.visit_f32(read),
                _ => Err(Error::custom("number out of range")),
            },
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.value {
            Tree::String(text) => visitor.visit_borrowed_bytes(text.as_bytes()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.value {
            Tree::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        if name == RAW_VALUE_KEY {
            let text = iter::once((RAW_VALUE_KEY, self.value.to_string()));
            return visitor.visit_map(MapDeserializer::new(text));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        match self.value {
            Tree::String(name) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            Tree::Object(fields) => {
                let mut entries = self.entries(fields);
                let read = visitor.visit_enum(MapAccessDeserializer::new(&mut entries))?;
                if entries.advance().is_some() {
                    return Err(Error::invalid_length(fields.len(), &"one variant"));
                }
                Ok(read)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f64 char str string unit unit_struct seq tuple
        tuple_struct map struct identifier
    }
}

fn visit_number<'a, V: Visitor<'a>>(number: &Numeral, visitor: V) -> Result<V::Value, Failure> {
    let integer = number.as_i128();
    if let Some(unsigned) = integer.and_then(|integer| integer.try_into().ok()) {
        return visitor.visit_u64(unsigned);
    }
    if let Some(negative) = integer.and_then(|integer| integer.try_into().ok()) {
        return visitor.visit_i64(negative);
    }
    match number.spelling().parse::<f64>() {
        Ok(read) if read.is_finite() => visitor.visit_f64(read),
        _ => Err(Error::custom("number out of range")),
    }
}

struct Items<'a> {
    items: iter::Enumerate<slice::Iter<'a, Tree>>,
    probe: Option<&'a Probe<'a>>,
}

impl<'a> SeqAccess<'a> for Items<'a> {
    type Error = Failure;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        let Some((index, item)) = self.items.next() else {
            return Ok(None);
        };
        let read = seed.deserialize(Decoder::new(item, self.probe));
        read.map(Some)
            .map_err(|failure| failure.within(OwnedStep::Item(index)))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.items.len())
    }
}

struct Entries<'a> {
    fields: map::Iter<'a, String, Tree>,
    /// The field that a probe changes, with the values that it has yet to be given.
    changed: Option<(&'a str, iter::RepeatN<&'a Tree>)>,
    current: (&'a str, &'a Tree),
    probe: Option<&'a Probe<'a>>,
}

impl<'a> Entries<'a> {
    fn advance(&mut self) -> Option<(&'a str, &'a Tree)> {
        let mut fields = (&mut self.fields).map(|(name, value)| (name.as_str(), value));
        let Some((changed, values)) = &mut self.changed else {
            return fields.next();
        };
        let unchanged = fields.find(|(name, _)| name != changed);
        unchanged.or_else(|| Some((*changed, values.next()?)))
    }

    fn in_current(&self, failure: Failure) -> Failure {
        failure.within(OwnedStep::Field(self.current.0.to_owned()))
    }
}

impl<'a> MapAccess<'a> for Entries<'a> {
    type Error = Failure;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        let Some(entry) = self.advance() else {
            return Ok(None);
        };
        self.current = entry;
        let read = seed.deserialize(Key(entry.0));
        read.map(Some).map_err(|failure| self.in_current(failure))
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Failure> {
        let read = seed.deserialize(Decoder::new(self.current.1, self.probe));
        read.map_err(|failure| self.in_current(failure))
    }
}

/// A key is always a string, in which a map may expect a number or a boolean.
struct Key<'a>(&'a str);

impl Key<'_> {
    fn parse<T: FromStr>(&self, expected: &dyn serde::de::Expected) -> Result<T, Failure> {
        let is_json = matches!(self.0, "true" | "false") || Numeral::parse(self.0).is_some();
        match self.0.parse() {
            Ok(read) if is_json => Ok(read),
            _ => Err(Error::invalid_value(Unexpected::Str(self.0), expected)),
        }
    }
}

macro_rules! parsed_keys {
    ($($method:ident => $visit:ident,)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
            let read = self.parse(&visitor)?;
            visitor.$visit(read)
        }
    )*};
}

impl<'a> Deserializer<'a> for Key<'a> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_borrowed_str(self.0)
    }

    parsed_keys! {
        deserialize_bool => visit_bool,
        deserialize_i8 => visit_i64,
        deserialize_i16 => visit_i64,
        deserialize_i32 => visit_i64,
        deserialize_i64 => visit_i64,
        deserialize_i128 => visit_i128,
        deserialize_u8 => visit_u64,
        deserialize_u16 => visit_u64,
        deserialize_u32 => visit_u64,
        deserialize_u64 => visit_u64,
        deserialize_u128 => visit_u128,
        deserialize_f32 => visit_f32,
        deserialize_f64 => visit_f64,
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct
        identifier ignored_any
    }
}
