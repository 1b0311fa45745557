//! Compiles a schema to a list of nodes that refer to each other by index, so that it may recurse.

use std::{collections::HashMap, ptr, slice};

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{
    constraint::Constraint,
    derived::{formats::Format, marks},
    keywords::{Draft, is_well_formed},
    pattern::Pattern,
    rule::{Rule, rules_of},
    shape::Shape,
    types::Types,
    walk::resolve,
};
use crate::message::arguments::Tree;

pub(super) type Id = usize;
pub(super) const ROOT: Id = 0;

type Named = IndexMap<String, Id, RandomState>;

/// Who wrote a schema, which decides how it is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// schemars, for a type that serde reads. A field that it does not declare would be lost.
    Derived,
    /// Someone else. It means what JSON Schema says.
    Foreign,
}

/// A schema, compiled.
pub(crate) struct Graph {
    pub(super) nodes: Vec<Node>,
    pub(super) origin: Origin,
    /// Why a keyword in it cannot be read.
    pub(super) flaw: Option<String>,
    /// Names the first keyword that it leaves out, although that asserts something.
    pub(super) unenforced: Option<String>,
}

#[derive(Default)]
pub(super) struct Node {
    pub(super) types: Types,
    pub(super) members: Option<Vec<Tree>>,
    pub(super) constraints: Vec<Constraint>,
    /// The range of a Rust integer type, which serde enforces too.
    pub(super) integer_range: Option<Constraint>,
    /// Whether it is a Rust float, of which rounding is expected.
    pub(super) is_float: bool,
    pub(super) is_decimal: bool,
    pub(super) format: Option<&'static Format>,
    pub(super) default: Option<Value>,
    /// The [mark](marks::DEFAULT_SOURCE) that says how to compute the default again.
    pub(super) default_source: Value,
    /// Whether it has any default, be it null or one that is not shown.
    pub(super) has_default: bool,
    pub(super) flattened_from: Option<String>,
    pub(super) fields: Option<Named>,
    pub(super) required: IndexSet<String, RandomState>,
    /// A pattern that we cannot read passes every name.
    pub(super) patterned_fields: Vec<(Option<Pattern>, Id)>,
    pub(super) other_fields: Option<Id>,
    pub(super) first_items: Vec<Id>,
    pub(super) items: Option<Id>,
    /// From `$ref` and `allOf`.
    pub(super) also: Vec<Id>,
    /// From `anyOf` and `oneOf`.
    pub(super) choices: Vec<Vec<Id>>,
    pub(super) any_of: Vec<Id>,
    pub(super) rules: Vec<Rule>,
}

impl Node {
    pub(super) fn item(&self, index: usize) -> Option<Id> {
        self.first_items.get(index).copied().or(self.items)
    }

    /// The schemas in `patternProperties` that apply to a field.
    pub(super) fn fields_matching(&self, name: &str) -> impl Iterator<Item = Id> {
        self.patterned_fields
            .iter()
            .filter(move |(pattern, _)| pattern.as_ref().is_none_or(|p| p.is_match(name)))
            .map(|&(_, id)| id)
    }

    fn restrict_to(&mut self, members: &[Value]) {
        let mut members: Vec<Tree> = members.iter().map(Tree::from).collect();
        if let Some(earlier) = &self.members {
            members.retain(|member| earlier.contains(member));
        }
        self.members = Some(members);
    }
}

struct Compiler<'a> {
    root: &'a Value,
    origin: Origin,
    draft: Draft,
    found: Vec<&'a Value>,
    ids: HashMap<*const Value, Id>,
    flaw: Option<String>,
    unenforced: Option<String>,
}

impl Graph {
    /// Whether the schema says nothing about the fields of the outermost object.
    pub(crate) fn leaves_fields_open(&self) -> bool {
        Shape::root(self).nodes().all(|node| {
            node.fields.is_none() && node.other_fields.is_none() && node.choices.is_empty()
        })
    }

