//! A schema that someone else wrote, which means what JSON Schema says. Nothing is fetched for it.
//!
//! With the feature `json-schema`, boon decides what is valid. Without it Fellow does, and refuses a
//! schema with a keyword that it does not enforce.

#[cfg(not(feature = "json-schema"))]
mod basic;
#[cfg(feature = "json-schema")]
mod full;
mod normalize;

use serde_json::Value;

use super::{
    keywords::Draft,
    node::{Graph, Origin},
    portable::portable,
    problem::{MAX_REASON, Problems},
    shape::Fuel,
    validate::validate,
    walk::subschemas,
};
use crate::{message::arguments::Tree, text::excerpt};
#[cfg(not(feature = "json-schema"))]
use basic::Validator;
#[cfg(feature = "json-schema")]
use full::Validator;

pub(crate) struct ForeignSchema {
    source: Value,
    graph: Graph,
    /// Or why the schema cannot be enforced.
    validator: Result<Validator, String>,
}

/// A value that is to be validated, in the form that each validator takes.
#[derive(Clone, Copy)]
struct Instance<'a> {
    graph: &'a Graph,
    tree: &'a Tree,
    #[cfg_attr(not(feature = "json-schema"), expect(dead_code))]
    value: &'a Value,
}

impl Instance<'_> {
    fn fuel(self) -> Fuel {
        Fuel::for_value(self.tree, self.graph)
    }
}

impl ForeignSchema {
    pub(crate) fn new(source: Value) -> Self {
        let draft = Draft::named(&source["$schema"]).unwrap_or(Draft::V2020);
        let mut schema = source.clone();
        normalize::normalize(&mut schema, draft);
        let graph = Graph::compile(&schema, Origin::Foreign, draft);
        let validator = Validator::new(schema, draft, &graph).map_err(|why| {
            let why = excerpt(&why, MAX_REASON);
            format!("its schema cannot be enforced: {why}")
        });
        Self {
            source,
            graph,
            validator,
        }
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    pub(crate) fn portable(&self) -> Result<Value, String> {
        let portable = portable(&self.source, Origin::Foreign)?;
        self.validator.as_ref().map_err(String::clone)?;
        Ok(portable)
    }

    /// `tree` and `value` are the same JSON.
    pub(crate) fn validate(&self, tree: &Tree, value: &Value) -> Result<(), Problems> {
        let validator = self.validator.as_ref();
        let validator = validator.map_err(|flaw| Problems::broken(flaw))?;
        let graph = &self.graph;
        let instance = Instance { graph, tree, value };
        match validator.is_valid(instance) {
            None => return Err(Problems::too_much_work()),
            Some(true) if !has_rounded_integer(tree) => return Ok(()),
            Some(_) => {}
        }
        // This has the better words, where it knows the keyword.
        let problems = validate(graph, tree);
        if problems.is_empty() {
            return Err(validator.problems_in(instance));
        }
        Err(problems)
    }
}

fn has_rounded_integer(value: &Tree) -> bool {
    match value {
        Tree::Number(number) => number.is_rounded_integer(),
        other => other.children().any(has_rounded_integer),
    }
}

fn uses(schema: &Value, keywords: &[&str]) -> bool {
    let pointers = subschemas(schema);
    let mut parts = pointers
        .iter()
        .filter_map(|pointer| schema.pointer(pointer));
    parts.any(|part| keywords.iter().any(|keyword| part.get(keyword).is_some()))
}
