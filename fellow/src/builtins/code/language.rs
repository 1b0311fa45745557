//! What the outline needs to know of a language.

use std::ops::Range;

use tree_sitter::Node;

#[derive(Clone, Copy)]
pub(super) struct Language {
    pub(super) grammar: fn() -> tree_sitter::Language,
    /// What stands between a type's name and its method's.
    pub(super) separator: &'static str,
    /// What a node defines, if anything.
    pub(super) define: fn(Node<'_>, &str) -> Option<Head>,
    /// Whether a node only dresses the definition in it, as `export` does.
    pub(super) is_wrapper: fn(Node<'_>) -> bool,
}

/// The start of a definition.
pub(super) struct Head {
    /// Its name, after the name of its type if it is written apart from that.
    pub(super) names: Vec<String>,
    /// The byte at which the signature ends.
    pub(super) end: usize,
    /// Docs that are inside the definition.
    pub(super) docstring: Option<Range<usize>>,
    /// Whether it only adds to a type of the same name.
    pub(super) is_extension: bool,
}

impl Head {
    /// For a node whose signature runs up to its `body`, or to its end.
    pub(super) fn new(name: &str, node: Node<'_>) -> Self {
        let body = node.child_by_field_name("body");
        Self {
            names: vec![name.to_owned()],
            end: body.map_or(node.end_byte(), |body| body.start_byte()),
            docstring: None,
            is_extension: false,
        }
    }

    /// For a node that has a `name`.
    pub(super) fn named(node: Node<'_>, source: &str) -> Option<Self> {
        Some(Self::new(
            text(node.child_by_field_name("name")?, source),
            node,
        ))
    }
}

pub(super) fn text<'a>(node: Node<'_>, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}
