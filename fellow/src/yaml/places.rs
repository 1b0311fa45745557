//! Reads the lines of a YAML text's keys and items, and nothing else.

use std::{collections::HashMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

use crate::config::Place;

#[derive(Default)]
pub(super) struct Places {
    text: Option<String>,
    within: HashMap<String, Place>,
}

impl From<Places> for Place {
    fn from(places: Places) -> Self {
        Self {
            line: 1,
            within: places.within,
        }
    }
}

impl<'de> Deserialize<'de> for Places {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Places {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Self>()? {
            let place = Place {
                line: key.referenced.line(),
                within: value.within,
            };
            self.within.insert(key.value, place);
        }
        Ok(self)
    }

    /// An item that is a name can be found by that too, as it would be in a map.
    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        let mut index = 0_usize;
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            let line = item.referenced.line();
            let Self { text, within } = item.value;
            if let Some(text) = text {
                let within = HashMap::new();
                self.within.insert(text, Place { line, within });
            }
            self.within
                .insert(index.to_string(), Place { line, within });
            index += 1;
        }
        Ok(self)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self {
            text: Some(text.to_owned()),
            ..self
        })
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }
}
