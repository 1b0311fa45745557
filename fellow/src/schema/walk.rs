//! Finds the schemas within a schema. Whatever visits a whole schema does it through this module.

use std::borrow::Cow;

use indexmap::IndexSet;
use serde_json::{Map, Value};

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

/// Where a schema stands in the one that holds it.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) keyword: &'a str,
    pub(crate) key: Key<'a>,
}

/// Which of a keyword's schemas is meant.
#[derive(Clone, Copy)]
pub(crate) enum Key<'a> {
    Only,
    Index(usize),
    Name(&'a str),
}

/// Defines a fn that lists the schemas directly in a schema, for one kind of reference.
macro_rules! lister {
    ($(#[$doc:meta])* $name:ident($($mutable:tt)?)) => {
        $(#[$doc])*
        pub(crate) fn $name(schema: &$($mutable)? Value) -> Vec<(Place<'_>, &$($mutable)? Value)> {
            let mut found = Vec::new();
            let Value::Object(keywords) = schema else {
                return found;
            };
            for (keyword, value) in keywords {
                let keyword = keyword.as_str();
                let mut add = |key, inner| found.push((Place { keyword, key }, inner));
                if HOLDS_ONE.contains(&keyword) && !(keyword == "items" && value.is_array()) {
                    add(Key::Only, value);
                    continue;
                }
                match value {
                    Value::Array(list) if HOLDS_LIST.contains(&keyword) => {
                        for (index, inner) in (0..).zip(list) {
                            add(Key::Index(index), inner);
                        }
                    }
                    Value::Object(named) if HOLDS_NAMED.contains(&keyword) => {
                        for (name, inner) in named {
                            // In `dependencies`, an array lists names.
                            if !(keyword == "dependencies" && inner.is_array()) {
                                add(Key::Name(name), inner);
                            }
                        }
                    }
                    _ => {}
                }
            }
            found
        }
    };
}

lister! {
    /// The schemas that stand directly in this one. References are not followed.
    children()
}
lister! {
    /// Like [`children`], for changing them.
    children_mut(mut)
}

/// Changes the keywords of a schema, and then those of each schema that it still holds.
pub(crate) fn edit_all(schema: &mut Value, edit: &mut dyn FnMut(&mut Map<String, Value>)) {
    if let Value::Object(keywords) = schema {
        edit(keywords);
    }
    for (_, inner) in children_mut(schema) {
        edit_all(inner, edit);
    }
}

/// The JSON pointer of a `$ref`, if it points into the same document.
fn pointer_of(reference: &str) -> Option<Cow<'_, str>> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    pointer.decode_utf8().ok()
}

/// What a `$ref` points at, if it points into the same document.
pub(super) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&pointer_of(reference)?)
}

/// The JSON pointers of a schema, of all schemas in it and of those they refer to, outer ones first.
pub(crate) fn subschemas(root: &Value) -> IndexSet<String> {
    let mut found = IndexSet::from([String::new()]);
    let mut visited = 0;
    while let Some(at) = found.get_index(visited).cloned() {
        visited += 1;
        let Some(schema) = root.pointer(&at) else {
            continue;
        };
        let target = schema["$ref"].as_str().and_then(pointer_of);
        found.extend(target.map(String::from));
        for (Place { keyword, key }, _) in children(schema) {
            found.insert(match key {
                Key::Only => format!("{at}/{keyword}"),
                Key::Index(index) => format!("{at}/{keyword}/{index}"),
                Key::Name(name) => {
                    let name = name.replace('~', "~0").replace('/', "~1");
                    format!("{at}/{keyword}/{name}")
                }
            });
        }
    }
    found
}
