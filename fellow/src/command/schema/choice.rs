//! Settles which branch of a union a value belongs to.

use indexmap::IndexSet;
use serde_json::Value;

use super::{
    constraint::members_like,
    fit::Fitter,
    narrow,
    node::Id,
    problem::{Fault, Problem, Problems, quote},
    types::Types,
};

impl Fitter<'_> {
    pub(super) fn choose(
        &mut self,
        value: &Value,
        all: &[Id],
        chosen: usize,
        branches: &[Id],
    ) -> Value {
        let mut options: Vec<_> = branches
            .iter()
            .map(|&id| self.with_implied(all, &[id]))
            .collect();
        narrow(&mut options, |option| self.has_tags_of(value, option));
        narrow(&mut options, |option| {
            self.has_required_fields(value, option)
        });
        if let [only] = options.as_slice() {
            return self.fit_all(value, only, chosen + 1);
        }

        let (mut repaired, mut failed) = (Vec::new(), Vec::new());
        for option in &options {
            let (fitted, findings) =
                self.attempt(|fitter| fitter.fit_all(value, option, chosen + 1));
            match (findings.problems.count(), findings.repairs) {
                (0, 0) => return fitted,
                (0, _) if repaired.contains(&fitted) => {}
                (0, _) => repaired.push(fitted),
                _ => failed.push(findings.problems),
            }
        }
        match (repaired.pop(), repaired.is_empty()) {
            (Some(only), true) => {
                self.findings.repairs += 1;
                only
            }
            (Some(_), false) => self.report(|| {
                Fault::Other(format!(
                    "{} can be read in several ways; follow the schema exactly",
                    quote(value)
                ))
            }),
            (None, _) => {
                self.findings.problems.append(most_helpful(failed));
                Value::Null
            }
        }
    }

    /// False if the value, or a field that tells the branches apart, rules this option out.
    fn has_tags_of(&self, value: &Value, option: &[Id]) -> bool {
        let allows = |id: Id, value: &Value| match &self.nodes[id].members {
            Some(members) if value.is_string() && members.iter().all(Value::is_string) => {
                value == "" || !members_like(members, value).is_empty()
            }
            Some(members) if value.is_number() => !members_like(members, value).is_empty(),
            _ => self.nodes[id].types != Types::NULL || value.is_null(),
        };
        let mut fields = self
            .each(option)
            .flat_map(|node| node.fields.iter().flatten());
        option.iter().all(|&id| allows(id, value))
            && fields.all(|(name, &id)| value.get(name).is_none_or(|field| allows(id, field)))
    }

    fn has_required_fields(&self, value: &Value, option: &[Id]) -> bool {
        let mut required = self.each(option).flat_map(|node| &node.required);
        value
            .as_object()
            .is_none_or(|fields| required.all(|name| fields.contains_key(name)))
    }
}

/// What every branch objects to, or else the problems of the branch that the value got furthest in.
fn most_helpful(mut failed: Vec<Problems>) -> Problems {
    let candidates = failed.first().into_iter().flat_map(|first| &first.listed);
    let listed: Vec<_> = candidates
        .filter_map(|problem| shared(problem, &failed))
        .collect();
    if !listed.is_empty() {
        return Problems {
            listed,
            unlisted: 0,
        };
    }
    let depth = |problems: &Problems| problems.listed.iter().map(|problem| problem.depth).min();
    failed.sort_by_key(|problems| (std::cmp::Reverse(depth(problems)), problems.count()));
    failed.into_iter().next().unwrap_or_default()
}

/// The problem, if every branch has it too. For a mismatch, it then lists what each would take.
fn shared(problem: &Problem, failed: &[Problems]) -> Option<Problem> {
    let mut takes: IndexSet<&String> = IndexSet::new();
    for problems in failed {
        let theirs = problems
            .listed
            .iter()
            .find(|theirs| theirs.path == problem.path)?;
        match (&problem.fault, &theirs.fault) {
            (Fault::Mismatch { .. }, Fault::Mismatch { expected, .. }) => takes.extend(expected),
            (ours, theirs) if ours == theirs => {}
            _ => return None,
        }
    }
    let mut merged = problem.clone();
    if let Fault::Mismatch { expected, .. } = &mut merged.fault {
        *expected = takes.into_iter().cloned().collect();
    }
    Some(merged)
}
