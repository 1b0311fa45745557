//! Puts back the limits that a field declares and that schemars has [dropped](super::marks::limit).

use serde_json::{Map, Value};

use super::marks;
use crate::schema::{types::Types, walk::resolve};

/// How many references and unions are followed to find a field's types.
const MAX_FOLLOWED: usize = 16;

/// The keywords to add to the schema at this pointer, or why one of its limits can never apply.
pub(super) fn restored(root: &Value, pointer: &str) -> Result<Map<String, Value>, String> {
    let schema = root.pointer(pointer).unwrap_or(&Value::Null);
    let mut restored = Map::new();
    for (keyword, limit) in schema[marks::DROPPED_LIMITS]
        .as_object()
        .into_iter()
        .flatten()
    {
        let (attribute, keywords) = match keyword.as_str() {
            "minimum" | "maximum" => ("range", vec![(Types::NUMBER, keyword.clone())]),
            "minLength" | "maxLength" => {
                let keywords = vec![
                    (Types::STRING, keyword.clone()),
                    (Types::ARRAY, keyword.replace("Length", "Items")),
                    (Types::OBJECT, keyword.replace("Length", "Properties")),
                ];
                ("length", keywords)
            }
            "pattern" => ("pattern", vec![(Types::STRING, keyword.clone())]),
            other => (other, Vec::new()),
        };
        let types = types_of(schema, root, MAX_FOLLOWED);
        let count = restored.len();
        for (limited, keyword) in keywords {
            if types.intersects(limited) {
                restored.insert(keyword, limit.clone());
            }
        }
        if restored.len() == count {
            return Err(format!(
                "`{attribute}` does not apply to the type of {pointer}. Use `range` on a number, \
                 `length` on a string, list or map, `pattern` on a string, and `inner(..)` for the \
                 items of a plain list"
            ));
        }
    }
    Ok(restored)
}

/// The types that a value of this schema may have. A decimal counts as a number.
fn types_of(schema: &Value, root: &Value, steps_left: usize) -> Types {
    if schema.get(marks::DECIMAL).is_some() {
        return Types::NUMBER | Types::STRING;
    }
    if let Some(types) = schema.get("type") {
        return Types::declared(types);
    }
    let target = schema["$ref"].as_str().and_then(|to| resolve(root, to));
    let lists = ["anyOf", "oneOf", "allOf"].map(|keyword| schema[keyword].as_array());
    let inner: Vec<&Value> = lists
        .into_iter()
        .flatten()
        .flatten()
        .chain(target)
        .collect();
    if inner.is_empty() || steps_left == 0 {
        return Types::all();
    }
    let types = inner.iter().map(|one| types_of(one, root, steps_left - 1));
    types.collect()
}
