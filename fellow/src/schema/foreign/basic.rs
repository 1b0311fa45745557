//! Validates against a foreign schema in a build without boon.

use serde_json::Value;

use super::{Instance, uses};
use crate::schema::{
    conform::Checker,
    keywords::Draft,
    node::{Graph, ROOT},
    problem::Problems,
};

pub(super) struct Validator;

impl Validator {
    pub(super) fn new(mut schema: Value, _: Draft, graph: &Graph) -> Result<Self, String> {
        if let Some(flaw) = &graph.flaw {
            return Err(flaw.clone());
        }
        // Any `$id` but the root's changes what the references beneath it point at.
        if let Value::Object(root) = &mut schema {
            root.shift_remove("$id");
        }
        let unenforced = match &graph.unenforced {
            Some(keyword) => keyword,
            None if uses(&schema, &["$id"]) && uses(&schema, &["$ref"]) => "the keyword `$id`",
            None => return Ok(Self),
        };
        Err(format!(
            "fellow's feature `json-schema` is needed for {unenforced}"
        ))
    }

    /// `None` if that is too much work to find out.
    pub(super) fn is_valid(&self, instance: Instance<'_>) -> Option<bool> {
        let fuel = instance.fuel();
        let checked = Checker::new(instance.graph, &fuel).check(instance.tree, ROOT);
        if fuel.is_used_up() {
            return None;
        }
        Some(checked.is_ok())
    }

    /// What is wrong with an invalid value.
    pub(super) fn problems_in(&self, instance: Instance<'_>) -> Problems {
        let fuel = instance.fuel();
        let checked = Checker::new(instance.graph, &fuel).check(instance.tree, ROOT);
        let mut breach = checked.err().unwrap_or_default();
        breach.steps_out.reverse();
        let words = breach.words.unwrap_or("this value is not allowed");
        Problems::one(&breach.steps_out, words)
    }
}
