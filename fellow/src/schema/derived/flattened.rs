//! Finds a flattened `Option` of which only a part was sent, and which serde would read as `None`.
//!
//! In the schema, the fields that such a struct needs look like fields with a default that is not
//! shown. serde tells the two apart: only in a flattened `Option` does it let a wrong type pass.

use std::collections::HashMap;

use super::objects;
use crate::{
    message::arguments::Tree,
    schema::{
        node::{Graph, Id},
        problem::{Problems, Step},
        shape::Shape,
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

pub(super) fn check(
    graph: &Graph,
    value: &Tree,
    decodes: &dyn Fn(&str) -> bool,
) -> Result<(), Problems> {
    let mut known: HashMap<Id, bool> = HashMap::new();
    let mut checked = Ok(());
    objects::for_each(graph, value, &mut |path, shape, fields| {
        let mut is_in_option = |&(name, id): &(&str, Id)| {
            *known.entry(id).or_insert_with(|| {
                with_wrong_type(value, path, shape, name).is_some_and(|probe| decodes(&probe))
            })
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
            .filter(|&(name, id)| !fields.contains_key(name) && looks_needed(graph, id))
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

/// The JSON of `value`, where one field of the object at `path` has a type that it cannot have.
fn with_wrong_type(
    value: &Tree,
    path: &[Step<'_>],
    shape: &Shape<'_>,
    name: &str,
) -> Option<String> {
    let field = shape.field(name)?;
    let mut candidates = [Tree::Bool(true), Tree::Array(Vec::new())].into_iter();
    let wrong = candidates.find(|candidate| {
        let options = field.options_for(candidate);
        let options = options.unwrap_or_else(|| vec![field.clone()]);
        !options
            .iter()
            .any(|option| option.types().admits(candidate))
    })?;
    let mut probe = value.clone();
    let object = path
        .iter()
        .try_fold(&mut probe, |inner, step| match (inner, step) {
            (Tree::Object(fields), Step::Field(name)) => fields.get_mut(*name),
            (Tree::Array(items), Step::Item(index)) => items.get_mut(*index),
            _ => None,
        });
    let Some(Tree::Object(fields)) = object else {
        return None;
    };
    fields.insert(name.to_owned(), wrong);
    Some(probe.to_string())
}
