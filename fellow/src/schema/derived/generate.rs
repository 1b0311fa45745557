//! Has schemars write a type's schema, and mends what it would tell a model wrongly.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::schema::{merge::add_description, node::UNSHOWN_DEFAULT, walk::subschemas};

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

pub(super) fn complete(schema: &mut Value, generate_again: fn() -> Value) {
    let mut second = None;
    for pointer in subschemas(schema) {
        let Some(Value::Object(keywords)) = schema.pointer_mut(&pointer) else {
            continue;
        };
        restore_doc_comment(keywords);
        if let Some(default) = keywords.get("default") {
            let again = second.get_or_insert_with(generate_again).pointer(&pointer);
            if again.and_then(|again| again.get("default")) != Some(default) {
                keywords.shift_remove("default");
                keywords.insert(UNSHOWN_DEFAULT.to_owned(), true.into());
            }
        }
    }
    if let Value::Object(root) = schema {
        declare_no_fields(root);
    }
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
