//! The scaffold of a command that overrides a built-in one: it has the same input, and calls it.

use heck::ToUpperCamelCase;
use serde_json::Value;

use crate::Command;

pub(super) fn source_text(built_in: &Command) -> String {
    let schema = built_in.spec().parameters();
    let required = schema["required"]
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default();
    let mut fields = String::new();
    let mut arguments = String::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let description = comment(field["description"].as_str().unwrap_or_default());
        let declaration = match rust_type(field) {
            plain if required.iter().any(|field| field == name) => format!("{name}: {plain}"),
            list @ "Vec<String>" => format!("#[serde(default)]\n    {name}: {list}"),
            other => format!("{name}: Option<{other}>"),
        };
        fields += &format!("    /// {description}\n    {declaration},\n");
        arguments += &format!("        {name:?}: args.{name},\n");
    }
    include_str!("templates/override.txt")
        .replace("$TYPE", &built_in.name().to_upper_camel_case())
        .replace("$FN", built_in.name())
        .replace("$OPTIONS", &options(built_in))
        .replace("$ARGUMENTS", &arguments)
        .replace("$DESCRIPTION", &comment(built_in.description()))
        .replace("$FIELDS", &fields)
}

/// The built-in command's promises about its effects, as `#[command]` takes them.
fn options(built_in: &Command) -> String {
    let fields = built_in.0.distinct_by.join(", ");
    if built_in.is_read_only() {
        "(read_only)".to_owned()
    } else if built_in.is_repeatable() {
        "(repeatable)".to_owned()
    } else if fields.is_empty() {
        String::new()
    } else {
        format!("(distinct_by = {fields:?})")
    }
}

/// It knows only the types that the built-in commands have.
fn rust_type(field: &Value) -> &'static str {
    let kind = &field["type"];
    match kind.as_str().or(kind[0].as_str()) {
        Some("integer") => "u64",
        Some("boolean") => "bool",
        Some("array") => "Vec<String>",
        _ => "String",
    }
}

fn comment(text: &str) -> String {
    text.replace('\n', " ")
}
