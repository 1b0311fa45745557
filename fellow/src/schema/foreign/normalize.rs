//! Makes a schema as servers really write it into a well-formed one, with the same assertions.
//!
//! A keyword whose value is malformed asserts nothing that could be known, so it goes. Otherwise one
//! `"required": true` would cost the whole tool.

use indexmap::IndexSet;
use serde_json::{Map, Value};

use crate::schema::{
    keywords::{Draft, is_well_formed},
    walk::subschemas,
};

/// These assert nothing, and a malformed one would fail the meta-schema.
const ANNOTATIONS: &[&str] = &[
    "$comment",
    "contentEncoding",
    "contentMediaType",
    "contentSchema",
    "default",
    "deprecated",
    "description",
    "examples",
    "format",
    "readOnly",
    "title",
    "writeOnly",
];

pub(super) fn normalize(root: &mut Value, draft: Draft) {
    for pointer in subschemas(root).iter().rev() {
        match root.pointer_mut(pointer) {
            Some(Value::Object(schema)) => {
                rewrite_older_dialects(schema, draft);
                schema.retain(|keyword, value| {
                    !ANNOTATIONS.contains(&keyword.as_str()) && is_well_formed(keyword, value)
                });
                remove_repeats(schema);
            }
            Some(Value::Bool(_)) | None => {}
            Some(malformed) => *malformed = Value::Bool(true),
        }
    }
    if let Value::Object(root) = root {
        root.shift_remove("$schema");
    }
}

/// Draft 7's anchors, OpenAPI's `nullable`, and draft 4's exclusive bounds.
fn rewrite_older_dialects(schema: &mut Map<String, Value>, draft: Draft) {
    let id = schema.get("$id").and_then(Value::as_str);
    if draft > Draft::V7
        && let Some(anchor) = id.and_then(|id| id.strip_prefix('#'))
        && anchor.starts_with(char::is_alphabetic)
    {
        schema.insert("$anchor".to_owned(), anchor.into());
        schema.shift_remove("$id");
    }
    if schema.get("nullable") == Some(&Value::Bool(true)) {
        match schema.get_mut("type") {
            Some(Value::Array(names)) => names.push("null".into()),
            Some(name) => *name = vec![name.take(), "null".into()].into(),
            None => {}
        }
    }
    for (flag, bound) in [
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ] {
        if schema.get(flag) == Some(&Value::Bool(true))
            && let Some(limit) = schema.shift_remove(bound)
        {
            schema.insert(flag.to_owned(), limit);
        }
    }
}

fn remove_repeats(schema: &mut Map<String, Value>) {
    for keyword in ["type", "enum", "required"] {
        if let Some(Value::Array(list)) = schema.get_mut(keyword) {
            *list = IndexSet::<Value>::from_iter(list.drain(..))
                .into_iter()
                .collect();
        }
    }
}
