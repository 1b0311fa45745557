//! The schema of a Rust type.

mod flattened;
mod generate;
mod objects;

use serde_json::Value;

pub(crate) use generate::schema_of;

use super::{
    node::{Graph, Origin},
    portable::portable,
    problem::{Problems, Step},
    validate::validate,
};
use crate::message::arguments::Tree;

pub(crate) struct DerivedSchema {
    generate: fn() -> Value,
    source: Value,
    graph: Graph,
    is_unit: bool,
    may_have_flattened_option: bool,
}

impl DerivedSchema {
    /// `generate` is [`schema_of`] for the type.
    pub(crate) fn new(generate: fn() -> Value) -> Self {
        let mut source = generate();
        let is_unit = source["type"] == "null";
        generate::complete(&mut source, generate);
        let graph = Graph::compile(&source, Origin::Derived);
        Self {
            generate,
            may_have_flattened_option: flattened::is_possible_in(&graph),
            source,
            graph,
            is_unit,
        }
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Whether the type is a unit struct, which is offered as `{}` and which serde reads from null.
    pub(crate) fn is_unit(&self) -> bool {
        self.is_unit
    }

    pub(crate) fn portable(&self) -> Result<Value, String> {
        match &self.graph.flaw {
            Some(flaw) => Err(flaw.clone()),
            None => portable(&self.source, Origin::Derived),
        }
    }

    pub(crate) fn validate(&self, value: &Tree) -> Result<(), Problems> {
        let problems = validate(&self.graph, value);
        if problems.is_empty() {
            return Ok(());
        }
        Err(problems)
    }

    /// Whether serde keeps every field of a valid value. `decodes` tells whether it reads a text.
    pub(crate) fn check_nothing_is_dropped(
        &self,
        value: &Tree,
        decodes: &dyn Fn(&str) -> bool,
    ) -> Result<(), Problems> {
        if !self.may_have_flattened_option {
            return Ok(());
        }
        flattened::check(&self.graph, value, decodes)
    }

    /// Shows in `shown`, which is the valid `value` too, the constant defaults of what was left out.
    pub(crate) fn show_defaults(&self, value: &Tree, shown: &mut Value) {
        // A default such as today's date is the same twice in a row, and yet no constant.
        let mut current = None;
        objects::for_each(&self.graph, value, &mut |path, shape, fields| {
            for (name, id) in shape.declared_fields() {
                let Some(default) = &self.graph.nodes[id].default else {
                    continue;
                };
                if fields.contains_key(name) {
                    continue;
                }
                let current = current.get_or_insert_with(|| Self::new(self.generate).graph);
                let now = current.nodes.get(id).and_then(|node| node.default.as_ref());
                if now == Some(default)
                    && let Some(Value::Object(object)) = follow(shown, path)
                {
                    object.insert(name.to_owned(), default.clone());
                }
            }
        });
    }
}

fn follow<'a>(value: &'a mut Value, path: &[Step<'_>]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, step| match *step {
        Step::Field(name) => value.get_mut(name),
        Step::Item(index) => value.get_mut(index),
    })
}
