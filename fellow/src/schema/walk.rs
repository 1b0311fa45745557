//! Finds the schemas within a schema.

use std::borrow::Cow;

use indexmap::IndexSet;
use serde_json::Value;

/// The keywords whose value is a schema.
pub(super) const HOLDS_ONE: &[&str] = &[
    "additionalItems",
    "additionalProperties",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// The keywords whose value is an array of schemas.
pub(super) const HOLDS_LIST: &[&str] = &["allOf", "anyOf", "items", "oneOf", "prefixItems"];
/// The keywords whose value is an object of schemas.
pub(super) const HOLDS_NAMED: &[&str] = &[
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

/// The JSON pointer of a `$ref`, if it points into the same document.
fn pointer_of(reference: &str) -> Option<Cow<'_, str>> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    pointer.decode_utf8().ok()
}

/// What a `$ref` points at, if it points into the same document.
pub(super) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&pointer_of(reference)?)
}

/// The JSON pointers of a schema and of all schemas in it, outer ones first.
pub(super) fn subschemas(root: &Value) -> IndexSet<String> {
    let mut found = IndexSet::from([String::new()]);
    let mut visited = 0;
    while let Some(at) = found.get_index(visited).cloned() {
        visited += 1;
        let keywords = root.pointer(&at).and_then(Value::as_object);
        for (keyword, value) in keywords.into_iter().flatten() {
            let keyword = keyword.as_str();
            match value {
                Value::String(reference) if keyword == "$ref" => {
                    found.extend(pointer_of(reference).map(String::from));
                }
                Value::Array(list) if HOLDS_LIST.contains(&keyword) => {
                    found.extend((0..list.len()).map(|index| format!("{at}/{keyword}/{index}")));
                }
                Value::Object(named) if HOLDS_NAMED.contains(&keyword) => {
                    for (name, schema) in named {
                        // In `dependencies`, an array lists names.
                        if !(keyword == "dependencies" && schema.is_array()) {
                            let name = name.replace('~', "~0").replace('/', "~1");
                            found.insert(format!("{at}/{keyword}/{name}"));
                        }
                    }
                }
                _ if HOLDS_ONE.contains(&keyword) => {
                    found.insert(format!("{at}/{keyword}"));
                }
                _ => {}
            }
        }
    }
    found
}
