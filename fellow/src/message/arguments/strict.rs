//! Undoes what a provider's strict mode makes a model write.

use serde_json::Value;

use super::{Tree, parse_arguments};

/// The arguments without the nulls in optional fields, or `None` if there are none.
///
/// In strict mode a model must send every field, so null is its only way to leave one out.
/// `parameters` is the command's portable schema.
pub(crate) fn without_optional_nulls(arguments: &str, parameters: &Value) -> Option<String> {
    let mut tree = parse_arguments(arguments).ok()?.tree;
    if remove_nulls(&mut tree, &[parameters]) == 0 {
        return None;
    }
    Some(tree.to_string())
}

/// How many were removed from a value that has one of these schemas.
fn remove_nulls(value: &mut Tree, schemas: &[&Value]) -> usize {
    let mut forms: Vec<&Value> = schemas.iter().copied().flat_map(branches).collect();
    match value {
        Tree::Array(items) => {
            let schemas: Vec<_> = forms.iter().filter_map(|form| form.get("items")).collect();
            let removed = items.iter_mut().map(|item| remove_nulls(item, &schemas));
            removed.sum()
        }
        Tree::Object(fields) => {
            forms.retain(|form| {
                let declares = |name: &String| form["properties"].get(name).is_some();
                fields.keys().all(declares)
            });
            let is_required = |name: &str| {
                let lists = forms.iter().filter_map(|form| form["required"].as_array());
                forms.is_empty() || lists.flatten().any(|required| required == name)
            };
            let written = fields.len();
            fields.retain(|name, value| !value.is_null() || is_required(name));
            let mut removed = written - fields.len();
            for (name, value) in fields.iter_mut() {
                let schemas: Vec<_> = forms.iter().map(|form| &form["properties"][name]).collect();
                removed += remove_nulls(value, &schemas);
            }
            removed
        }
        _ => 0,
    }
}

fn branches(schema: &Value) -> Vec<&Value> {
    match schema["anyOf"].as_array() {
        Some(union) => union.iter().flat_map(branches).collect(),
        None => vec![schema],
    }
}
