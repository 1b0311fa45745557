//! Compiles a schema to a list of nodes that refer to each other by index, so that it may recurse.

use std::{collections::HashMap, ptr};

use indexmap::{IndexMap, IndexSet};
use regex_lite::Regex;
use serde_json::Value;

use super::{constraint::Constraint, resolve, types::Types};

pub(super) type Id = usize;
pub(super) const ROOT: Id = 0;

pub(super) struct Node {
    pub(super) types: Types,
    pub(super) members: Option<Vec<Value>>,
    pub(super) constraints: Vec<Constraint>,
    pub(super) default: Option<Value>,
    pub(super) fields: Option<IndexMap<String, Id>>,
    pub(super) required: IndexSet<String>,
    /// A pattern that we cannot read passes every name.
    pub(super) patterned_fields: Vec<(Option<Regex>, Id)>,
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
    found: Vec<&'a Value>,
    ids: HashMap<*const Value, Id>,
}

pub(super) fn compile(root: &Value) -> Vec<Node> {
    let mut compiler = Compiler {
        root,
        found: Vec::new(),
        ids: HashMap::new(),
    };
    compiler.id(root);
    let mut nodes = Vec::new();
    while let Some(schema) = compiler.found.get(nodes.len()) {
        nodes.push(compiler.node(schema));
    }
    nodes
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

    fn node(&mut self, schema: &'a Value) -> Node {
        let mut node = Node {
            types: if schema == false {
                Types::NONE
            } else {
                Types::ANY
            },
            members: None,
            constraints: Vec::new(),
            default: None,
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
                "enum" => node.members = value.as_array().cloned(),
                "const" => node.members = Some(vec![value.clone()]),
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
                    node.patterned_fields =
                        patterned.map(|(p, id)| (Regex::new(&p).ok(), id)).collect();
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
            node.types = node.types | Types::NULL;
        }
        if let Some(members) = &node.members {
            node.types = node.types
                & members
                    .iter()
                    .fold(Types::NONE, |all, m| all | Types::like(m));
        }
        node
    }
}
