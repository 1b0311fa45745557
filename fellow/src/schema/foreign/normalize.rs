//! Makes a schema as servers really write it into one that boon takes, with the same assertions.
//!
//! A keyword whose value is malformed asserts nothing that could be known, so it goes. Otherwise one
//! `"required": true` would cost the whole tool.

use boon::Draft;
use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::exact::ExactChecks;
use crate::schema::{
    pattern::respell,
    types::Types,
    walk::{HOLDS_LIST, HOLDS_NAMED, HOLDS_ONE, subschemas},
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

pub(super) fn normalize(
    root: &mut Value,
    draft: Draft,
    exact: &mut ExactChecks,
) -> Result<(), String> {
    // Inner schemas go first, since an outer one may rename the keys that lead to them.
    for pointer in subschemas(root).iter().rev() {
        match root.pointer_mut(pointer) {
            Some(Value::Object(schema)) => {
                rewrite_older_dialects(schema, draft);
                schema.retain(|keyword, value| {
                    !ANNOTATIONS.contains(&keyword.as_str()) && is_well_formed(keyword, value)
                });
                remove_repeats(schema);
                exact.take_over(schema)?;
                respell_patterns(schema);
            }
            Some(Value::Bool(_)) | None => {}
            Some(malformed) => *malformed = Value::Bool(true),
        }
    }
    if let Value::Object(root) = root {
        root.shift_remove("$schema");
    }
    Ok(())
}

/// Draft 7's anchors, OpenAPI's `nullable`, and draft 4's exclusive bounds.
fn rewrite_older_dialects(schema: &mut Map<String, Value>, draft: Draft) {
    let id = schema.get("$id").and_then(Value::as_str);
    if !matches!(draft, Draft::V6 | Draft::V7)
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

fn is_well_formed(keyword: &str, value: &Value) -> bool {
    let number = value.as_f64();
    match keyword {
        "$schema" => value.as_str().and_then(Draft::from_url).is_some(),
        // Some generators give each schema its own JSON pointer as an id.
        "$id" => value.as_str().is_some_and(|id| !id.starts_with("#/")),
        "$ref" | "pattern" => value.is_string(),
        "type" => Types::are_known(value),
        "enum" => value.is_array(),
        "required" => value
            .as_array()
            .is_some_and(|names| names.iter().all(Value::is_string)),
        "uniqueItems" => value.is_boolean(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => number.is_some(),
        "multipleOf" => number.is_some_and(|divisor| divisor > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => {
            number.is_some_and(|count| count >= 0.0 && count.fract() == 0.0)
        }
        _ if HOLDS_LIST.contains(&keyword) => match value {
            Value::Array(schemas) => !schemas.is_empty(),
            _ => HOLDS_ONE.contains(&keyword),
        },
        _ if HOLDS_NAMED.contains(&keyword) => value.is_object(),
        _ => true,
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

fn respell_patterns(schema: &mut Map<String, Value>) {
    if let Some(Value::String(pattern)) = schema.get_mut("pattern") {
        *pattern = respell(pattern).text;
    }
    if let Some(Value::Object(patterned)) = schema.get_mut("patternProperties") {
        let written = std::mem::take(patterned).into_iter();
        patterned.extend(written.map(|(pattern, schema)| (respell(&pattern).text, schema)));
    }
}
