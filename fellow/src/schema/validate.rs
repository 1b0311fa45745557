//! Finds all that is wrong with a value, and changes nothing.
//!
//! It judges the values of a derived schema. For a foreign schema it only words the problems.

use std::mem;

use super::{
    conform::Checker,
    derived::decimals,
    node::{Graph, Origin},
    problem::{Fault, Problems, Step, most_helpful, quote, render},
    shape::{Fuel, Shape},
    types::Types,
};
use crate::{
    message::arguments::{Fields, Numeral, Tree},
    text::{is_similar, nearest_first},
};

pub(super) fn validate(graph: &Graph, value: &Tree) -> Problems {
    let fuel = Fuel::for_value(value, graph);
    let problems = problems_in(value, &Shape::root(graph), &fuel);
    if fuel.is_used_up() {
        return Problems::too_much_work();
    }
    problems
}

/// The result means nothing if the fuel is then used up.
pub(super) fn problems_in<'a>(value: &'a Tree, shape: &Shape<'a>, fuel: &'a Fuel) -> Problems {
    let mut validator = Validator {
        fuel,
        path: Vec::new(),
        reading: Reading::Schema,
        findings: Findings::default(),
    };
    validator.check(value, shape);
    validator.findings.problems
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Schema,
    /// As serde reads a value: it knows of no constraints, and skips unknown fields.
    Serde,
}

#[derive(Default)]
struct Findings {
    problems: Problems,
    /// The path of the first field that [serde](Reading::Serde) would skip.
    skipped: Option<String>,
}

struct Validator<'a> {
    fuel: &'a Fuel,
    path: Vec<Step<'a>>,
    reading: Reading,
    findings: Findings,
}

