//! Rewrites a schema into the plain form that every provider takes.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::{
    derived::marks::UNSHOWN_DEFAULT,
    merge::{Keywords, absorb, add_description, collapse, unite, without_null},
    node::Origin,
    types::Types,
    walk::resolve,
};
use crate::message::arguments::Tree;

/// How often a recursive type may be spelled out on one path, with the nodes allowed for that.
/// The first that fits is used.
const ALLOWANCES: [(usize, usize); 3] = [(3, 500), (2, 2_000), (1, MAX_NODES)];
const MAX_NODES: usize = 20_000;
/// For the names, descriptions and values, which each reference to them repeats.
const MAX_BYTES: usize = 2 << 20;
const MAX_NESTING: usize = 48;

const KEPT_FORMATS: &[&str] = &[
    "date-time",
    "date",
    "time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uuid",
];

/// The portable form of a command's schema, or why there is none.
pub(super) fn portable(schema: &Value, origin: Origin) -> Result<Value, String> {
    let mut root = inline(schema, origin).ok_or_else(|| {
        format!(
            "its schema has more than {MAX_NODES} parts or {} MB of text once references are inlined",
            MAX_BYTES >> 20
        )
    })?;
    if !describes_objects(&root) {
        return Err(
            "its input must be an object with named fields: use a struct, or an enum with \
                    `#[serde(tag = \"..\")]`"
                .to_owned(),
        );
    }
    // Providers take no union at the top.
    collapse(&mut root);
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    Ok(root.into())
}

/// Whether only objects with declared fields fit the schema.
pub(crate) fn is_object(schema: &Value) -> bool {
    inline(schema, Origin::Derived).is_some_and(|root| !root.is_empty() && describes_objects(&root))
}

fn describes_objects(schema: &Keywords) -> bool {
    match (
        schema.get("type"),
        schema.get("anyOf").and_then(Value::as_array),
    ) {
        (Some(types), _) => Types::declared(types).contains(Types::OBJECT),
        (None, Some(branches)) => branches.iter().all(|branch| branch["type"] == "object"),
        (None, None) => true,
    }
}

fn inline(root: &Value, origin: Origin) -> Option<Keywords> {
    ALLOWANCES.into_iter().find_map(|(repeats, nodes_left)| {
        Inliner {
            root,
            origin,
            path: Vec::new(),
            repeats,
            nodes_left,
            bytes_left: MAX_BYTES,
        }
        .rewrite(root)
    })
}

struct Inliner<'a> {
    root: &'a Value,
    origin: Origin,
    path: Vec<&'a Value>,
    repeats: usize,
    nodes_left: usize,
    bytes_left: usize,
}

