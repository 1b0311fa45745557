//! Takes out of a command's schema what a provider refuses.
//!
//! The model is then told less, but its arguments are still validated against the whole schema.

use serde_json::{Map, Value, json};

use super::walk::edit_all;

const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

/// Whose rules a schema must meet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SchemaForm {
    #[cfg_attr(not(feature = "openai"), allow(dead_code))]
    OpenAi,
    Anthropic,
    Gemini,
}

/// A portable schema, without what this provider refuses.
pub(crate) fn adapt_schema(schema: &Value, form: SchemaForm) -> Value {
    let mut schema = schema.clone();
    edit_all(&mut schema, &mut |keywords| {
        drop_refused_patterns(keywords);
        if form == SchemaForm::Gemini {
            drop_undeclared_required(keywords);
            describe_refused_enum(keywords);
        }
    });
    if form == SchemaForm::Anthropic {
        schema = with_object_at_root(schema);
    }
    schema
}

fn drop_refused_patterns(keywords: &mut Map<String, Value>) {
    if keywords
        .get("pattern")
        .and_then(Value::as_str)
        .is_some_and(is_refused_pattern)
    {
        keywords.shift_remove("pattern");
    }
    let by_pattern = keywords.get("patternProperties").and_then(Value::as_object);
    if by_pattern.is_some_and(|schemas| schemas.keys().any(|key| is_refused_pattern(key))) {
        keywords.shift_remove("patternProperties");
        keywords.shift_remove("additionalProperties");
    }
}

/// Servers compile a pattern into a grammar. OpenAI and llama.cpp refuse one with a lookaround, a
/// backreference or a Unicode class.
fn is_refused_pattern(pattern: &str) -> bool {
    let mut rest = pattern.as_bytes();
    loop {
        rest = match rest {
            [b'\\', b'1'..=b'9' | b'k' | b'p' | b'P', ..]
            | [b'(', b'?', b'=' | b'!', ..]
            | [b'(', b'?', b'<', b'=' | b'!', ..] => return true,
            [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
            [] => return false,
        };
    }
}

/// Gemini answers "property is not defined".
fn drop_undeclared_required(keywords: &mut Map<String, Value>) {
    let Some(Value::Array(required)) = keywords.get("required") else {
        return;
    };
    let properties = keywords.get("properties").unwrap_or(&Value::Null);
    let is_declared = |name: &&Value| {
        name.as_str()
            .is_some_and(|name| properties.get(name).is_some())
    };
    let declared: Vec<Value> = required.iter().filter(is_declared).cloned().collect();
    if declared.is_empty() {
        keywords.shift_remove("required");
    } else {
        keywords.insert("required".to_owned(), declared.into());
    }
}

/// Gemini takes an `enum` only of strings that are not empty. Any other moves to the description.
fn describe_refused_enum(keywords: &mut Map<String, Value>) {
    let Some(Value::Array(values)) = keywords.get("enum") else {
        return;
    };
    let is_taken = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
    if !values.is_empty() && values.iter().all(is_taken) {
        keywords.entry("type").or_insert_with(|| "string".into());
        return;
    }
    let listed: Vec<_> = values.iter().map(Value::to_string).collect();
    add_to_description(keywords, &format!("One of: {}.", listed.join(", ")));
    keywords.shift_remove("enum");
}

/// Anthropic demands `type: object` at the root, and takes no union there.
fn with_object_at_root(schema: Value) -> Value {
    let Value::Object(mut keywords) = schema else {
        return json!({"type": "object"});
    };
    for keyword in UNIONS {
        if let Some(branches) = keywords.shift_remove(keyword) {
            let note = format!("The input must also meet: {}", json!({keyword: branches}));
            add_to_description(&mut keywords, &note);
        }
    }
    keywords.insert("type".to_owned(), "object".into());
    keywords.into()
}

fn add_to_description(keywords: &mut Map<String, Value>, note: &str) {
    let description = match keywords.get("description").and_then(Value::as_str) {
        Some(description) => format!("{description} {note}"),
        None => note.to_owned(),
    };
    keywords.insert("description".to_owned(), description.into());
}
