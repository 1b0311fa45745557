//! The marks by which `#[fellow::input]` tells what schemars leaves out of a type's schema.
//!
//! The fns here are the `transform`s that the macro puts on fields. They act only while Fellow reads
//! the type, so that a schema which the program makes for another use stays as it was.

use std::{any::type_name, cell::RefCell};

use schemars::Schema;
use serde_json::{Map, Value, json};

use super::formats::Format;
use crate::schema::{types::Types, walk::edit_all};

/// On a field with a default that the schema cannot show, so that null does not mean "left out".
pub(in crate::schema) const UNSHOWN_DEFAULT: &str = "x-unshown-default";
/// Names the flattened `Option` that a field is part of.
pub(crate) const FLATTENED_FROM: &str = "x-flattened-from";
/// On the schema of a decimal type.
pub(in crate::schema) const DECIMAL: &str = "x-decimal";
/// On a string that a fn of the program's own reads, whatever its `format` says.
pub(super) const OWN_FORMAT: &str = "x-own-format";
/// The number of the fn that computes a default, or else the JSON pointer of its schema.
pub(in crate::schema) const DEFAULT_SOURCE: &str = "x-default-source";
/// Holds the limits that a field declares and that schemars has dropped.
pub(super) const DROPPED_LIMITS: &str = "x-dropped-limits";

const DECIMAL_CRATES: [&str; 2] = ["rust_decimal", "bigdecimal"];

pub(crate) type ComputeDefault = fn() -> Option<Value>;

thread_local! {
    /// The fns that compute the defaults of the type that is being read.
    static READING: RefCell<Option<Vec<ComputeDefault>>> = const { RefCell::new(None) };
}

/// A type's schema with the marks, and the fns that those refer to by number.
pub(super) fn marked(generate: fn() -> Value) -> (Value, Vec<ComputeDefault>) {
    let outer = READING.replace(Some(Vec::new()));
    let schema = generate();
    (schema, READING.replace(outer).unwrap_or_default())
}

fn is_reading() -> bool {
    READING.with_borrow(Option::is_some)
}

pub(crate) fn default_from(schema: &mut Schema, compute: ComputeDefault) {
    READING.with_borrow_mut(|reading| {
        if let Some(defaults) = reading {
            schema.insert(DEFAULT_SOURCE.to_owned(), defaults.len().into());
            defaults.push(compute);
        }
    });
}

/// schemars applies a limit only where the field's own schema has the type for it, and so drops it
/// for a newtype. `levels` is how many `inner(..)` stand around it.
pub(crate) fn limit(schema: &mut Schema, levels: usize, keyword: &str, value: Value) {
    if !is_reading() {
        return;
    }
    if levels > 0 {
        match schema.get_mut("items").map(<&mut Schema>::try_from) {
            Some(Ok(items)) => limit(items, levels - 1, keyword, value),
            _ => limit(schema, 0, "inner", value),
        }
        return;
    }
    let for_lists = keyword.replace("Length", "Items");
    if schema.get(keyword).or(schema.get(&for_lists)).is_none() {
        let dropped = schema.ensure_object().entry(DROPPED_LIMITS);
        dropped.or_insert_with(|| json!({}))[keyword] = value;
    }
}

/// Says what a field of the type `T` holds, where an attribute has replaced its schema or its
/// decoder. `reader` is the path that `#[serde(with)]` or `deserialize_with` names, if any.
pub(crate) fn holds<T: ?Sized>(schema: &mut Schema, reader: &str) {
    if is_reading() {
        describe(schema, type_name::<T>(), reader);
    }
}

fn describe(schema: &mut Schema, full_name: &str, reader: &str) {
    let paths = full_name.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    let types: Vec<(&str, &str)> = paths
        .filter_map(|path| Some((path.split_once("::")?.0, path.rsplit_once("::")?.1)))
        .collect();
    let is_decimal = types.iter().any(|(from, _)| DECIMAL_CRATES.contains(from));
    let is_read_as_usual = reader.is_empty() || reader.contains("rust_decimal");
    let format = if reader.contains("rfc3339") || reader.contains("iso8601") {
        Some("date-time")
    } else {
        let mut formats = types
            .iter()
            .filter_map(|(from, name)| Format::of_type(from, name));
        formats
            .next()
            .filter(|_| reader.is_empty())
            .map(|format| format.name)
    };
    edit_only_scalar(schema, &mut |keywords| {
        if is_decimal && is_read_as_usual {
            keywords.insert(DECIMAL.to_owned(), true.into());
        } else if let Some(format) = format {
            keywords.entry("format").or_insert(format.into());
        } else if !reader.is_empty() {
            keywords.insert(OWN_FORMAT.to_owned(), true.into());
        }
    });
}

/// Changes the schema of the one string or number in a field, be it in an `Option` or a list.
fn edit_only_scalar(schema: &mut Schema, edit: &mut dyn FnMut(&mut Map<String, Value>)) {
    let is_scalar = |keywords: &Map<String, Value>| {
        let types = keywords.get("type").map(Types::declared);
        types.is_some_and(|types| types.intersects(Types::STRING | Types::NUMBER))
    };
    let mut value = schema.clone().to_value();
    let mut scalars = 0;
    edit_all(&mut value, &mut |keywords| {
        if is_scalar(keywords) {
            scalars += 1;
            edit(keywords);
        }
    });
    if scalars == 1
        && let Ok(edited) = value.try_into()
    {
        *schema = edited;
    }
}
