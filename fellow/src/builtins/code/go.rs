//! Definitions in Go.

use tree_sitter::Node;

use super::language::{Head, Language, text};

pub(super) const GO: Language = Language {
    grammar: || tree_sitter_go::LANGUAGE.into(),
    separator: ".",
    define,
    // In a group, `type ( .. )`, each type stands for itself.
    is_wrapper: |node| {
        node.kind() == "type_declaration" && node.child(1).is_some_and(|next| next.kind() != "(")
    },
};

fn define(node: Node<'_>, source: &str) -> Option<Head> {
    match node.kind() {
        "function_declaration" | "method_elem" | "type_alias" => Head::named(node, source),
        "type_spec" => {
            let head = Head::named(node, source)?;
            let of = node.child_by_field_name("type")?;
            let keyword = of
                .child(0)
                .filter(|first| matches!(first.kind(), "struct" | "interface"));
            Some(Head {
                end: keyword.map_or(head.end, |keyword| keyword.end_byte()),
                ..head
            })
        }
        "method_declaration" => {
            let mut head = Head::named(node, source)?;
            let receiver = node.child_by_field_name("receiver")?.named_child(0)?;
            let of = text(receiver.child_by_field_name("type")?, source);
            let name = of
                .split(['*', '(', ')', '[', ' '])
                .find(|part| !part.is_empty())?;
            head.names.insert(0, name.to_owned());
            Some(head)
        }
        _ => None,
    }
}
