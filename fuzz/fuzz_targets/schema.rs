//! The rewriting of a schema into its portable form. The input is the schema.
#![no_main]

use fellow::{Agent, ErrorKind, testing::ScriptedClient};
use fellow_fuzz::{mutate, repair, with_schema};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use serde_json::Value;

const MAX_BYTES: usize = 8 << 20;
const TYPES: [&str; 7] = [
    "string", "number", "integer", "boolean", "array", "object", "null",
];

/// Every keyword is one that all providers take, with a value of the form that JSON Schema demands.
fn check(schema: &Value) {
    let keywords = schema.as_object().expect("a schema is an object");
    assert!(
        keywords.contains_key("type") || keywords.contains_key("anyOf"),
        "untyped: {schema}"
    );
    let is_type = |name: &Value| TYPES.iter().any(|known| name == known);
    for (keyword, value) in keywords {
        let list = value.as_array().filter(|list| !list.is_empty());
        let is_sound = match keyword.as_str() {
            "type" => is_type(value) || list.is_some_and(|names| names.iter().all(is_type)),
            "description" | "pattern" | "format" => value.is_string(),
            "enum" => value.is_array(),
            "default" => !value.is_null(),
            "required" => value
                .as_array()
                .is_some_and(|all| all.iter().all(Value::is_string)),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
            | "minLength" | "maxLength" | "minItems" | "maxItems" => value.is_number(),
            "properties" => value
                .as_object()
                .map(|all| all.values().for_each(check))
                .is_some(),
            "anyOf" => list
                .map(|branches| branches.iter().for_each(check))
                .is_some(),
            "additionalProperties" if value.is_boolean() => true,
            "items" | "additionalProperties" => {
                check(value);
                true
            }
            _ => false,
        };
        assert!(is_sound, "`{keyword}` in {schema}");
    }
}

fuzz_target!(|data: &[u8]| {
    let Ok(schema) = serde_json::from_slice::<Value>(data) else {
        return;
    };
    let command = with_schema(schema.clone());
    if let Err(error) = Agent::builder(ScriptedClient::new())
        .commands(command.clone())
        .build()
    {
        return assert_eq!(error.kind(), ErrorKind::Setup);
    }
    let portable = command.spec().parameters();
    check(portable);
    assert!(
        portable["type"] == "object" && portable["properties"].is_object(),
        "{portable}"
    );
    assert_eq!(portable.get("anyOf"), None, "a union at the top");

    let sent = portable.to_string();
    assert!(sent.len() <= MAX_BYTES, "{} bytes", sent.len());
    assert_eq!(
        with_schema(schema).spec().parameters().to_string(),
        sent,
        "not deterministic"
    );
    if let Err(problems) = repair(&command, "{}") {
        assert!(
            problems.starts_with("[ERROR] invalid arguments"),
            "{problems}"
        );
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
    mutate(data, size, max, seed)
});