impl<'a> Validator<'a> {
    fn check(&mut self, value: &'a Tree, shape: &Shape<'a>) {
        if !self.fuel.spend(value.as_str().map_or(0, str::len)) {
            return;
        }
        if !shape.types().admits(value) {
            return self.report_mismatch(shape, Some(value));
        }
        if let Some(options) = shape.options_for(value) {
            return self.check_union(value, &options);
        }
        if !shape.enums().all(|members| members.contains(value)) {
            return self.report_mismatch(shape, Some(value));
        }
        self.check_constraints(value, shape);
        self.check_rules(value, shape);
        match value {
            Tree::Number(number) => self.check_exactness(number, shape),
            Tree::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.at(Step::Item(index), |at| at.check(item, &shape.item(index)));
                }
            }
            Tree::Object(fields) => self.check_fields(fields, shape),
            _ => {}
        }
    }

    fn check_union(&mut self, value: &'a Tree, options: &[Shape<'a>]) {
        if let [only] = options {
            return self.check(value, only);
        }
        let mut failed = Vec::new();
        for (index, option) in options.iter().enumerate() {
            let findings = self.attempt(value, option, self.reading);
            if !findings.problems.is_empty() {
                failed.push(findings.problems);
                continue;
            }
            if self.findings.skipped.is_none() {
                self.findings.skipped = findings.skipped;
            }
            if self.reading == Reading::Schema && option.origin() == Origin::Derived {
                self.check_earlier_variants(value, &options[..index]);
            }
            return;
        }
        self.findings.problems.append(most_helpful(failed));
    }

    /// serde takes the first variant of an untagged enum that it can read, whatever that skips.
    fn check_earlier_variants(&mut self, value: &'a Tree, earlier: &[Shape<'a>]) {
        let taken = earlier
            .iter()
            .map(|variant| self.attempt(value, variant, Reading::Serde))
            .find(|findings| findings.problems.is_empty());
        if let Some(skipped) = taken.and_then(|findings| findings.skipped) {
            self.report(|| {
                Fault::Other(format!(
                    "`{skipped}` would be ignored, since an earlier variant of this untagged enum \
                     fits without it. The program must list the variant with more fields first, or \
                     mark the enum `#[serde(deny_unknown_fields)]`"
                ))
            });
        }
    }

    fn check_constraints(&mut self, value: &Tree, shape: &Shape<'a>) {
        let mut broken = Vec::new();
        if self.reading == Reading::Schema {
            let constraints = shape.nodes().flat_map(|node| &node.constraints);
            if shape.is_decimal() {
                broken = decimals::broken_by(value, constraints);
            } else {
                broken.extend(constraints.filter_map(|constraint| constraint.broken_by(value)));
            }
        }
        if broken.is_empty() {
            let mut ranges = shape.nodes().filter_map(|node| node.integer_range.as_ref());
            broken.extend(ranges.find_map(|range| range.broken_by(value)));
        }
        for expected in broken {
            self.report(|| Fault::Other(format!("expected {expected}, got {}", quote(value))));
        }
    }

    fn check_rules(&mut self, value: &'a Tree, shape: &Shape<'a>) {
        if self.reading == Reading::Serde || shape.origin() == Origin::Foreign {
            return;
        }
        for rule in shape.nodes().flat_map(|node| &node.rules) {
            if !rule.is_implied && !Checker::new(shape.graph(), self.fuel).meets(value, rule) {
                self.report(|| Fault::Other(rule.breach.clone()));
            }
        }
    }

    fn check_exactness(&mut self, number: &Numeral, shape: &Shape<'a>) {
        if self.reading == Reading::Schema
            && number.is_rounded_integer()
            && shape.would_round_integers()
        {
            let advice = "this integer is too long to be passed on exactly as a number";
            self.report(|| Fault::Other(advice.to_owned()));
        }
    }

    fn check_fields(&mut self, fields: &'a Fields, shape: &Shape<'a>) {
        for (name, value) in fields {
            self.at(Step::Field(name), |at| match shape.field(name) {
                Some(field) => at.check(value, &field),
                None => at.note_unknown_field(name, value, shape),
            });
        }
        for name in shape.required().filter(|name| !fields.contains_key(*name)) {
            self.at(Step::Field(name), |at| match shape.field(name) {
                Some(field) => at.report_mismatch(&field, None),
                None => at.report(|| Fault::Other("missing required field".to_owned())),
            });
        }
    }

    fn note_unknown_field(&mut self, name: &str, value: &Tree, shape: &Shape<'a>) {
        if self.reading == Reading::Schema || shape.forbids_other_fields() {
            return self.report(|| unknown_field(name, shape));
        }
        if self.findings.skipped.is_none() && !value.is_null() {
            self.findings.skipped = Some(render(&self.path));
        }
    }

    fn at(&mut self, step: Step<'a>, work: impl FnOnce(&mut Self)) {
        self.path.push(step);
        work(self);
        self.path.pop();
    }

    /// Checks a value on trial, with its findings kept apart.
    fn attempt(&mut self, value: &'a Tree, shape: &Shape<'a>, reading: Reading) -> Findings {
        let outer_findings = mem::take(&mut self.findings);
        let outer_reading = mem::replace(&mut self.reading, reading);
        self.check(value, shape);
        self.reading = outer_reading;
        mem::replace(&mut self.findings, outer_findings)
    }

    fn report(&mut self, fault: impl FnOnce() -> Fault) {
        self.findings.problems.add(&self.path, fault);
    }

    fn report_mismatch(&mut self, shape: &Shape<'a>, got: Option<&Tree>) {
        self.report(|| {
            let types = shape.types();
            let expected = match shape.enums().next() {
                Some(members) => members.iter().map(Tree::to_string).collect(),
                None if types == Types::all() => vec!["a value".to_owned()],
                None => types.names().map(|(_, words)| words.to_owned()).collect(),
            };
            let got = got.map(quote);
            Fault::Mismatch { expected, got }
        });
    }
}

fn unknown_field(name: &str, shape: &Shape<'_>) -> Fault {
    let known = shape.declared_fields().map(|(known, _)| known);
    let patterns: Vec<&str> = shape
        .nodes()
        .flat_map(|node| &node.patterned_fields)
        .filter_map(|(pattern, _)| Some(pattern.as_ref()?.source.as_str()))
        .collect();
    Fault::Other(match nearest_first(name, known).as_slice() {
        [] if patterns.is_empty() => "unknown field; there are no fields here".to_owned(),
        [] => format!("a key must match the pattern {}", patterns.join(" or ")),
        // A wrong guess would have the model move a value to a field that it was not meant for.
        all @ [nearest, ..] if !is_similar(name, nearest) => {
            format!("unknown field; the fields are `{}`", all.join("`, `"))
        }
        [only] => format!("unknown field; did you mean `{only}`?"),
        [nearest, others @ ..] => format!(
            "unknown field; did you mean `{nearest}`? The others are `{}`",
            others.join("`, `")
        ),
    })
}
