//! Definitions in Rust.

use tree_sitter::Node;

use super::language::{Head, Language, text};

pub(super) const RUST: Language = Language {
    grammar: || tree_sitter_rust::LANGUAGE.into(),
    separator: "::",
    define,
    is_wrapper: |_| false,
};

fn define(node: Node<'_>, source: &str) -> Option<Head> {
    match node.kind() {
        "function_item"
        | "function_signature_item"
        | "struct_item"
        | "enum_item"
        | "union_item"
        | "trait_item"
        | "mod_item"
        | "type_item"
        | "associated_type"
        | "const_item"
        | "static_item" => Head::named(node, source),
        "macro_definition" => {
            let name = node.child_by_field_name("name")?;
            Some(Head {
                end: name.end_byte(),
                ..Head::new(text(name, source), node)
            })
        }
        "impl_item" => {
            // From `&'a path::Type<T>` to `Type`.
            let inner = |of: &Node<'_>| match of.kind() {
                "generic_type" | "reference_type" | "pointer_type" => Some("type"),
                "scoped_type_identifier" => Some("name"),
                "dynamic_type" => Some("trait"),
                _ => None,
            };
            let unwrapped = std::iter::successors(node.child_by_field_name("type"), |of| {
                of.child_by_field_name(inner(of)?)
            });
            Some(Head {
                is_extension: true,
                ..Head::new(text(unwrapped.last()?, source), node)
            })
        }
        _ => None,
    }
}
