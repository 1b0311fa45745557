//! A schema that someone else wrote. boon decides what is valid, and fetches nothing.

mod exact;
mod explain;
mod normalize;
mod validator;

use serde_json::Value;

use super::{
    node::{Graph, Origin},
    portable::portable,
    problem::Problems,
    shape::Fuel,
    validate::validate,
};
use crate::{message::arguments::Tree, text::excerpt};
use validator::Validator;

const MAX_QUOTED: usize = 320;

pub(crate) struct ForeignSchema {
    source: Value,
    graph: Graph,
    /// Or why the schema cannot be enforced.
    validator: Result<Validator, String>,
}

impl ForeignSchema {
    pub(crate) fn new(source: Value) -> Self {
        Self {
            graph: Graph::compile(&source, Origin::Foreign),
            validator: Validator::new(&source).map_err(|why| {
                format!(
                    "its schema cannot be enforced: {}",
                    excerpt(&why, MAX_QUOTED)
                )
            }),
            source,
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
        let validator = match &self.validator {
            Ok(validator) => validator,
            Err(flaw) => return Err(Problems::one(&[], format!("the command is broken: {flaw}"))),
        };
        let fuel = || Fuel::for_value(tree, &self.graph);
        match validator.is_valid(value, fuel()) {
            None => return Err(Problems::too_much_work()),
            Some(true) if !has_rounded_integer(tree) => return Ok(()),
            Some(_) => {}
        }
        // Ours has the better words, where it knows the keyword.
        let problems = validate(&self.graph, tree);
        if problems.is_empty() {
            return Err(validator.problems_in(value, fuel()));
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
