//! The portable form in which schemas are sent.

use fellow::{Agent, Command, CommandInput, Registry, command};
use serde_json::{Value, json};

use crate::{arguments::Order, fixtures::*};

fn taking<I: CommandInput + Send + 'static>() -> Command {
    Command::new("it", "Does it.", |_: I, _| async {})
}

fn sent<I: CommandInput + Send + 'static>() -> Value {
    taking::<I>().spec().parameters().clone()
}

#[test]
fn a_derived_schema_is_sent_in_plain_form() {
    let schema = sent::<Order>();
    let fields = &schema["properties"];
    assert_eq!(
        fields["id"],
        json!({"description": "Its id", "type": "integer", "minimum": 0})
    );
    assert_eq!(fields["size"]["type"], "string");
    assert_eq!(fields["size"]["enum"].as_array().unwrap().len(), 2);
    assert_has(
        fields["size"]["description"].as_str().unwrap(),
        &["Small", "Fits a letterbox"],
    );
    assert_eq!(
        fields["lines"]["items"]["properties"]["count"],
        json!({"type": "integer", "minimum": 1, "maximum": 99})
    );
    assert_eq!(
        fields["lines"]["items"]["required"],
        json!(["code", "count"])
    );
    assert!(
        fields["extra"]["anyOf"]
            .as_array()
            .unwrap()
            .iter()
            .all(|branch| branch["type"].is_string())
    );

    let names: Vec<_> = fields.as_object().unwrap().keys().collect();
    assert_eq!(
        names,
        [
            "id", "offset", "price", "rush", "note", "size", "lines", "extra"
        ]
    );
    for unwanted in [
        "$schema", "$ref", "$defs", "format", "oneOf", "const", "title",
    ] {
        assert!(
            !schema.to_string().contains(unwanted),
            "{unwanted} in {schema}"
        );
    }
    assert_eq!(schema.get("required"), None);
}

/// Takes nothing.
#[command]
fn idle() {}

#[fellow::input]
struct Nothing {}

#[test]
fn no_input_is_an_object_without_properties() {
    let empty = json!({"type": "object", "properties": {}});
    assert_eq!(
        [idle::command().spec().parameters(), &sent::<Nothing>()],
        [&empty; 2]
    );
}

#[fellow::input]
#[expect(dead_code, reason = "only decoded")]
struct Tree {
    size: u8,
    children: Vec<Tree>,
}

#[tokio::test]
async fn a_recursive_type_is_sent_bounded_and_checked_to_any_depth() {
    let schema = sent::<Tree>().to_string();
    assert!(schema.len() < 2000 && !schema.contains("$ref"), "{schema}");

    let tree = |leaf: Value| {
        (0..9).fold(
            json!({"size": leaf, "children": []}),
            |child, _| json!({"size": 1, "children": [child]}),
        )
    };
    let registry = Registry::from(taking::<Tree>());
    assert_eq!(call(&registry, "it", tree("7".into())).await, "[OK]");
    assert_has(
        &call(&registry, "it", tree(300.into())).await,
        &["children[0].size`: expected at most 255"],
    );
}

#[fellow::input]
#[serde(tag = "shape", rename_all = "snake_case")]
#[expect(dead_code, reason = "only decoded")]
enum Shape {
    Circle { radius: u32 },
    Square { side: u32 },
}

#[tokio::test]
async fn a_tagged_enum_is_sent_as_one_object_and_checked_by_its_variant() {
    let schema = sent::<Shape>();
    assert_eq!(
        (&schema["type"], schema.get("anyOf")),
        (&json!("object"), None)
    );
    assert_eq!(
        schema["properties"]["shape"]["enum"],
        json!(["circle", "square"])
    );

    let registry = Registry::from(taking::<Shape>());
    assert_eq!(
        call(
            &registry,
            "it",
            json!({"shape": "Circle", "radius": "2", "side": null})
        )
        .await,
        "[OK]"
    );
    assert_has(
        &call(&registry, "it", json!({"shape": "square"})).await,
        &["`side`: missing"],
    );
}

#[test]
fn an_input_that_is_no_object_is_an_error_when_the_agent_is_built() {
    let error = Agent::builder(script())
        .commands(taking::<Vec<u8>>())
        .build()
        .unwrap_err();
    assert_has(error.message(), &["`it`", "use a struct"]);
}
