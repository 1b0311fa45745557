//! All that a schema says about one place in a value.

use std::{cell::Cell, slice};

use super::{
    node::{Graph, Id, Node, Origin, ROOT},
    types::Types,
};
use crate::message::arguments::Tree;

/// How many unions deep one value is followed in a foreign schema, which bounds the stack.
const MAX_UNIONS: usize = 8;

/// The schemas that a value must fit at once, with all that they refer to.
#[derive(Clone)]
pub(super) struct Shape<'a> {
    graph: &'a Graph,
    ids: Ids,
    /// How many of their unions have had a branch chosen.
    settled_unions: usize,
}

/// Most shapes are a single node, and those allocate nothing.
#[derive(Clone)]
enum Ids {
    One(Id),
    Many(Vec<Id>),
}

impl<'a> Shape<'a> {
    pub(super) fn root(graph: &'a Graph) -> Self {
        Self::of(graph, [ROOT])
    }

    fn of(graph: &'a Graph, ids: impl IntoIterator<Item = Id>) -> Self {
        let empty = Self {
            graph,
            ids: Ids::Many(Vec::new()),
            settled_unions: 0,
        };
        ids.into_iter().fold(empty, Self::and)
    }

    fn and(mut self, id: Id) -> Self {
        let mut waiting = Vec::new();
        let mut next = Some(id);
        while let Some(id) = next {
            if !self.ids().contains(&id) {
                match &mut self.ids {
                    Ids::One(first) => self.ids = Ids::Many(vec![*first, id]),
                    Ids::Many(ids) if ids.is_empty() => self.ids = Ids::One(id),
                    Ids::Many(ids) => ids.push(id),
                }
                waiting.extend(&self.graph.nodes[id].also);
            }
            next = waiting.pop();
        }
        self
    }

    pub(super) fn ids(&self) -> &[Id] {
        match &self.ids {
            Ids::One(id) => slice::from_ref(id),
            Ids::Many(ids) => ids,
        }
    }

