//! Describes the replies that a model may write, in llguidance's Lark dialect.

use serde_json::{Value, json};

use super::prompt::{CALLS_CLOSE, CALLS_OPEN, call_head};
use crate::{client::CommandSpec, schema::walk::children_mut};

/// A small model that has begun to repeat a call would otherwise never stop.
const MAX_CALLS: usize = 8;
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

pub(super) const ANY_TEXT: &str = r"start: /(.|\n)*/";
/// Text that does not open as a call does.
pub(super) const PROSE: &str = r"start: /[^<\[{\s](.|\n)*/";

/// Whether a schema's `pattern`s are enforced while decoding.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patterns {
    Enforced,
    Ignored,
}

/// Text, which may end in a list of calls. Each of `calls` comes from [`call`].
pub(super) fn text_or_calls(calls: &[String]) -> String {
    let open = Value::from(CALLS_OPEN);
    let close = Value::from(format!("]{CALLS_CLOSE}"));
    format!(
        "start: TEXT | opening \"[\" (call (\", \" call){{0,{more}}})? {close}\n\
         TEXT: /(.|\\n)*/\n\
         opening[lazy]: TEXT {open}\n\
         call: {calls}\n",
        more = MAX_CALLS - 1,
        calls = calls.join("\n    | "),
    )
}

/// One call of this command.
pub(super) fn call(command: &CommandSpec, patterns: Patterns) -> String {
    let mut schema = command
        .parameters()
        .as_object()
        .cloned()
        .unwrap_or_default();
    schema.insert("type".to_owned(), json!("object"));
    // Fixed spacing lets all the punctuation be forced, and rules out endless white space.
    let options = json!({
        "item_separator": ", ",
        "key_separator": ": ",
        "whitespace_flexible": false,
        "coerce_one_of": true,
        "lenient": true,
    });
    schema.insert("x-guidance".to_owned(), options);
    let mut schema = Value::Object(schema);
    tighten(&mut schema, patterns, false);
    format!(
        "{} %json {schema} \"}}\"",
        Value::from(call_head(command.name()))
    )
}

/// Forbids the fields that a schema does not list, since commands refuse them. An object whose
/// fields are `shared` between several schemas stays open: each would forbid those of the others.
fn tighten(schema: &mut Value, patterns: Patterns, shared: bool) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    if patterns == Patterns::Ignored {
        keywords.shift_remove("pattern");
    }
    let lists_fields = keywords.contains_key("properties");
    let combines = COMBINATORS
        .iter()
        .any(|keyword| keywords.contains_key(*keyword));
    if lists_fields && !combines && !shared {
        keywords
            .entry("additionalProperties")
            .or_insert(json!(false));
    }
    for (place, inner) in children_mut(schema) {
        let shared = match place.keyword {
            "properties" | "prefixItems" | "items" | "additionalProperties" => false,
            keyword if COMBINATORS.contains(&keyword) => {
                shared || lists_fields || keyword == "allOf"
            }
            _ => continue,
        };
        tighten(inner, patterns, shared);
    }
}
