//! Walks a value with its schema, repairing what has one meaning and noting the rest.

use serde_json::{Map, Value};

use super::{
    constraint::{Constraint, members_like},
    node::{Id, Node, ROOT},
    problem::{Fault, Problems, Step, field, quote},
    types::Types,
};
use crate::{
    message::arguments::{MAX_DEPTH, Unreadable},
    text::nearest_first,
};

/// How many unions deep one value is followed. Those past it pass unchecked.
const MAX_CHOICES: usize = 8;
/// How much text may be open at once, where JSON in a string holds more JSON in a string.
const MAX_REREAD_BYTES: usize = 32 << 20;

pub(super) fn fit(nodes: &[Node], arguments: &Value) -> Result<Value, Problems> {
    // Nested unions whose branches overlap could take exponential time, so the work is rationed.
    let fuel = 100_000 + 64 * (nodes.len() + weight(arguments));
    let (path, findings) = Default::default();
    let mut fitter = Fitter {
        nodes,
        path,
        findings,
        fuel,
        reread_bytes: 0,
    };
    let fitted = fitter.fit(arguments, &[ROOT]);
    let mut problems = fitter.findings.problems;
    if fitter.fuel == 0 {
        problems = Problems::default();
        problems.add(&[], || {
            Fault::Other("too deeply nested to check; send a simpler value".into())
        });
    }
    // The model is always told to send an object, whatever the schema. Only a typed output is null.
    if problems.count() == 0 && !(fitted.is_object() || fitted.is_null()) {
        problems.add(&[], || {
            Fault::Other(format!("expected an object, got {}", quote(&fitted)))
        });
    }
    if problems.count() == 0 {
        Ok(fitted)
    } else {
        Err(problems)
    }
}

fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 2,
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.values().map(weight).sum(),
        _ => 0,
    }
}

pub(super) struct Fitter<'a> {
    pub(super) nodes: &'a [Node],
    pub(super) path: Vec<Step>,
    pub(super) findings: Findings,
    fuel: usize,
    reread_bytes: usize,
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) problems: Problems,
    pub(super) repairs: usize,
}

impl<'a> Fitter<'a> {
    /// Fits a value to all of these schemas at once.
    fn fit(&mut self, value: &Value, schemas: &[Id]) -> Value {
        self.fit_all(value, &self.with_implied(&[], schemas), 0)
    }

    /// `known`, then `more` with all that those refer to.
    pub(super) fn with_implied(&self, known: &[Id], more: &[Id]) -> Vec<Id> {
        let mut all = known.to_vec();
        let mut waiting: Vec<Id> = more.iter().rev().copied().collect();
        while let Some(id) = waiting.pop() {
            if !all.contains(&id) {
                all.push(id);
                waiting.extend(&self.nodes[id].also);
            }
        }
        all
    }