impl<'a> Inliner<'a> {
    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.bytes_left = self.bytes_left.checked_sub(bytes)?;
        Some(())
    }

    fn copy(&mut self, value: &Value) -> Option<Value> {
        self.spend(size(value)).map(|()| value.clone())
    }

    /// `None` when the nodes or the bytes have run out.
    fn rewrite(&mut self, schema: &'a Value) -> Option<Keywords> {
        self.nodes_left = self.nodes_left.checked_sub(1)?;
        let repeats = self
            .path
            .iter()
            .filter(|outer| std::ptr::eq(**outer, schema))
            .count();
        if repeats >= self.repeats || self.path.len() >= MAX_NESTING {
            return Some(open_end(schema));
        }
        self.path.push(schema);
        let rewritten = self.rewrite_keywords(schema);
        self.path.pop();
        rewritten
    }

    fn rewrite_keywords(&mut self, schema: &'a Value) -> Option<Keywords> {
        let mut own = Keywords::new();
        let mut implied = Vec::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let list = value.as_array().into_iter().flatten();
            self.spend(keyword.len())?;
            let kept = match keyword.as_str() {
                "properties" => self.properties(value, &schema["required"])?,
                "additionalProperties" if value.is_boolean() => value.clone(),
                "items" if value.is_boolean() => continue,
                "prefixItems" | "items" if value.is_array() => {
                    implied.push(tuple(
                        list.map(|item| self.typed(item)).collect::<Option<_>>()?,
                    ));
                    continue;
                }
                "items" | "additionalProperties" => self.typed(value)?.into(),
                kept if is_kept(kept, value) => self.copy(value)?,
                other => {
                    implied.extend(self.implied_by(other, value)?);
                    continue;
                }
            };
            own.insert(keyword.clone(), kept);
        }
        self.admit_patterned_fields(schema, &mut own)?;
        implied
            .into_iter()
            .for_each(|other| absorb(&mut own, other));
        if own.contains_key("properties") {
            collapse(&mut own);
        }
        infer_type(&mut own);
        Some(own)
    }

    /// The schemas that stand for a keyword which providers do not all take.
    fn implied_by(&mut self, keyword: &str, value: &'a Value) -> Option<Vec<Keywords>> {
        let list = value.as_array().into_iter().flatten();
        Some(match keyword {
            "const" => vec![keywords("enum", json!([self.copy(value)?]))],
            "$ref" => match value.as_str().and_then(|to| resolve(self.root, to)) {
                Some(target) => vec![self.rewrite(target)?],
                None => Vec::new(),
            },
            "allOf" => list.map(|part| self.rewrite(part)).collect::<Option<_>>()?,
            "anyOf" | "oneOf" => {
                vec![unite(
                    list.map(|branch| self.typed(branch))
                        .collect::<Option<_>>()?,
                )]
            }
            "unevaluatedProperties" if value != false => {
                vec![keywords("additionalProperties", self.typed_or_any(value)?)]
            }
            _ => Vec::new(),
        })
    }

    /// Providers take no `patternProperties`, so its values become `additionalProperties`, and its
    /// patterns a description.
    fn admit_patterned_fields(&mut self, schema: &'a Value, own: &mut Keywords) -> Option<()> {
        let patterned = schema["patternProperties"]
            .as_object()
            .into_iter()
            .flatten();
        let mut patterns = Vec::new();
        let mut values = Vec::new();
        for (pattern, value) in patterned.filter(|(_, value)| **value != false) {
            self.spend(pattern.len())?;
            patterns.push(pattern.as_str());
            values.push(self.typed(value)?);
        }
        if values.is_empty() {
            return Some(());
        }
        let admitted = match own.get("additionalProperties") {
            Some(Value::Bool(false)) => {
                let keys = if schema.get("properties").is_some() {
                    "Each further key"
                } else {
                    "Each key"
                };
                let note = format!("{keys} must match the pattern {}", patterns.join(" or "));
                add_description(own, &note);
                unite(values).into()
            }
            Some(Value::Object(others)) => unite([values, vec![others.clone()]].concat()).into(),
            None if self.origin == Origin::Derived => unite(values).into(),
            _ => true.into(),
        };
        own.insert("additionalProperties".into(), admitted);
        Some(())
    }

    fn typed_or_any(&mut self, schema: &'a Value) -> Option<Value> {
        if schema == true {
            return Some(true.into());
        }
        self.typed(schema).map(Value::from)
    }

    /// Whether sending null in this optional field does the same as leaving it out.
    fn is_null_like_absence(&self, field: &Value) -> bool {
        match field.get("default") {
            _ if field.get(UNSHOWN_DEFAULT).is_some() => false,
            Some(default) => default.is_null(),
            None => self.origin == Origin::Derived,
        }
    }

    fn properties(&mut self, properties: &'a Value, required: &Value) -> Option<Value> {
        let mut rewritten = Map::new();
        let required: HashSet<_> = required
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect();
        for (name, schema) in properties.as_object().into_iter().flatten() {
            self.spend(name.len())?;
            let mut field = self.typed(schema)?;
            if !required.contains(name.as_str()) && self.is_null_like_absence(schema) {
                field = without_null(field);
            }
            rewritten.insert(name.clone(), field.into());
        }
        Some(rewritten.into())
    }

    /// Rewrites the schema of a value, which must say what types it may have.
    fn typed(&mut self, schema: &'a Value) -> Option<Keywords> {
        let mut schema = self.rewrite(schema)?;
        let types = schema.get("type").map(Types::declared);
        if types.is_none() && !schema.contains_key("anyOf") {
            schema.insert("anyOf".into(), any_value());
        }
        if self.origin == Origin::Derived && types.is_some_and(|t| !t.intersects(Types::NUMBER)) {
            describe_numeric_limits(&mut schema);
        }
        if types.is_some_and(|types| types.contains(Types::ARRAY)) {
            schema
                .entry("items")
                .or_insert_with(|| json!({ "anyOf": any_value() }));
        }
        if types.is_some_and(|types| types.contains(Types::OBJECT))
            && !schema.contains_key("properties")
        {
            schema.entry("additionalProperties").or_insert(true.into());
        }
        Some(schema)
    }
}

