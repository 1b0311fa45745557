//! Compiles a schema to a list of nodes that refer to each other by index, so that it may recurse.

use std::{collections::HashMap, ptr};

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::{constraint::Constraint, pattern::Pattern, types::Types, walk::resolve};
use crate::message::arguments::Tree;

pub(super) type Id = usize;
pub(super) const ROOT: Id = 0;

/// Marks a field that has a default which the schema cannot show, so that null does not mean "left
/// out". `#[fellow::input]` writes it too.
pub(super) const UNSHOWN_DEFAULT: &str = "x-unshown-default";

/// Names the flattened `Option` that a field is part of, where `#[fellow::input]` has seen it.
pub(crate) const FLATTENED_FROM: &str = "x-flattened-from";

/// Who wrote a schema, which decides how it is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// schemars, for a type that serde reads. A field that it does not declare would be lost.
    Derived,
    /// Someone else. It means what JSON Schema says.
    Foreign,
}

/// The common keywords of a schema, compiled.
pub(crate) struct Graph {
    pub(super) nodes: Vec<Node>,
    pub(super) origin: Origin,
    /// Why a pattern in it cannot be enforced.
    pub(super) flaw: Option<String>,
}

pub(super) struct Node {
    pub(super) types: Types,
    pub(super) members: Option<Vec<Tree>>,
    pub(super) constraints: Vec<Constraint>,
    /// The range of a Rust integer type, which serde enforces too.
    pub(super) integer_range: Option<Constraint>,
    /// Whether it is a Rust float, of which rounding is expected.
    pub(super) is_float: bool,
    pub(super) default: Option<Value>,
    /// Whether it has any default, be it null or one that is not shown.
    pub(super) has_default: bool,
    pub(super) flattened_from: Option<String>,
    pub(super) fields: Option<IndexMap<String, Id>>,
    pub(super) required: IndexSet<String>,
    /// A pattern that we cannot read passes every name.
    pub(super) patterned_fields: Vec<(Option<Pattern>, Id)>,
    pub(super) other_fields: Option<Id>,
    pub(super) first_items: Vec<Id>,
    pub(super) items: Option<Id>,
    /// From `$ref` and `allOf`.
    pub(super) also: Vec<Id>,
    /// From `anyOf` and `oneOf`.
    pub(super) choices: Vec<Vec<Id>>,
}

struct Compiler<'a> {
    root: &'a Value,
    origin: Origin,
    found: Vec<&'a Value>,
    ids: HashMap<*const Value, Id>,
    flaw: Option<String>,
}

impl Graph {
    pub(super) fn compile(root: &Value, origin: Origin) -> Self {
        let mut compiler = Compiler {
            root,
            origin,
            found: Vec::new(),
            ids: HashMap::new(),
            flaw: None,
        };
        compiler.id(root);
        let mut nodes = Vec::new();
        while let Some(schema) = compiler.found.get(nodes.len()) {
            nodes.push(compiler.node(schema));
        }
        let flaw = compiler.flaw;
        Self {
            nodes,
            origin,
            flaw,
        }
    }
}

impl<'a> Compiler<'a> {
    fn id(&mut self, schema: &'a Value) -> Id {
        *self.ids.entry(ptr::from_ref(schema)).or_insert_with(|| {
            self.found.push(schema);
            self.found.len() - 1
        })
    }

    fn list(&mut self, schemas: &'a Value) -> Vec<Id> {
        schemas
            .as_array()
            .into_iter()
            .flatten()
            .map(|schema| self.id(schema))
            .collect()
    }

    fn named(&mut self, schemas: &'a Value) -> IndexMap<String, Id> {
        let named = schemas.as_object().into_iter().flatten();
        named
            .map(|(name, schema)| (name.clone(), self.id(schema)))
            .collect()
    }

    fn pattern(&mut self, source: &str) -> Option<Pattern> {
        match Pattern::new(source) {
            Ok(pattern) => Some(pattern),
            Err(flaw) => {
                self.flaw.get_or_insert(flaw);
                None
            }
        }
    }

    fn node(&mut self, schema: &'a Value) -> Node {
        let mut node = Node {
            types: if schema == false {
                Types::empty()
            } else {
                Types::all()
            },
            members: None,
            constraints: Vec::new(),
            integer_range: None,
            is_float: false,
            default: None,
            has_default: schema
                .get("default")
                .or(schema.get(UNSHOWN_DEFAULT))
                .is_some(),
            flattened_from: schema[FLATTENED_FROM].as_str().map(str::to_owned),
            fields: None,
            required: IndexSet::new(),
            patterned_fields: Vec::new(),
            other_fields: None,
            first_items: Vec::new(),
            items: None,
            also: Vec::new(),
            choices: Vec::new(),
        };
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                "type" => node.types = Types::declared(value),
                "enum" => {
                    let members = value.as_array();
                    node.members = members.map(|all| all.iter().map(Tree::from).collect());
                }
                "const" => node.members = Some(vec![value.into()]),
                "format" if self.origin == Origin::Derived => {
                    node.integer_range = value.as_str().and_then(Constraint::integer_range);
                    node.is_float = value == "double" || value == "float";
                }
                "default" if !value.is_null() => node.default = Some(value.clone()),
                "properties" => node.fields = Some(self.named(value)),
                "required" => {
                    let names = value
                        .as_array()
                        .into_iter()
                        .flatten()
                        .filter_map(Value::as_str);
                    node.required = names.map(str::to_owned).collect();
                }
                "patternProperties" => {
                    let patterned = self.named(value).into_iter();
                    let compiled = patterned.map(|(source, id)| (self.pattern(&source), id));
                    node.patterned_fields = compiled.collect();
                }
                "pattern" => {
                    let pattern = value.as_str().and_then(|source| self.pattern(source));
                    node.constraints.extend(pattern.map(Constraint::Pattern));
                }
                "additionalProperties" | "unevaluatedProperties" => {
                    node.other_fields = Some(self.id(value));
                }
                "prefixItems" | "items" if value.is_array() => node.first_items = self.list(value),
                "items" => node.items = Some(self.id(value)),
                "$ref" => {
                    let target = value.as_str().and_then(|to| resolve(self.root, to));
                    node.also.extend(target.map(|target| self.id(target)));
                }
                "allOf" => node.also.extend(self.list(value)),
                "anyOf" | "oneOf" => node.choices.push(self.list(value)),
                _ => node.constraints.extend(Constraint::parse(keyword, value)),
            }
        }
        node.choices.retain(|branches| !branches.is_empty());
        if schema["nullable"] == true {
            node.types |= Types::NULL;
        }
        if let Some(members) = &node.members {
            node.types &= Types::of_members(members);
        }
        node
    }
}
