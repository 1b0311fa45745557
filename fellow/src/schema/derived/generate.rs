//! Has schemars write a type's schema, and mends what it would tell a model wrongly.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{formats::Format, limits, marks};
use crate::schema::{merge::add_description, types::Types, walk::subschemas};

/// Each call computes the defaults anew.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    generate(
        &T::schema_name(),
        SchemaGenerator::into_root_schema_for::<T>,
    )
}

fn generate(type_name: &str, root_schema: fn(SchemaGenerator) -> Schema) -> Value {
    let mut schema = root_schema(SchemaSettings::draft2020_12().into_generator());
    if schema.get("title").is_some_and(|title| title == type_name) {
        schema.remove("title");
    }
    schema.to_value()
}

/// The error is why the schema cannot be enforced.
pub(super) fn complete(schema: &mut Value, generate_again: fn() -> Value) -> Result<(), String> {
    let mut second = None;
    let pointers = subschemas(schema);
    for pointer in &pointers {
        let Some(part) = schema.pointer_mut(pointer) else {
            continue;
        };
        let note = Format::of(part).and_then(Format::note);
        let Value::Object(keywords) = part else {
            continue;
        };
        restore_doc_comment(keywords);
        if let Some(note) = note {
            add_description(keywords, &note);
        }
        if is_decimal(keywords) {
            keywords.insert(marks::DECIMAL.to_owned(), true.into());
        }
        if let Some(default) = keywords.get("default") {
            let again = second.get_or_insert_with(generate_again).pointer(pointer);
            if again.and_then(|again| again.get("default")) == Some(default) {
                let source = keywords.entry(marks::DEFAULT_SOURCE);
                source.or_insert_with(|| pointer.as_str().into());
            } else {
                keywords.shift_remove("default");
                keywords.insert(marks::UNSHOWN_DEFAULT.to_owned(), true.into());
            }
        }
    }
    if let Value::Object(root) = schema {
        declare_no_fields(root);
    }
    for pointer in &pointers {
        let limits = limits::restored(schema, pointer)?;
        if let Some(Value::Object(keywords)) = schema.pointer_mut(pointer) {
            keywords.extend(limits);
        }
    }
    Ok(())
}

/// schemars describes a decimal, and nothing else, as a number or a string with a pattern.
fn is_decimal(keywords: &Map<String, Value>) -> bool {
    let types = keywords.get("type").map(Types::declared);
    types.is_some_and(|types| types - Types::NULL == Types::STRING | Types::NUMBER)
        && keywords.contains_key("pattern")
}

/// schemars takes a first line that starts with `#` for a title, and cuts the `#` off.
fn restore_doc_comment(keywords: &mut Map<String, Value>) {
    let Some(Value::String(title)) = keywords.shift_remove("title") else {
        return;
    };
    let mut letters = title.chars();
    let is_heading = letters.next().is_some_and(char::is_uppercase)
        && letters.next().is_some_and(char::is_lowercase);
    let first_line = if is_heading {
        title
    } else {
        format!("#{title}")
    };
    let rest = keywords.insert("description".to_owned(), first_line.into());
    if let Some(Value::String(rest)) = rest {
        add_description(keywords, &rest);
    }
}

/// A struct without fields would otherwise read as null, or as an object that takes any field.
fn declare_no_fields(root: &mut Map<String, Value>) {
    if root.get("type").is_some_and(|name| name == "null") {
        root.insert("type".to_owned(), "object".into());
    }
    let says_more = ["additionalProperties", "patternProperties", "properties"]
        .iter()
        .any(|keyword| root.contains_key(*keyword));
    if root.get("type").is_some_and(|name| name == "object") && !says_more {
        root.insert("properties".to_owned(), json!({}));
    }
}
