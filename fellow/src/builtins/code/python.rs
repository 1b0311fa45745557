//! Definitions in Python.

use tree_sitter::Node;

use super::language::{Head, Language};

pub(super) const PYTHON: Language = Language {
    grammar: || tree_sitter_python::LANGUAGE.into(),
    separator: ".",
    define,
    is_wrapper: |node| node.kind() == "decorated_definition",
};

fn define(node: Node<'_>, source: &str) -> Option<Head> {
    if !matches!(node.kind(), "function_definition" | "class_definition") {
        return None;
    }
    let head = Head::named(node, source)?;
    // Comments may stand between the colon and the body.
    let colon = node
        .children(&mut node.walk())
        .find(|child| child.kind() == ":");
    let end = colon.map_or(head.end, |colon| colon.start_byte());
    Some(Head {
        end,
        docstring: docstring(node),
        ..head
    })
}

fn docstring(definition: Node<'_>) -> Option<std::ops::Range<usize>> {
    let statement = definition.child_by_field_name("body")?.named_child(0)?;
    let string = match statement.kind() {
        "expression_statement" => statement.named_child(0)?,
        _ => statement,
    };
    if string.kind() != "string" {
        return None;
    }
    let open = string.child(0)?;
    let close = string.child(string.child_count().checked_sub(1)?)?;
    Some(open.end_byte()..close.start_byte())
}
