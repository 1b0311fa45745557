//! Changes the invalid parts of a value that can have only one meaning. What results is validated
//! like any other value.

use super::{
    node::Graph,
    problem::{Fault, Problems, Step},
    shape::{Fuel, Shape, is_null_in_words, is_same_but_for_case},
    types::Types,
    validate::problems_in,
};
use crate::message::arguments::{
    self, Allowance, Fields, MAX_DEPTH, MAX_QUOTINGS, Numeral, OwnedStep, Tree, Unreadable,
};

/// How much memory the copies may take at once on which the branches of unions are tried.
const MAX_COPIED_BYTES: usize = 32 << 20;

/// Whether anything was changed, or why the value is beyond repair.
pub(crate) fn repair(
    graph: &Graph,
    value: &mut Tree,
    allowance: Allowance,
) -> Result<bool, Problems> {
    let mut repairer = Repairer {
        fuel: Fuel::for_value(value, graph),
        allowance,
        path: Vec::new(),
        copied_bytes: 0,
        changes: Changes::default(),
    };
    repairer.repair(value, &Shape::root(graph));
    if repairer.fuel.is_used_up() {
        return Err(Problems::too_much_work());
    }
    match repairer.changes.unreadable {
        Some(problems) => Err(problems),
        None => Ok(repairer.changes.any),
    }
}

#[derive(Default)]
struct Changes {
    any: bool,
    quoted_a_number: bool,
    /// The first string that holds JSON which is cut off, or past a limit.
    unreadable: Option<Problems>,
}

struct Repairer {
    fuel: Fuel,
    allowance: Allowance,
    path: Vec<OwnedStep>,
    copied_bytes: usize,
    changes: Changes,
}

impl Repairer {
    fn repair(&mut self, value: &mut Tree, shape: &Shape<'_>) {
        if !self.fuel.spend(value.as_str().map_or(0, str::len)) {
            return;
        }
        if !shape.types().admits(value) {
            let Some(converted) = self.convert(value, shape.types()) else {
                return;
            };
            self.replace(value, converted);
        }
        if let Some(options) = shape.options_for(value) {
            return self.repair_union(value, &options);
        }
        match value {
            Tree::String(text) => {
                if let Some(member) = member_in_other_case(text, shape) {
                    self.replace(value, member.clone());
                }
            }
            Tree::Number(number) if number.is_rounded_integer() && shape.would_round_integers() => {
                if let Some(integer) = number.as_integer() {
                    self.replace(value, Tree::Number(integer));
                }
            }
            Tree::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.path.push(OwnedStep::Item(index));
                    self.repair(item, &shape.item(index));
                    self.path.pop();
                }
            }
            Tree::Object(fields) => self.repair_fields(fields, shape),
            _ => {}
        }
    }

    fn replace(&mut self, value: &mut Tree, with: Tree) {
        *value = with;
        self.changes.any = true;
    }

    fn is_valid(&self, value: &Tree, shape: &Shape<'_>) -> bool {
        problems_in(value, shape, &self.fuel).is_empty()
    }

    fn repair_union(&mut self, value: &mut Tree, options: &[Shape<'_>]) {
        if let [only] = options {
            return self.repair(value, only);
        }
        if options.iter().any(|option| self.is_valid(value, option)) {
            return;
        }
        let bytes = value.footprint();
        let mut readings = Readings::default();
        // One copy is tried on while two readings are kept.
        self.copied_bytes += 3 * bytes;
        for option in options {
            if self.copied_bytes > MAX_COPIED_BYTES || !self.fuel.spend(bytes) {
                self.fuel.use_up();
                break;
            }
            let mut copy = value.clone();
            let outer = std::mem::take(&mut self.changes);
            self.repair(&mut copy, option);
            let changes = std::mem::replace(&mut self.changes, outer);
            if changes.any && self.is_valid(&copy, option) {
                readings.add(copy, &changes);
            }
        }
        self.copied_bytes -= 3 * bytes;
        self.changes.quoted_a_number |= matches!(readings.direct, Meaning::None);
        if let Some(only) = readings.only() {
            self.replace(value, only);
        }
    }

    fn repair_fields(&mut self, fields: &mut Fields, shape: &Shape<'_>) {
        let written = fields.len();
        fields.retain(|name, value| {
            let Some(field) = shape.field(name) else {
                // The portable schema of an enum offers the fields of its other variants too.
                return !(value.is_null() && shape.is_declared_in_a_branch(name));
            };
            let is_optional = shape.declares(name) && !shape.requires(name);
            if is_optional && self.means_left_out(value, &field) {
                return false;
            }
            self.path.push(OwnedStep::Field(name.clone()));
            self.repair(value, &field);
            self.path.pop();
            true
        });
        self.changes.any |= fields.len() < written;
    }

    /// Whether the value of an optional field is a way of leaving it out.
    fn means_left_out(&self, value: &Tree, field: &Shape<'_>) -> bool {
        let is_of_wrong_kind = || {
            let problems = problems_in(value, field, &self.fuel).listed;
            (problems.iter()).any(|problem| matches!(problem.fault, Fault::Mismatch { .. }))
        };
        match value {
            Tree::Null => !self.is_valid(value, field),
            Tree::String(text) if text.is_empty() => is_of_wrong_kind(),
            _ => {
                is_null_in_words(value) && is_of_wrong_kind() && !self.is_valid(&Tree::Null, field)
            }
        }
    }

    /// Reads a value that is of none of these types as one of them.
    fn convert(&mut self, value: &Tree, types: Types) -> Option<Tree> {
        let converted = match value {
            Tree::Number(number) => match number.as_integer() {
                Some(integer) if types.contains(Types::INTEGER) => Tree::Number(integer),
                _ if types.contains(Types::INTEGER) => return None,
                _ => {
                    self.changes.quoted_a_number = true;
                    Tree::String(number.to_string())
                }
            },
            Tree::String(text) => self.unquote(text, types, MAX_QUOTINGS)?,
            _ => return None,
        };
        if !types.admits(&converted) {
            return None;
        }
        Some(converted)
    }

    fn unquote(&mut self, text: &str, types: Types, quotings: usize) -> Option<Tree> {
        let text = text.trim();
        if !text.starts_with(['[', '{', '"', '`']) {
            return scalar_in(text, types);
        }
        let takes_containers = types.contains(Types::ARRAY) || types.contains(Types::OBJECT);
        if quotings == 0 || !takes_containers {
            return None;
        }
        let levels_left = MAX_DEPTH.saturating_sub(self.path.len());
        match arguments::parse_within(text, levels_left, &mut self.allowance) {
            Ok(written) => match written.tree {
                Tree::String(inner) => self.unquote(&inner, types, quotings - 1),
                parsed => Some(parsed),
            },
            Err(Unreadable::Syntax(_)) => None,
            Err(fault) => {
                self.note_unreadable(&fault);
                None
            }
        }
    }

    fn note_unreadable(&mut self, fault: &Unreadable) {
        let path = self.path.iter().map(Step::from);
        self.changes.unreadable.get_or_insert_with(|| {
            Problems::one(&Vec::from_iter(path), format!("the contents {fault}"))
        });
    }
}

