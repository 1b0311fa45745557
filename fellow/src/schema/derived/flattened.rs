//! Finds a flattened `Option` of which only a part was sent, and which serde would read as `None`.
//!
//! In the schema, the fields that such a struct needs look like fields with a default that is not
//! shown. serde tells the two apart: only in a flattened `Option` does it let a wrong type pass.

use std::{collections::HashMap, ptr};

use super::{
    trial::{Trial, wrong_type},
    values,
};
use crate::{
    message::arguments::{Change, Failures, Tree},
    schema::{
        node::{Graph, Id},
        problem::{Problems, Step},
        types::Types,
    },
};

pub(super) fn is_possible_in(graph: &Graph) -> bool {
    graph.nodes.iter().any(|node| {
        let mut fields = node.fields.iter().flatten();
        fields.any(|(name, &id)| !node.required.contains(name) && looks_needed(graph, id))
    })
}

/// Whether a field that is not required is neither an `Option` nor known to have a default.
fn looks_needed(graph: &Graph, field: Id) -> bool {
    let field = &graph.nodes[field];
    let takes_null = |id: &Id| graph.nodes[*id].types == Types::NULL;
    let is_option = field.types != Types::all() && field.types.contains(Types::NULL)
        || field.choices.iter().flatten().any(takes_null);
    !is_option && !field.has_default
}

/// `failures` are those of decoding the value as it is.
pub(super) fn check(trial: &Trial<'_>, failures: &Failures) -> Result<(), Problems> {
    let graph = trial.graph;
    let mut known: HashMap<Id, bool> = HashMap::new();
    let mut checked = Ok(());
    values::for_each(graph, trial.value, &mut |path, shape, value| {
        let Tree::Object(fields) = value else {
            return;
        };
        let mut is_in_option = |&(name, id): &(&str, Id)| {
            *known.entry(id).or_insert_with(|| {
                let wrong = wrong_type(shape, name);
                let change = wrong.as_ref().map_or(Change::Twice, Change::Replaced);
                let objects = [ptr::from_ref(&**fields)];
                trial.with_change(objects, name, change).is_some()
            })
        };
        // The schema of a `serde_json::Value` does not tell whether it is in an `Option`.
        let is_needed = |name: &str, id: Id| {
            looks_needed(graph, id)
                && (wrong_type(shape, name).is_some() || failures.missing_names.contains(&name))
        };
        let optional = || {
            let declared = shape.declared_fields();
            declared.filter(|(name, _)| !shape.requires(name))
        };
        let is_sent = |name: &str| fields.get(name).is_some_and(|value| !value.is_null());
        if checked.is_err() || !optional().any(|(name, _)| is_sent(name)) {
            return;
        }
        let missing: Vec<(&str, Id)> = optional()
            .filter(|&(name, id)| !fields.contains_key(name) && is_needed(name, id))
            .filter(&mut is_in_option)
            .collect();
        for sent @ (name, id) in optional().filter(|(name, _)| is_sent(name)) {
            let option = &graph.nodes[id].flattened_from;
            let needed: Vec<&str> = missing
                .iter()
                .filter(|(_, id)| graph.nodes[*id].flattened_from == *option)
                .map(|(name, _)| *name)
                .collect();
            if !needed.is_empty() && is_in_option(&sent) {
                let path = [path, &[Step::Field(name)]].concat();
                let advice = format!(
                    "it would be ignored without `{}`. Send them together, or none of them",
                    needed.join("`, `")
                );
                checked = Err(Problems::one(&path, advice));
                return;
            }
        }
    });
    checked
}