/// A decimal may be offered as a string, on which providers take no limits for numbers.
fn describe_numeric_limits(schema: &mut Keywords) {
    let wordings = [
        ("minimum", "at least"),
        ("exclusiveMinimum", "more than"),
        ("maximum", "at most"),
        ("exclusiveMaximum", "less than"),
        ("multipleOf", "a multiple of"),
    ];
    let limits: Vec<String> = wordings
        .into_iter()
        .filter_map(|(keyword, words)| Some(format!("{words} {}", schema.shift_remove(keyword)?)))
        .collect();
    if !limits.is_empty() {
        let note = format!("It must be a number that is {}.", limits.join(" and "));
        add_description(schema, &note);
    }
}

/// Whether all providers take the keyword as it is. One malformed value can fail every request.
fn is_kept(keyword: &str, value: &Value) -> bool {
    match keyword {
        "type" => Types::are_known(value),
        "description" | "pattern" => value.is_string(),
        "format" => KEPT_FORMATS.iter().any(|format| value == format),
        "enum" => value.is_array(),
        "default" => !value.is_null(),
        "required" => value
            .as_array()
            .is_some_and(|names| names.iter().all(Value::is_string)),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
        | "minLength" | "maxLength" | "minItems" | "maxItems" => value.is_number(),
        _ => false,
    }
}

/// Roughly the length of a value's JSON.
fn size(value: &Value) -> usize {
    2 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| name.len() + size(value))
            .sum(),
        _ => 0,
    }
}

fn keywords(keyword: &str, value: Value) -> Keywords {
    Keywords::from_iter([(keyword.to_owned(), value)])
}

/// Where a recursive type is not spelled out again. Checking still goes to any depth.
fn open_end(schema: &Value) -> Keywords {
    let mut end = keywords(
        "description",
        "Has the same form as the value that holds it.".into(),
    );
    let types = schema.get("type").filter(|types| Types::are_known(types));
    end.extend(types.map(|types| ("type".to_owned(), types.clone())));
    end
}

/// The branches of a union that takes any JSON. llama.cpp builds no grammar for an untyped schema.
fn any_value() -> Value {
    let simple = || {
        ["string", "number", "boolean"]
            .map(|name| json!({ "type": name }))
            .to_vec()
    };
    let object = json!({ "type": "object", "additionalProperties": true });
    let items = [simple(), vec![object.clone()]].concat();
    let array = json!({ "type": "array", "items": { "anyOf": items } });
    [simple(), vec![object, array, json!({ "type": "null" })]]
        .concat()
        .into()
}

fn tuple(items: Vec<Keywords>) -> Keywords {
    let name = |item: &Keywords| {
        item.get("type")
            .and_then(Value::as_str)
            .unwrap_or("any")
            .to_owned()
    };
    let order = items.iter().map(name).collect::<Vec<_>>().join(", ");
    let mut tuple = Keywords::new();
    if !items.is_empty() {
        tuple.insert("items".into(), unite(items).into());
        add_description(&mut tuple, &format!("The items are, in order: {order}."));
    }
    tuple
}

fn infer_type(schema: &mut Keywords) {
    let types: Vec<&str> = match schema.get("enum").and_then(Value::as_array) {
        _ if schema.contains_key("type") => return,
        Some(members)
            if members
                .iter()
                .all(|member| member.is_i64() || member.is_u64()) =>
        {
            vec!["integer"]
        }
        Some(members) => {
            let members: Vec<_> = members.iter().map(Tree::from).collect();
            let types = Types::of_members(&members);
            types.names().map(|(name, _)| name).collect()
        }
        None if schema.contains_key("properties") => vec!["object"],
        None if schema.contains_key("items") => vec!["array"],
        None => return,
    };
    schema.insert(
        "type".into(),
        if let [only] = types[..] {
            only.into()
        } else {
            types.into()
        },
    );
}