fn scalar_in(text: &str, types: Types) -> Option<Tree> {
    let words = [
        ("true", Tree::Bool(true)),
        ("false", Tree::Bool(false)),
        ("null", Tree::Null),
    ];
    for (word, value) in words {
        if text.eq_ignore_ascii_case(word) {
            return Some(value);
        }
    }
    let number = Numeral::parse(text)?;
    if types.contains(Types::FRACTION) {
        return Some(Tree::Number(number));
    }
    number.as_integer().map(Tree::Number)
}

/// The one member of an `enum` that a text which is no member may mean.
fn member_in_other_case<'a>(text: &str, shape: &Shape<'a>) -> Option<&'a Tree> {
    let members = shape.enums().next()?;
    let is_meant = |member: &&Tree| match member {
        Tree::String(member) => is_same_but_for_case(member, text),
        Tree::Null => text.eq_ignore_ascii_case("null"),
        _ => false,
    };
    match members.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] if only.as_str() != Some(text) => Some(only),
        _ => None,
    }
}

/// What the branches of a union make of a value.
#[derive(Default)]
struct Readings {
    direct: Meaning,
    /// A number is taken for a text only where it can be nothing else.
    with_quoted_number: Meaning,
}

#[derive(Default)]
enum Meaning {
    #[default]
    None,
    One(Tree),
    Several,
}

impl Readings {
    fn add(&mut self, reading: Tree, changes: &Changes) {
        let meaning = if changes.quoted_a_number {
            &mut self.with_quoted_number
        } else {
            &mut self.direct
        };
        match meaning {
            Meaning::None => *meaning = Meaning::One(reading),
            Meaning::One(first) if *first == reading => {}
            _ => *meaning = Meaning::Several,
        }
    }

    fn only(self) -> Option<Tree> {
        match (self.direct, self.with_quoted_number) {
            (Meaning::One(only), _) | (Meaning::None, Meaning::One(only)) => Some(only),
            _ => None,
        }
    }
}
