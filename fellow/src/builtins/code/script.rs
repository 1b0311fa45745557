//! Definitions in JavaScript and TypeScript.

use tree_sitter::Node;

use super::language::{Head, Language, text};

pub(super) const JAVASCRIPT: Language = Language {
    grammar: || tree_sitter_javascript::LANGUAGE.into(),
    separator: ".",
    define,
    is_wrapper,
};
pub(super) const TYPESCRIPT: Language = Language {
    grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
    ..JAVASCRIPT
};
pub(super) const TSX: Language = Language {
    grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(),
    ..JAVASCRIPT
};

fn is_wrapper(node: Node<'_>) -> bool {
    match node.kind() {
        "export_statement" | "ambient_declaration" | "expression_statement" => true,
        "lexical_declaration" | "variable_declaration" => node.named_child_count() == 1,
        _ => false,
    }
}

fn define(node: Node<'_>, source: &str) -> Option<Head> {
    let field = |name| node.child_by_field_name(name);
    let (name, value) = match node.kind() {
        "function_declaration"
        | "generator_function_declaration"
        | "function_signature"
        | "class_declaration"
        | "abstract_class_declaration"
        | "method_definition"
        | "method_signature"
        | "abstract_method_signature"
        | "interface_declaration"
        | "type_alias_declaration"
        | "enum_declaration"
        | "internal_module"
        | "module" => {
            return Head::named(node, source);
        }
        "export_statement" => return Some(head_of("default", code_in(field("value")?, source)?)),
        "variable_declarator" | "public_field_definition" => (field("name")?, field("value")?),
        "field_definition" => (field("property")?, field("value")?),
        "pair" => (field("key")?, field("value")?),
        "assignment_expression" => (field("left")?, field("right")?),
        _ => return None,
    };
    if name.kind().ends_with("_pattern") {
        return None;
    }
    let code = code_in(value, source)?;
    Some(head_of(text(name, source).trim_matches(['"', '\'']), code))
}

fn head_of(name: &str, code: Node<'_>) -> Head {
    let head = Head::new(name, code);
    // `Shape.prototype.area = ..` is the method `Shape.area`.
    let names = name
        .split('.')
        .filter(|part| *part != "prototype")
        .map(str::to_owned)
        .collect();
    let end = if code.kind() == "object" {
        code.start_byte()
    } else {
        head.end
    };
    Head { names, end, ..head }
}

/// What makes a value a definition: it is a function or a class, an object with one among its
/// members, or a call that wraps one, as `memo(() => ..)` does.
fn code_in<'a>(value: Node<'a>, source: &str) -> Option<Node<'a>> {
    let is_code = |node: &Node<'_>| {
        matches!(
            node.kind(),
            "arrow_function"
                | "function_expression"
                | "generator_function"
                | "class"
                | "method_definition"
        )
    };
    match value.kind() {
        "object" => {
            let has_code = value
                .named_children(&mut value.walk())
                .any(|member| is_code(&member.child_by_field_name("value").unwrap_or(member)));
            if has_code { Some(value) } else { None }
        }
        "call_expression" => {
            // A method's result, as of `items.map(..)`, is data. A capital marks `React.memo(..)`.
            let receiver = value
                .child_by_field_name("function")?
                .child_by_field_name("object");
            let wraps = receiver.is_none_or(|of| text(of, source).starts_with(char::is_uppercase));
            let argument = value.child_by_field_name("arguments")?.named_child(0)?;
            if wraps && is_code(&argument) {
                Some(argument)
            } else {
                None
            }
        }
        _ if is_code(&value) => Some(value),
        _ => None,
    }
}