    pub(super) fn compile(root: &Value, origin: Origin, draft: Draft) -> Self {
        let mut compiler = Compiler {
            root,
            origin,
            draft,
            found: Vec::new(),
            ids: HashMap::new(),
            flaw: None,
            unenforced: None,
        };
        compiler.id(root);
        let mut nodes = Vec::new();
        while let Some(schema) = compiler.found.get(nodes.len()) {
            nodes.push(compiler.node(schema));
        }
        Self {
            nodes,
            origin,
            flaw: compiler.flaw,
            unenforced: compiler.unenforced,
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

    fn named(&mut self, schemas: &'a Value) -> Named {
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

    fn leave_out(&mut self, what: String) {
        self.unenforced.get_or_insert(what);
    }

    fn node(&mut self, schema: &'a Value) -> Node {
        let mut node = Node::default();
        if schema != false {
            node.types = Types::all();
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            if self.draft.heeds(keyword, schema) {
                self.add_keyword(&mut node, keyword, value, schema);
            }
        }
        if self.origin == Origin::Derived {
            self.add_rust_type(&mut node, schema);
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

    fn add_keyword(&mut self, node: &mut Node, keyword: &str, value: &'a Value, schema: &'a Value) {
        match keyword {
            "type" => node.types = Types::declared(value),
            "enum" if let Value::Array(members) = value => node.restrict_to(members),
            "const" => node.restrict_to(slice::from_ref(value)),
            "properties" => node.fields = Some(self.named(value)),
            "required" => {
                let names = value.as_array().into_iter().flatten();
                node.required = names.filter_map(Value::as_str).map(From::from).collect();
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
            "additionalProperties" => node.other_fields = Some(self.id(value)),
            "unevaluatedProperties" => {
                // That is what schemars means by it, but not all that JSON Schema does.
                node.other_fields = Some(self.id(value));
                if self.origin == Origin::Foreign {
                    self.leave_out(format!("the keyword `{keyword}`"));
                }
            }
            "prefixItems" | "items" if value.is_array() => node.first_items = self.list(value),
            "items" => node.items = Some(self.id(value)),
            "additionalItems" if schema["items"].is_array() => node.items = Some(self.id(value)),
            "$ref" => match value.as_str().and_then(|to| resolve(self.root, to)) {
                Some(target) => node.also.push(self.id(target)),
                None => self.leave_out(format!("the reference {value}")),
            },
            "allOf" => node.also.extend(self.list(value)),
            "anyOf" => {
                node.any_of = self.list(value);
                node.choices.push(node.any_of.clone());
            }
            "oneOf" => node.choices.push(self.list(value)),
            "$dynamicRef" | "$recursiveRef" | "unevaluatedItems" => {
                self.leave_out(format!("the keyword `{keyword}`"));
            }
            _ => node.constraints.extend(Constraint::parse(keyword, value)),
        }
        let draft = self.draft;
        let rules = rules_of(keyword, schema, draft, &mut |inner| self.id(inner));
        node.rules.extend(rules);
    }

    /// Adds what a derived schema tells of the type that serde reads.
    fn add_rust_type(&mut self, node: &mut Node, schema: &Value) {
        let format = schema["format"].as_str().unwrap_or_default();
        node.integer_range = Constraint::integer_range(format);
        node.is_float = matches!(format, "double" | "float");
        node.is_decimal = schema.get(marks::DECIMAL).is_some();
        node.format = Format::of(schema);
        node.default = schema.get("default").filter(|it| !it.is_null()).cloned();
        node.default_source = schema[marks::DEFAULT_SOURCE].clone();
        let default = schema.get("default").or(schema.get(marks::UNSHOWN_DEFAULT));
        node.has_default = default.is_some();
        node.flattened_from = schema[marks::FLATTENED_FROM].as_str().map(From::from);

        // The empty branch is a flattened optional enum that is absent. It takes no field.
        let last_branch = schema["anyOf"].as_array().and_then(|all| all.last());
        if schema["type"] == "object" && last_branch == Some(&json!({})) {
            node.fields.get_or_insert_default();
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            // schemars writes these for an infinite bound, and for a tuple without items.
            let says_nothing = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            if !says_nothing && !is_well_formed(keyword, value) {
                let flaw = format!("the keyword `{keyword}` cannot have the value {value}");
                self.flaw.get_or_insert(flaw);
            }
        }
    }
}
