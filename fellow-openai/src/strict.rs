//! Rewrites a schema by the rules of OpenAI's strict mode.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

const MAX_OBJECT_DEPTH: usize = 10;
/// Bounds the recursion through arrays and unions, which OpenAI's limit does not count.
const MAX_SCHEMA_DEPTH: usize = 64;
const MAX_PROPERTIES: usize = 5_000;
const MAX_ENUM_VALUES: usize = 1_000;
const MAX_NAME_BYTES: usize = 120_000;
const LARGE_ENUM_VALUES: usize = 250;
const MAX_LARGE_ENUM_BYTES: usize = 15_000;

const FORMATS: [&str; 9] = [
    "date-time",
    "time",
    "date",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uuid",
];

/// The strict form, or `None` if it would shut out values that `schema` means to allow.
pub fn strict_form(schema: &Value) -> Option<Value> {
    if schema["type"] != "object" || schema.get("anyOf").is_some() {
        return None;
    }
    let mut size = Size::default();
    let strict = size.rewrite(schema, Depth::default())?;
    let fits = size.properties <= MAX_PROPERTIES
        && size.enum_values <= MAX_ENUM_VALUES
        && size.name_bytes <= MAX_NAME_BYTES;
    if fits { Some(strict) } else { None }
}

#[derive(Default)]
struct Size {
    properties: usize,
    enum_values: usize,
    name_bytes: usize,
}

#[derive(Clone, Copy, Default)]
struct Depth {
    objects: usize,
    schemas: usize,
}

impl Size {
    fn rewrite(&mut self, schema: &Value, depth: Depth) -> Option<Value> {
        let is_typed = schema.get("type").is_some() != schema.get("anyOf").is_some();
        let lacks_items = has_type(schema, "array") && schema.get("items").is_none();
        if !is_typed || lacks_items || depth.schemas == MAX_SCHEMA_DEPTH {
            return None;
        }
        let inner = Depth {
            schemas: depth.schemas + 1,
            ..depth
        };
        let mut strict = json!({});
        let mut notes = Vec::new();
        for (keyword, value) in schema.as_object()? {
            strict[keyword] = match keyword.as_str() {
                "type" | "description" | "title" | "pattern" | "multipleOf" | "minimum"
                | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "minItems" | "maxItems" => {
                    value.clone()
                }
                "format" if FORMATS.iter().any(|format| value == format) => value.clone(),
                "enum" => self
                    .count_values(value.as_array()?)
                    .map(|()| value.clone())?,
                "const" => self
                    .count_values(std::slice::from_ref(value))
                    .map(|()| value.clone())?,
                "items" => self.rewrite(value, inner)?,
                "anyOf" => {
                    let branches = value.as_array()?.iter();
                    branches
                        .map(|branch| self.rewrite(branch, inner))
                        .collect::<Option<_>>()?
                }
                "properties" | "required" | "additionalProperties"
                    if has_type(schema, "object") =>
                {
                    continue;
                }
                "$schema" | "$id" | "$comment" | "deprecated" | "readOnly" | "writeOnly" => {
                    continue;
                }
                // Strict mode has no such keywords, so the model reads them in the description.
                "default" | "examples" | "format" | "minLength" | "maxLength" | "uniqueItems" => {
                    if !value.is_null() {
                        notes.push(format!("{keyword}: {value}"));
                    }
                    continue;
                }
                _ => return None,
            };
        }
        if !notes.is_empty() {
            let description = schema["description"].as_str().unwrap_or_default();
            strict["description"] = format!("{description} ({})", notes.join(", "))
                .trim()
                .into();
        }
        if has_type(schema, "object") {
            let properties = self.properties(schema, inner)?;
            let required = properties.keys().cloned().collect();
            strict["properties"] = properties.into();
            strict["required"] = required;
            strict["additionalProperties"] = false.into();
        }
        Some(strict)
    }

    /// The properties of an object that can be closed, with the optional ones made nullable.
    fn properties(&mut self, schema: &Value, depth: Depth) -> Option<Map<String, Value>> {
        let properties = schema["properties"].as_object()?;
        let is_open = match schema.get("additionalProperties") {
            Some(additional) => additional != false,
            None => properties.is_empty() && depth.objects > 0,
        };
        let required = schema["required"].as_array().into_iter().flatten();
        let required: HashSet<_> = required.filter_map(Value::as_str).collect();
        let is_described = required.iter().all(|name| properties.contains_key(*name));
        if is_open || !is_described || depth.objects == MAX_OBJECT_DEPTH {
            return None;
        }
        let inner = Depth {
            objects: depth.objects + 1,
            ..depth
        };
        let rewritten = properties.iter().map(|(name, property)| {
            self.properties += 1;
            self.name_bytes += name.len();
            let strict = self.rewrite(property, inner)?;
            Some((
                name.clone(),
                if required.contains(&**name) {
                    strict
                } else {
                    self.nullable(strict)
                },
            ))
        });
        rewritten.collect()
    }

    fn count_values(&mut self, values: &[Value]) -> Option<()> {
        let bytes: usize = values.iter().filter_map(Value::as_str).map(str::len).sum();
        self.enum_values += values.len();
        self.name_bytes += bytes;
        if values.len() > LARGE_ENUM_VALUES && bytes > MAX_LARGE_ENUM_BYTES {
            return None;
        }
        Some(())
    }

    fn nullable(&mut self, mut schema: Value) -> Value {
        if schema.get("const").is_some() {
            return json!({"anyOf": [schema, {"type": "null"}]});
        }
        if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
            if !branches.iter().any(|branch| has_type(branch, "null")) {
                branches.push(json!({"type": "null"}));
            }
            return schema;
        }
        if let Some(Value::Array(values)) = schema.get_mut("enum")
            && !values.contains(&Value::Null)
        {
            values.push(Value::Null);
            self.enum_values += 1;
        }
        if !has_type(&schema, "null") {
            match &mut schema["type"] {
                Value::Array(types) => types.push("null".into()),
                single => *single = json!([single, "null"]),
            }
        }
        schema
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    match &schema["type"] {
        Value::Array(types) => types.iter().any(|one| one == name),
        single => single == name,
    }
}
