//! Combines portable schemas, so that they need no `allOf` and as few unions as possible.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use super::shape::narrow;

pub(super) type Keywords = Map<String, Value>;

/// Makes `schema` also demand what `other` does. Where they conflict, `schema` stands.
pub(super) fn absorb(schema: &mut Keywords, mut other: Keywords) {
    if schema.contains_key("anyOf") {
        collapse(&mut other);
    }
    for (keyword, theirs) in other {
        match (keyword.as_str(), schema.get_mut(&keyword), theirs) {
            ("description", _, Value::String(text)) => add_description(schema, &text),
            (_, None, theirs) => drop(schema.insert(keyword, theirs)),
            ("properties", Some(Value::Object(ours)), Value::Object(theirs)) => {
                for (name, field) in theirs {
                    ours.entry(name).or_insert(field);
                }
            }
            ("required", Some(Value::Array(ours)), Value::Array(theirs)) => {
                *ours = distinct(ours.drain(..).chain(theirs));
            }
            _ => {}
        }
    }
}

pub(super) fn add_description(schema: &mut Keywords, text: &str) {
    let text = match description(schema) {
        Some(ours) if ours.contains(text) => return,
        Some(ours) => format!("{ours}\n{text}"),
        None => text.to_owned(),
    };
    schema.insert("description".into(), text.into());
}

fn description(schema: &Keywords) -> Option<&str> {
    schema.get("description")?.as_str()
}

fn distinct(values: impl IntoIterator<Item = Value>) -> Vec<Value> {
    IndexSet::<Value>::from_iter(values).into_iter().collect()
}

fn take_branches(schema: &mut Keywords) -> Option<Vec<Keywords>> {
    serde_json::from_value(schema.shift_remove("anyOf")?).ok()
}

/// The schema that takes what any branch takes. The branches that list strings become one `enum`.
pub(super) fn unite(branches: Vec<Keywords>) -> Keywords {
    let is_string_enum = |branch: &Keywords| {
        branch.get("type").is_some_and(|name| name == "string") && branch.contains_key("enum")
    };
    let flat = branches
        .into_iter()
        .flat_map(|mut branch| match branch.len() {
            1 => take_branches(&mut branch).unwrap_or_else(|| vec![branch]),
            _ => vec![branch],
        });
    let (mut enums, others): (Vec<_>, Vec<_>) = flat.partition(is_string_enum);
    enums.dedup();
    if enums.len() > 1 {
        enums = vec![one_enum(&enums)];
    }
    let mut distinct = distinct(enums.into_iter().chain(others).map(Value::Object));
    match distinct.as_mut_slice() {
        [] => Keywords::new(),
        [Value::Object(only)] => std::mem::take(only),
        _ => Keywords::from_iter([("anyOf".to_owned(), distinct.into())]),
    }
}

fn one_enum(enums: &[Keywords]) -> Keywords {
    let mut members = Vec::new();
    let mut notes = Vec::new();
    for variant in enums {
        let own = variant
            .get("enum")
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        let names = own
            .iter()
            .map(Value::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        notes.extend(description(variant).map(|text| format!("{names}: {text}")));
        members.extend(own);
    }
    let mut united = Keywords::from_iter([
        ("type".into(), "string".into()),
        ("enum".into(), distinct(members).into()),
    ]);
    if !notes.is_empty() {
        add_description(&mut united, &notes.join("\n"));
    }
    united
}

/// Replaces a union of objects by one object with the fields of all. Only those that every branch
/// requires are required.
pub(super) fn collapse(schema: &mut Keywords) {
    let Some(branches) = take_branches(schema) else {
        return;
    };
    let mut fields: IndexMap<String, Vec<Keywords>> = IndexMap::new();
    let mut required: Option<Vec<Value>> = None;
    let mut forms = Vec::new();
    for branch in &branches {
        let own = branch
            .get("required")
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        required
            .get_or_insert_with(|| own.clone())
            .retain(|name| own.contains(name));
        let mut form = Vec::new();
        for (name, field) in branch
            .get("properties")
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
        {
            form.push(match field["enum"].as_array().map(Vec::as_slice) {
                Some([tag]) => format!("{name} = {tag}"),
                _ if own.iter().any(|required| required == name) => name.clone(),
                _ => format!("{name} (optional)"),
            });
            fields
                .entry(name.clone())
                .or_default()
                .extend(field.as_object().cloned());
        }
        if !form.is_empty() {
            let note = description(branch)
                .map(|text| format!(": {text}"))
                .unwrap_or_default();
            forms.push(format!("\n- {}{note}", form.join(", ")));
        }
    }
    if !forms.is_empty() {
        let properties = fields
            .into_iter()
            .map(|(name, schemas)| (name, Value::from(unite(schemas))));
        let mut object = Keywords::from_iter([("properties".to_owned(), properties.collect())]);
        let required = required.filter(|required| !required.is_empty());
        object.extend(required.map(|required| ("required".to_owned(), required.into())));
        absorb(schema, object);
        add_description(
            schema,
            &format!("Send the fields of one of these forms:{}", forms.concat()),
        );
    }
}

/// The schema of an optional field, which is left out rather than sent as null.
pub(super) fn without_null(mut schema: Keywords) -> Keywords {
    if let Some(Value::Array(members)) = schema.get_mut("enum") {
        narrow(members, |member| !member.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        narrow(types, |name| name != "null");
        if let [only] = types.as_slice() {
            schema["type"] = only.clone();
        }
    }
    if let Some(mut branches) = take_branches(&mut schema) {
        narrow(&mut branches, |branch| {
            branch.get("type").is_none_or(|name| name != "null")
        });
        absorb(&mut schema, unite(branches));
    }
    schema
}
