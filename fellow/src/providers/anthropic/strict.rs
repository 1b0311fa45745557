//! Rewrites schemas by the rules of Claude's strict tools and structured output.

use serde_json::{Map, Value};

use crate::schema::walk::children_mut;

const FORMATS: [&str; 10] = [
    "date-time",
    "time",
    "date",
    "duration",
    "email",
    "hostname",
    "uri",
    "ipv4",
    "ipv6",
    "uuid",
];

/// What the strict schemas of one request may still have. The server makes one grammar of them all.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    tools: usize,
    optional_fields: usize,
    union_fields: usize,
}

impl Allowance {
    pub(super) const FULL: Self = Self {
        tools: 20,
        optional_fields: 24,
        union_fields: 16,
    };

    /// The strict form of a tool's schema, if it has one that still fits.
    pub(super) fn take_tool(&mut self, schema: &Value) -> Option<Value> {
        let tools = self.tools.checked_sub(1)?;
        let strict = self.take(schema)?;
        self.tools = tools;
        Some(strict)
    }

    /// The strict form, unless it would shut out values that `schema` means to allow, or is more
    /// than is left.
    pub(super) fn take(&mut self, schema: &Value) -> Option<Value> {
        if schema["type"] != "object" {
            return None;
        }
        let mut left = *self;
        let mut strict = schema.clone();
        left.tighten(&mut strict)?;
        *self = left;
        Some(strict)
    }

    fn tighten(&mut self, schema: &mut Value) -> Option<()> {
        let has = |keyword| schema.get(keyword).is_some();
        let has_literals = has("enum") || has("const");
        let is_typed = (has("type") || has_literals) != has("anyOf");
        if !is_typed || (has_type(schema, "array") && !schema["items"].is_object()) {
            return None;
        }
        let is_object = has_type(schema, "object");
        if is_object {
            self.count_fields(schema)?;
        }
        let keywords = schema.as_object_mut()?;
        describe_unenforced(keywords)?;
        // The server refuses a list of types beside literals.
        if has_literals && keywords.get("type").is_some_and(Value::is_array) {
            keywords.shift_remove("type");
        }
        if is_object {
            keywords.insert("additionalProperties".to_owned(), false.into());
        }
        for (place, inner) in children_mut(schema) {
            if place.keyword != "additionalProperties" {
                self.tighten(inner)?;
            }
        }
        Some(())
    }

    /// Fails also if the object cannot be closed.
    fn count_fields(&mut self, object: &Value) -> Option<()> {
        let fields = object["properties"].as_object()?;
        let is_open = match object.get("additionalProperties") {
            Some(additional) => additional != false,
            None => fields.is_empty(),
        };
        let required = object["required"].as_array().map_or(&[][..], Vec::as_slice);
        let is_declared =
            |name: &Value| name.as_str().is_some_and(|name| fields.contains_key(name));
        if is_open || !required.iter().all(is_declared) {
            return None;
        }
        let optional = fields.len().saturating_sub(required.len());
        let is_union = |field: &&Value| field.get("anyOf").is_some() || field["type"].is_array();
        self.optional_fields = self.optional_fields.checked_sub(optional)?;
        self.union_fields = self
            .union_fields
            .checked_sub(fields.values().filter(is_union).count())?;
        Some(())
    }
}

/// Moves the limits that the grammar cannot hold into the description, where the model reads them.
/// It fails at a keyword that changes which shapes a value may have.
fn describe_unenforced(keywords: &mut Map<String, Value>) -> Option<()> {
    let is_plain = |value: &Value| !value.is_array() && !value.is_object();
    let mut notes = Vec::new();
    for (keyword, value) in std::mem::take(keywords) {
        let is_kept = match keyword.as_str() {
            "type"
            | "description"
            | "title"
            | "properties"
            | "required"
            | "additionalProperties"
            | "items"
            | "anyOf" => true,
            "const" if is_plain(&value) => true,
            "enum" if value.as_array()?.iter().all(is_plain) => true,
            "format" => FORMATS.iter().any(|format| value == *format),
            "minItems" => value == 0 || value == 1,
            "default" | "examples" | "pattern" | "minLength" | "maxLength" | "minimum"
            | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" | "maxItems"
            | "uniqueItems" => false,
            "$schema" | "$id" | "$comment" | "deprecated" | "readOnly" | "writeOnly" => continue,
            _ => return None,
        };
        if is_kept {
            keywords.insert(keyword, value);
        } else if !value.is_null() {
            notes.push(format!("{keyword}: {value}"));
        }
    }
    if !notes.is_empty() {
        let description = keywords.get("description").and_then(Value::as_str);
        let description = format!("{} ({})", description.unwrap_or_default(), notes.join(", "));
        keywords.insert("description".to_owned(), description.trim().into());
    }
    Some(())
}

fn has_type(schema: &Value, name: &str) -> bool {
    match &schema["type"] {
        Value::Array(types) => types.iter().any(|one| one == name),
        single => single == name,
    }
}