    pub(super) fn each<'i>(
        &self,
        ids: &'i [Id],
    ) -> impl Iterator<Item = &'a Node> + Clone + use<'a, 'i> {
        let nodes = self.nodes;
        ids.iter().map(move |&id| &nodes[id])
    }

    /// Like [`Self::fit`], where `all` is complete and its first `chosen` unions are settled.
    pub(super) fn fit_all(&mut self, value: &Value, all: &[Id], chosen: usize) -> Value {
        let bytes = value.as_str().map_or(0, str::len);
        self.fuel = self.fuel.saturating_sub(1 + bytes / 2);
        if self.fuel == 0 || self.reread_bytes > MAX_REREAD_BYTES {
            self.fuel = 0;
            return Value::Null;
        }
        let types = self
            .each(all)
            .fold(Types::ANY, |types, node| types & node.types);
        if !types.admits(value) {
            return match types.reread(value, MAX_DEPTH.saturating_sub(self.path.len())) {
                Ok(reread) => {
                    self.findings.repairs += 1;
                    self.reread_bytes += bytes;
                    let fitted = self.fit_all(&reread, all, chosen);
                    self.reread_bytes -= bytes;
                    fitted
                }
                Err(Some(fault @ (Unreadable::CutOff | Unreadable::TooDeep))) => {
                    self.report(|| Fault::Other(format!("the contents {fault}")))
                }
                Err(_) => self.mismatch(all, Some(value)),
            };
        }
        match self.each(all).flat_map(|node| &node.choices).nth(chosen) {
            Some(branches) if chosen < MAX_CHOICES => self.choose(value, all, chosen, branches),
            Some(_) => value.clone(),
            None => self.fit_settled(value, all),
        }
    }

    fn fit_settled(&mut self, value: &Value, all: &[Id]) -> Value {
        let mut value = value;
        for members in self.each(all).filter_map(|node| node.members.as_deref()) {
            match members_like(members, value)[..] {
                [member] if member.is_string() && member != value => {
                    self.findings.repairs += 1;
                    value = member;
                }
                [_] => {}
                _ => return self.mismatch(all, Some(value)),
            }
        }
        self.check(value, all, |constraint| !constraint.waits_for_repair());
        let problems = self.findings.problems.count();
        let mut fitted = match value {
            Value::Array(items) => self.fit_items(items, all),
            Value::Object(fields) => self.fit_fields(fields, all),
            scalar => scalar.clone(),
        };
        // What has a problem is only a stand-in, which no constraint can judge.
        let value = if self.findings.problems.count() == problems {
            &fitted
        } else {
            value
        };
        self.check(value, all, Constraint::waits_for_repair);
        if let Value::Object(fields) = &mut fitted {
            self.fill_defaults(fields, all);
        }
        fitted
    }

    fn check(&mut self, value: &Value, all: &[Id], is_due: fn(&Constraint) -> bool) {
        let due = self
            .each(all)
            .flat_map(|node| &node.constraints)
            .filter(|c| is_due(c));
        for expected in due.filter_map(|constraint| constraint.broken_by(value)) {
            self.report(|| Fault::Other(format!("expected {expected}, got {}", quote(value))));
        }
    }

    fn fit_items(&mut self, items: &[Value], all: &[Id]) -> Value {
        let fit_item = |(index, item)| {
            let schema_in = |node: &Node| node.first_items.get(index).copied().or(node.items);
            let schemas: Vec<Id> = self.each(all).filter_map(schema_in).collect();
            self.at(Step::Item(index), |fitter| fitter.fit(item, &schemas))
        };
        items.iter().enumerate().map(fit_item).collect()
    }

    fn fit_fields(&mut self, fields: &Map<String, Value>, all: &[Id]) -> Value {
        let required = self.each(all).flat_map(|node| &node.required);
        let mut fitted = Map::with_capacity(fields.len());
        for (name, value) in fields {
            let declared = self.declared(all, name);
            let value = self.at(field(name), |fitter| match declared.as_slice() {
                [] => fitter.fit_undeclared(name, value, all),
                _ if fitter.requires(all, name) => Some(fitter.fit(value, &declared)),
                _ => fitter.fit_optional(value, &declared),
            });
            fitted.extend(value.map(|value| (name.clone(), value)));
        }
        for name in required.filter(|name| !fields.contains_key(*name)) {
            let schemas = self.with_implied(&[], &self.declared(all, name));
            self.at(field(name), |fitter| fitter.mismatch(&schemas, None));
        }
        Value::Object(fitted)
    }

    fn fill_defaults(&self, fields: &mut Map<String, Value>, all: &[Id]) {
        for (name, &id) in self.each(all).flat_map(|node| node.fields.iter().flatten()) {
            if let (Some(default), false) = (&self.nodes[id].default, fields.contains_key(name)) {
                fields.insert(name.clone(), default.clone());
            }
        }
    }

    fn requires(&self, all: &[Id], name: &str) -> bool {
        self.each(all).any(|node| node.required.contains(name))
    }

    pub(super) fn declared(&self, all: &[Id], name: &str) -> Vec<Id> {
        self.each(all)
            .filter_map(|node| node.fields.as_ref()?.get(name).copied())
            .collect()
    }

    /// `None` if the value is a way of leaving the field out.
    fn fit_optional(&mut self, value: &Value, schemas: &[Id]) -> Option<Value> {
        let is_absent = value.is_null()
            || value == "" && {
                let (_, findings) = self.attempt(|fitter| fitter.fit(value, schemas));
                findings
                    .problems
                    .listed
                    .iter()
                    .any(|p| matches!(p.fault, Fault::Mismatch { .. }))
            };
        // As a repair, it loses to a branch of a union that takes the string as it is.
        self.findings.repairs += usize::from(is_absent && !value.is_null());
        (!is_absent).then(|| self.fit(value, schemas))
    }

    fn fit_undeclared(&mut self, name: &str, value: &Value, all: &[Id]) -> Option<Value> {
        let patterned = self.each(all).flat_map(|node| &node.patterned_fields);
        let matching =
            patterned.filter(|(pattern, _)| pattern.as_ref().is_none_or(|p| p.is_match(name)));
        let mut schemas: Vec<Id> = matching.map(|&(_, id)| id).collect();
        if schemas.is_empty() {
            schemas.extend(self.each(all).filter_map(|node| node.other_fields));
        }
        let is_known = match schemas.is_empty() {
            true => self.each(all).all(|node| node.fields.is_none()) || self.requires(all, name),
            false => self.each(&schemas).all(|node| node.types != Types::NONE),
        };
        if is_known {
            return Some(self.fit(value, &schemas));
        }
        // Strict mode makes a model send null for the fields of an enum's other variants.
        let is_of_other_variant = value.is_null() && self.is_declared_in_a_branch(all, name);
        if !is_of_other_variant {
            let known = self.each(all).flat_map(|node| node.fields.iter().flatten());
            self.report(|| unknown_field(name, known.map(|(known, _)| known.as_str())));
        }
        None
    }

    fn is_declared_in_a_branch(&self, all: &[Id], name: &str) -> bool {
        let mut choices = self.each(all).flat_map(|node| &node.choices);
        choices.any(|branches| {
            !self
                .declared(&self.with_implied(&[], branches), name)
                .is_empty()
        })
    }

    fn at<T>(&mut self, step: Step, work: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(step);
        let done = work(self);
        self.path.pop();
        done
    }

    /// Does some fitting on trial, with its findings kept apart.
    pub(super) fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Value) -> (Value, Findings) {
        let outer = std::mem::take(&mut self.findings);
        let value = work(self);
        (value, std::mem::replace(&mut self.findings, outer))
    }

    /// Notes a problem here, and gives a stand-in for the value.
    pub(super) fn report(&mut self, fault: impl FnOnce() -> Fault) -> Value {
        self.findings.problems.add(&self.path, fault);
        Value::Null
    }

    fn mismatch(&mut self, all: &[Id], got: Option<&Value>) -> Value {
        let nodes = self.each(all);
        self.report(|| {
            let types = nodes
                .clone()
                .fold(Types::ANY, |types, node| types & node.types);
            let expected = match nodes.clone().find_map(|node| node.members.as_ref()) {
                Some(members) => members.iter().map(Value::to_string).collect(),
                None if types == Types::ANY => vec!["a value".to_owned()],
                None => types.names().map(|(_, words)| words.to_owned()).collect(),
            };
            Fault::Mismatch {
                expected,
                got: got.map(quote),
            }
        })
    }
}

fn unknown_field<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Fault {
    Fault::Other(match nearest_first(name, known).as_slice() {
        [] => "unknown field; there are no fields here".to_owned(),
        [only] => format!("unknown field; did you mean `{only}`?"),
        [nearest, others @ ..] => {
            format!(
                "unknown field; did you mean `{nearest}`? The others are `{}`",
                others.join("`, `")
            )
        }
    })
}
