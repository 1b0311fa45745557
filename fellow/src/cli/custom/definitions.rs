//! Finds what a source file defines, without building it. A syntax error does not get in the way,
//! so that it is the compiler that reports it.

use tree_sitter::{Node, Parser};

use super::Kind;

pub(super) struct Definition {
    /// What the config calls it.
    pub(super) name: String,
    pub(super) function: String,
    /// Its `#[cfg]` attributes.
    pub(super) conditions: String,
}

/// Each top-level fn with `#[command]`; or, for a policy or a client, the fn named like the file.
pub(super) fn find(kind: Kind, stem: &str, source: &str) -> Vec<Definition> {
    let mut parser = Parser::new();
    let tree = parser
        .set_language(&tree_sitter_rust::LANGUAGE.into())
        .ok()
        .and_then(|()| parser.parse(source, None));
    let Some(tree) = tree else { return Vec::new() };
    let text = |node: Node<'_>| source.get(node.byte_range()).unwrap_or_default();

    let (mut found, mut attributes) = (Vec::new(), Vec::new());
    for item in tree.root_node().named_children(&mut tree.walk()) {
        match item.kind() {
            "attribute_item" => attributes.extend(item.named_child(0)),
            "line_comment" | "block_comment" => {}
            _ => {
                let attributes = std::mem::take(&mut attributes);
                let named = |name: &'static str| {
                    attributes.iter().filter(move |attribute| {
                        let path = attribute.named_child(0).map(text).unwrap_or_default();
                        path.rsplit("::").next() == Some(name)
                    })
                };
                let function = item
                    .child_by_field_name("name")
                    .filter(|_| item.kind() == "function_item");
                let Some(function) = function.map(text) else {
                    continue;
                };
                let plain = function.trim_start_matches("r#");
                let name = match (kind, named("command").next()) {
                    (Kind::Command, Some(&attribute)) => {
                        name_option(text(attribute)).unwrap_or(plain)
                    }
                    (Kind::Policy | Kind::Client, None) if plain == stem => stem,
                    _ => continue,
                };
                let conditions = named("cfg")
                    .map(|&cfg| format!("#[{}] ", text(cfg)))
                    .collect();
                found.push(Definition {
                    name: name.into(),
                    function: function.into(),
                    conditions,
                });
            }
        }
    }
    // An unbalanced brace can hide a whole fn. The file's name then says what it is meant to define.
    if found.is_empty() && tree.root_node().has_error() && source.contains(&format!("fn {stem}(")) {
        let (name, function) = (stem.to_owned(), stem.to_owned());
        found.push(Definition {
            name,
            function,
            conditions: String::new(),
        });
    }
    found
}

/// The `x` of `command(name = "x")`.
fn name_option(attribute: &str) -> Option<&str> {
    let value = attribute
        .split(['(', ','])
        .find_map(|option| option.trim().strip_prefix("name"))?;
    value.split('"').nth(1)
}