    pub(super) fn graph(&self) -> &'a Graph {
        self.graph
    }

    pub(super) fn origin(&self) -> Origin {
        self.graph.origin
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &'a Node> + Clone {
        let graph = self.graph;
        self.ids().iter().map(move |&id| &graph.nodes[id])
    }

    pub(super) fn types(&self) -> Types {
        self.nodes()
            .fold(Types::all(), |types, node| types & node.types)
    }

    /// The members of each `enum` or `const`.
    pub(super) fn enums(&self) -> impl Iterator<Item = &'a [Tree]> {
        self.nodes().filter_map(|node| node.members.as_deref())
    }

    /// Whether the handler gets a number here as a `serde_json::Value` would hold it.
    pub(super) fn would_round_integers(&self) -> bool {
        self.origin() == Origin::Foreign
            || self.types().contains(Types::FRACTION)
                && !self.nodes().any(|node| node.is_float || node.is_decimal)
    }

    /// Whether the value is read as a decimal, from a number or from a string alike.
    pub(super) fn is_decimal(&self) -> bool {
        self.nodes().any(|node| node.is_decimal)
    }

    /// The shape under each branch of the next union, if there is one. The branches that the value
    /// could not be meant for are left out, unless that is all of them.
    pub(super) fn options_for(&self, value: &Tree) -> Option<Vec<Self>> {
        let mut unions = self.nodes().flat_map(|node| &node.choices);
        let branches = unions.nth(self.settled_unions)?;
        if self.settled_unions == MAX_UNIONS && self.origin() == Origin::Foreign {
            return Some(vec![Self::of(self.graph, [])]);
        }
        let settled = Self {
            settled_unions: self.settled_unions + 1,
            ..self.clone()
        };
        let mut options: Vec<_> = branches.iter().map(|&id| settled.clone().and(id)).collect();
        narrow(&mut options, |option| option.could_take(value));
        narrow(&mut options, |option| option.has_tags_of(value));
        if let Some(fields) = value.as_object() {
            narrow(&mut options, |option| {
                option.required().all(|name| fields.contains_key(name))
            });
        }
        Some(options)
    }

    /// False if no repair could give the value one of these types or members.
    fn could_take(&self, value: &Tree) -> bool {
        let is_like = |member: &Tree| match (member, value) {
            (Tree::String(member), Tree::String(text)) => {
                text.is_empty() || is_same_but_for_case(member, text)
            }
            (Tree::Number(member), Tree::Number(number)) => member == number,
            _ => true,
        };
        match value {
            Tree::Array(_) | Tree::Object(_) => self.types().admits(value),
            Tree::Null => true,
            _ if self.types() == Types::NULL => is_null_in_words(value),
            _ => is_null_in_words(value) || self.enums().all(|all| all.iter().any(is_like)),
        }
    }

    /// False if a field that tells the branches apart rules this one out.
    fn has_tags_of(&self, value: &Tree) -> bool {
        let Some(fields) = value.as_object() else {
            return true;
        };
        self.declared_fields().all(|(name, id)| {
            let is_tag = self.graph.nodes[id].members.is_some();
            match fields.get(name) {
                Some(field) if is_tag => Self::of(self.graph, [id]).could_take(field),
                _ => true,
            }
        })
    }

    pub(super) fn item(&self, index: usize) -> Self {
        Self::of(self.graph, self.nodes().filter_map(|node| node.item(index)))
    }

    pub(super) fn declared_fields(&self) -> impl Iterator<Item = (&'a str, Id)> {
        let fields = self.nodes().flat_map(|node| node.fields.iter().flatten());
        fields.map(|(name, &id)| (name.as_str(), id))
    }

    fn declarations(&self, name: &str) -> impl Iterator<Item = Id> {
        self.nodes()
            .filter_map(move |node| node.fields.as_ref()?.get(name).copied())
    }

    pub(super) fn declares(&self, name: &str) -> bool {
        self.declarations(name).next().is_some()
    }

    pub(super) fn is_declared_in_a_branch(&self, name: &str) -> bool {
        let mut branches = self.nodes().flat_map(|node| node.choices.iter().flatten());
        branches.any(|&id| Self::of(self.graph, [id]).declares(name))
    }

    pub(super) fn required(&self) -> impl Iterator<Item = &'a str> {
        self.nodes()
            .flat_map(|node| &node.required)
            .map(String::as_str)
    }

    pub(super) fn requires(&self, name: &str) -> bool {
        self.nodes().any(|node| node.required.contains(name))
    }

    /// Whether the schema says that there are no other fields, as for `deny_unknown_fields`.
    pub(super) fn forbids_other_fields(&self) -> bool {
        self.nodes().any(|node| node.other_fields.is_some())
    }

    /// The shape of a field, or `None` if there is no such field.
    pub(super) fn field(&self, name: &str) -> Option<Self> {
        let patterned = self.nodes().flat_map(|node| node.fields_matching(name));
        let declared = Self::of(self.graph, self.declarations(name));
        if !declared.ids().is_empty() {
            return Some(patterned.fold(declared, Self::and));
        }
        let mut ids: Vec<Id> = patterned.collect();
        if ids.is_empty() {
            ids.extend(self.nodes().filter_map(|node| node.other_fields));
        }
        let is_struct =
            self.origin() == Origin::Derived && self.nodes().any(|node| node.fields.is_some());
        if ids.is_empty() && is_struct && !self.requires(name) {
            return None;
        }
        let field = Self::of(self.graph, ids);
        if field.types() == Types::empty() {
            return None;
        }
        Some(field)
    }
}

pub(super) fn is_same_but_for_case(one: &str, other: &str) -> bool {
    let other = other.chars().flat_map(char::to_lowercase);
    one.chars().flat_map(char::to_lowercase).eq(other)
}

pub(super) fn is_null_in_words(value: &Tree) -> bool {
    value
        .as_str()
        .is_some_and(|text| text.eq_ignore_ascii_case("null"))
}

/// Keeps the options that pass, unless none does.
pub(super) fn narrow<T>(options: &mut Vec<T>, passes: impl Fn(&T) -> bool) {
    if options.iter().any(&passes) {
        options.retain(passes);
    }
}

/// Rations the work on one value, since nested unions that overlap could take exponential time.
pub(super) struct Fuel(Cell<usize>);

impl Fuel {
    pub(super) fn for_value(value: &Tree, graph: &Graph) -> Self {
        let steps = graph.nodes.len() + value.footprint() / BYTES_PER_STEP;
        Self(Cell::new(100_000 + 256 * steps))
    }

    /// Pays for a look at this many bytes. False once nothing is left.
    pub(super) fn spend(&self, bytes: usize) -> bool {
        let left = self.0.get().saturating_sub(1 + bytes / BYTES_PER_STEP);
        self.0.set(left);
        left > 0
    }

    pub(super) fn use_up(&self) {
        self.0.set(0);
    }

    pub(super) fn is_used_up(&self) -> bool {
        self.0.get() == 0
    }
}

const BYTES_PER_STEP: usize = 64;
