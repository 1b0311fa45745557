//! Strict mode.

use fellow::{Agent, Api, Command, CommandSpec, Message, Request};
use serde_json::{Map, Value, json};

use crate::{
    server::{Script, Server},
    wire::sent,
};

async fn strict_tool(parameters: &Value) -> Value {
    let prompt = [Message::user("hello")];
    let commands = [CommandSpec::new("f", "Does.", parameters.clone())];
    let request = Request::new(&prompt).with_commands(&commands);
    assert_eq!(
        sent(|b| b, request).await["tools"][0]["function"].get("strict"),
        None
    );
    let chat = sent(|b| b.strict(true), request).await["tools"][0]["function"].take();
    let responses = sent(|b| b.strict(true).api(Api::Responses), request).await["tools"][0].take();
    assert_eq!(chat["parameters"], responses["parameters"]);
    assert_eq!(chat["strict"] == true, responses["strict"]);
    responses
}

fn holding(field: Value) -> Value {
    json!({"type": "object", "properties": {"field": field}})
}

#[tokio::test]
async fn objects_are_closed_and_optional_fields_become_nullable() {
    let tool = strict_tool(&json!({
        "type": "object",
        "required": ["default", "rows"],
        "properties": {
            "default": {"type": "integer", "minimum": 0},
            "rows": {"type": "array", "items": holding(json!({"type": "boolean", "default": null}))},
            "mode": {"type": "string", "enum": ["a"], "default": "a", "description": "How."},
            "either": {"anyOf": [{"type": "string", "format": "uri"}, {"type": "number"}]},
            "tag": {"type": "string", "const": "x"},
        },
    }))
    .await;
    let row = json!({
        "type": "object",
        "properties": {"field": {"type": ["boolean", "null"]}},
        "required": ["field"],
        "additionalProperties": false,
    });
    let uri = json!({"type": "string", "description": "(format: \"uri\")"});
    let expected = json!({
        "type": "object",
        "required": ["default", "rows", "mode", "either", "tag"],
        "additionalProperties": false,
        "properties": {
            "default": {"type": "integer", "minimum": 0},
            "rows": {"type": "array", "items": row},
            "mode": {"type": ["string", "null"], "enum": ["a", null], "description": "How. (default: \"a\")"},
            "either": {"anyOf": [uri, {"type": "number"}, {"type": "null"}]},
            "tag": {"anyOf": [{"type": "string", "const": "x"}, {"type": "null"}]},
        },
    });
    assert_eq!(
        (&tool["strict"], &tool["parameters"]),
        (&json!(true), &expected)
    );
}

fn nested(objects: usize) -> Value {
    (0..objects).fold(json!({"type": "string"}), |inner, _| holding(inner))
}

#[tokio::test]
async fn no_input_and_ten_levels_can_be_strict() {
    for schema in [json!({"type": "object", "properties": {}}), nested(10)] {
        assert_eq!(strict_tool(&schema).await["strict"], true);
    }
}

#[tokio::test]
async fn a_schema_that_cannot_meet_the_rules_is_sent_unchanged() {
    let wide: Map<_, _> = (0..5001)
        .map(|n| (n.to_string(), json!({"type": "string"})))
        .collect();
    for schema in [
        holding(json!({"type": "object", "additionalProperties": {"type": "string"}})),
        holding(json!({"anyOf": [{"type": "string"}, {"type": "object", "properties": {}}]})),
        holding(json!({"type": "array"})),
        holding(json!({"type": "string", "not": {"const": ""}})),
        holding(json!({"type": "integer", "enum": (0..1001).collect::<Vec<_>>()})),
        holding(json!(true)),
        json!({"type": "object", "properties": {}, "additionalProperties": true}),
        json!({"type": "object", "properties": {}, "required": ["undescribed"]}),
        json!({"type": "object", "anyOf": [nested(1)]}),
        json!({"type": "object", "properties": wide}),
        nested(11),
    ] {
        let tool = strict_tool(&schema).await;
        assert_eq!(
            (&tool["strict"], &tool["parameters"]),
            (&json!(false), &schema)
        );
    }
}

#[fellow::input]
struct Retention {
    #[serde(default = "a_month")]
    days: Option<u32>,
}

fn a_month() -> Option<u32> {
    Some(30)
}

#[tokio::test]
async fn a_null_that_strict_mode_forced_counts_as_left_out() {
    for (strict, expected) in [(true, "Some(30)"), (false, "None")] {
        let server = Server::start([
            Script::call("keep", r#"{"days":null}"#),
            Script::text("Kept."),
        ])
        .await;
        let keep = Command::new("keep", "Keeps.", async |args: Retention, _| {
            format!("{:?}", args.days)
        });
        let agent = Agent::builder(server.builder().strict(strict).build().unwrap()).commands(keep);
        agent.build().unwrap().run("Keep it.").await.unwrap();
        assert_eq!(server.last().last_text(), expected);
    }
}
