//! Says whether a value fits a schema, exactly as JSON Schema defines it.
//!
//! It judges a derived schema's [rules](Rule), and a foreign schema in a build without boon.

use super::{
    node::{Graph, Id, Node},
    problem::Step,
    rule::{Condition, Rule},
    shape::Fuel,
    types::Types,
};
use crate::message::arguments::{Fields, Tree};

/// How many schemas may be entered at once. It bounds the stack, since references may form a cycle.
const MAX_ENTERED: usize = 512;

/// The first place where a value does not fit.
#[derive(Default)]
pub(super) struct Breach<'a> {
    /// The way there, from the inside out.
    pub(super) steps_out: Vec<Step<'a>>,
    /// What the model is told, if a rule was broken.
    #[cfg_attr(feature = "json-schema", expect(dead_code))]
    pub(super) words: Option<&'a str>,
}

type Checked<'a> = Result<(), Breach<'a>>;

/// Its answers mean nothing once the fuel is used up.
#[derive(Clone, Copy)]
pub(super) struct Checker<'a> {
    graph: &'a Graph,
    fuel: &'a Fuel,
    entered: usize,
}

impl<'a> Checker<'a> {
    pub(super) fn new(graph: &'a Graph, fuel: &'a Fuel) -> Self {
        Self {
            graph,
            fuel,
            entered: 0,
        }
    }

    pub(super) fn check(mut self, value: &'a Tree, id: Id) -> Checked<'a> {
        self.entered += 1;
        if self.entered > MAX_ENTERED {
            self.fuel.use_up();
        }
        let node = &self.graph.nodes[id];
        require(self.fuel.spend(value.as_str().map_or(0, str::len)))?;
        require(fits_by_itself(value, node))?;
        match value {
            Tree::Array(items) => self.check_items(items, node)?,
            Tree::Object(fields) => self.check_fields(fields, node)?,
            _ => {}
        }
        for &also in &node.also {
            self.check(value, also)?;
        }
        require(node.any_of.is_empty() || node.any_of.iter().any(|&id| self.fits(value, id)))?;
        match node.rules.iter().find(|rule| !self.meets(value, rule)) {
            Some(rule) => Err(Breach {
                steps_out: Vec::new(),
                words: Some(&rule.breach),
            }),
            None => Ok(()),
        }
    }

    fn fits(self, value: &Tree, id: Id) -> bool {
        self.check(value, id).is_ok()
    }

    fn check_items(self, items: &'a [Tree], node: &Node) -> Checked<'a> {
        for (index, item) in items.iter().enumerate() {
            if let Some(id) = node.item(index) {
                self.check_at(Step::Item(index), item, id)?;
            }
        }
        Ok(())
    }

    fn check_fields(self, fields: &'a Fields, node: &Node) -> Checked<'a> {
        require(node.required.iter().all(|name| fields.contains_key(name)))?;
        for (name, value) in fields {
            let declared = node.fields.as_ref().and_then(|all| all.get(name).copied());
            let mut other = node.other_fields;
            for id in declared.into_iter().chain(node.fields_matching(name)) {
                other = None;
                self.check_at(Step::Field(name), value, id)?;
            }
            if let Some(id) = other {
                self.check_at(Step::Field(name), value, id)?;
            }
        }
        Ok(())
    }

    fn check_at(self, step: Step<'a>, value: &'a Tree, id: Id) -> Checked<'a> {
        self.check(value, id).map_err(|mut breach| {
            breach.steps_out.push(step);
            breach
        })
    }

    pub(super) fn meets(self, value: &Tree, rule: &Rule) -> bool {
        match (&rule.condition, value) {
            (Condition::Not(id), _) => !self.fits(value, *id),
            (Condition::OnlyOne(branches), _) => {
                let fitting = branches.iter().filter(|&&id| self.fits(value, id));
                fitting.take(2).count() == 1
            }
            (Condition::If { test, then, or }, _) => {
                let branch = if self.fits(value, *test) { then } else { or };
                branch.is_none_or(|id| self.fits(value, id))
            }
            (Condition::Contains(id, times), Tree::Array(items)) => {
                let fitting = items.iter().filter(|item| self.fits(item, *id));
                times.contains(&fitting.count())
            }
            (Condition::Names(id), Tree::Object(fields)) => {
                let mut names = fields.keys().cloned().map(Tree::String);
                names.all(|name| self.fits(&name, *id))
            }
            (Condition::FieldNeedsFields(name, others), Tree::Object(fields)) => {
                !fields.contains_key(name) || others.iter().all(|other| fields.contains_key(other))
            }
            (Condition::FieldNeedsSchema(name, id), Tree::Object(fields)) => {
                !fields.contains_key(name) || self.fits(value, *id)
            }
            _ => true,
        }
    }
}

/// Whether the value meets the keywords that involve no other schema.
fn fits_by_itself(value: &Tree, node: &Node) -> bool {
    let is_whole = || matches!(value, Tree::Number(number) if number.is_whole());
    let has_type = node.types.admits(value) || node.types.contains(Types::INTEGER) && is_whole();
    let mut constraints = node.constraints.iter();
    has_type
        && node.members.as_ref().is_none_or(|all| all.contains(value))
        && constraints.all(|constraint| constraint.broken_by(value).is_none())
}

fn require<'a>(holds: bool) -> Checked<'a> {
    if holds {
        return Ok(());
    }
    Err(Breach::default())
}
